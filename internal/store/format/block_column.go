package format

// A column holds up to frameEntries integers, and its reader knows how many. It is written as
// the integers or as their differences, and either of those as runs or one by one. Sums and
// differences wrap around, so every int64 comes back.

// writeColumn writes values in the form that takes the fewest bits.
func writeColumn(w *bitWriter, values []int64) {
	if len(values) == 0 {
		return
	}
	plain := planSequence(values)
	if len(values) > 1 && !plain.isConstant() {
		var space [frameEntries]int64
		differences := space[:len(values)-1]
		for i := range differences {
			differences[i] = values[i+1] - values[i]
		}
		if plan := planSequence(differences); plan.bits+numberBits(zigzag(values[0])) < plain.bits {
			w.flag(true)
			w.signed(values[0])
			plan.write(w, differences)
			return
		}
	}
	w.flag(false)
	plain.write(w, values)
}

// readColumn fills values with what writeColumn wrote.
func readColumn(r *bitReader, values []int64) {
	if len(values) == 0 {
		return
	}
	if !r.flag() {
		readSequence(r, values)
		return
	}
	sum := r.signed()
	values[0] = 0
	readSequence(r, values[1:])
	for i, difference := range values {
		sum += difference
		values[i] = sum
	}
}

// readConstant reads a column that repeats one integer in the shortest form. If the column has
// another form, it reads nothing.
func readConstant(r *bitReader) (value int64, ok bool) {
	const flags = 2 // for differences and for runs
	if r.peek()&lowBits(flags+codeBits) != codeConstant<<flags {
		return 0, false
	}
	r.position += flags + codeBits
	return r.signed(), true
}

// sequencePlan says how to write some integers, and about how many bits that takes.
type sequencePlan struct {
	asRuns  bool
	values  packing
	lengths packing // of the runs
	bits    int
}

func planSequence(values []int64) sequencePlan {
	single, runs := planPacking(values)
	plan := sequencePlan{values: single, bits: single.bits}
	// With few repeats, runs seldom win, and trying them would double the time.
	if runs == 1 || runs > len(values)*3/4 {
		return plan
	}
	var heads, lengths [frameEntries]int64
	splitRuns(values, &heads, &lengths)
	asRuns := sequencePlan{asRuns: true}
	asRuns.values, _ = planPacking(heads[:runs])
	asRuns.lengths, _ = planPacking(lengths[:runs])
	asRuns.bits = numberBits(uint64(runs)) + asRuns.values.bits + asRuns.lengths.bits
	if asRuns.bits < plan.bits {
		return asRuns
	}
	return plan
}

func (p *sequencePlan) isConstant() bool { return !p.asRuns && p.values.code == codeConstant }

// splitRuns stores the value and the length of each run, and returns the number of runs.
func splitRuns(values []int64, heads, lengths *[frameEntries]int64) int {
	run, start := 0, 0
	for i, value := range values {
		if value != values[start] {
			run, start = run+1, i
		}
		heads[run], lengths[run] = value, int64(i-start+1)
	}
	return run + 1
}

func (p *sequencePlan) write(w *bitWriter, values []int64) {
	w.flag(p.asRuns)
	if !p.asRuns {
		p.values.write(w, values)
		return
	}
	var heads, lengths [frameEntries]int64
	runs := splitRuns(values, &heads, &lengths)
	w.number(uint64(runs))
	p.values.write(w, heads[:runs])
	p.lengths.write(w, lengths[:runs])
}

func readSequence(r *bitReader, values []int64) {
	if !r.flag() {
		readPacked(r, values)
	} else {
		readRuns(r, values)
	}
}

func readRuns(r *bitReader, values []int64) {
	var heads, lengths [frameEntries]int64
	runs := r.atMost(uint64(len(values)))
	readPacked(r, heads[:runs])
	readPacked(r, lengths[:runs])
	for run, length := range lengths[:runs] {
		if length < 1 || length > int64(len(values)) {
			r.fail()
			return
		}
		for i := range values[:length] {
			values[i] = heads[run]
		}
		values = values[length:]
	}
	if len(values) != 0 {
		r.fail()
	}
}
