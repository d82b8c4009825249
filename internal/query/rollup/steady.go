package rollup

import (
	"slices"
	"sort"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	// SteadyRises is how many rises without a fall shield the readings behind them. The faults
	// beyond those rises can change neither which of the shielded readings are sound, nor how a
	// later fall is explained.
	SteadyRises = 2*radius + 1
	// A RunDelta holds at most so many readings from before its range, and so many others.
	maxSteadyEarlier, maxSteady = 256, 1 << 16
)

// DeltaQuery is what the deltas of all a query's series have in common.
type DeltaQuery struct {
	Periods  Periods
	Rules    Rules
	From, To int64 // as for NewDelta
	// TakenAt returns the time at which a reading counts as taken. If it is nil, that is the
	// reading's own time.
	TakenAt func(time int64) int64
}

func (q *DeltaQuery) takenAt(time int64) int64 {
	if q.TakenAt == nil {
		return time
	}
	return q.TakenAt(time)
}

// RunDelta is a Delta that takes runs, and is used in the same way. Most registers never fall, and
// then a period's delta is one subtraction. So a RunDelta only collects the readings while none
// falls, and hands them to a Delta if one does.
type RunDelta struct {
	Query *DeltaQuery

	earlier columns  // latest first
	steady  *columns // the first of earlier, if there is any, and then what Add has taken
	rises   int      // in earlier, and after Start those after the range
	sink    Sink
	delta   *Delta // nil while the readings are steady
	stopped bool   // delta wants no more readings
	space   [2][SteadyRises + 1]int64
}

// AddEarlier takes the runs before those for Add, latest first, and reports whether it needs an
// earlier one.
func (d *RunDelta) AddEarlier(run *format.Run) bool {
	c, i := &d.earlier, len(run.Times)-1
	if c.times == nil {
		c.times, c.units = d.space[0][:0], d.space[1][:0]
	}
	if d.delta == nil && c.align(run) {
		for ; i >= 0 && len(c.units) < maxSteadyEarlier; i-- {
			if n := len(c.units); n > 0 && run.Units[i] > c.units[n-1] {
				break
			} else if n > 0 && run.Units[i] < c.units[n-1] {
				d.rises++
			}
			c.times, c.units = append(c.times, run.Times[i]), append(c.units, run.Units[i])
			if d.rises == SteadyRises {
				return false
			}
		}
		if i < 0 {
			return true
		}
	}
	more := d.delta != nil || d.handOverEarlier()
	for ; more && i >= 0; i-- {
		more = d.delta.AddEarlier(Reading{run.Times[i], run.Value(i)})
	}
	return more
}

// handOverEarlier makes the Delta, and reports whether that needs more readings before the range.
func (d *RunDelta) handOverEarlier() bool {
	d.delta = NewDelta(d.Query.Periods, d.Query.Rules, d.Query.From, d.Query.To)
	for i := range d.earlier.times {
		if !d.delta.AddEarlier(d.earlier.reading(i)) {
			return false
		}
	}
	return true
}

// Start ends the calls of AddEarlier. From then on each finished period goes to the sink.
func (d *RunDelta) Start(sink Sink) {
	if d.sink, d.rises = sink, 0; d.delta != nil {
		d.delta.Start(sink.Add)
		return
	}
	c, n := columnBuffers.Get().(*columns), min(len(d.earlier.times), 1)
	c.times, c.units, c.exp = append(c.times[:0], d.earlier.times[:n]...), append(c.units[:0], d.earlier.units[:n]...), d.earlier.exp
	d.steady = c
}

// Add takes the next run, and reports whether more are needed.
func (d *RunDelta) Add(run *format.Run) bool {
	if c := d.steady; c != nil {
		if len(c.units) < maxSteady && c.align(run) {
			n := d.needed(run)
			if slices.IsSorted(run.Units[:n]) && (len(c.units) == 0 || c.units[len(c.units)-1] <= run.Units[0]) {
				c.times, c.units = append(c.times, run.Times[:n]...), append(c.units, run.Units[:n]...)
				return d.rises < SteadyRises
			}
		}
		d.handOver()
	}
	for i := 0; i < len(run.Times) && !d.stopped; i++ {
		d.add(Reading{run.Times[i], run.Value(i)})
	}
	return !d.stopped
}

// needed counts the rises after the range, and returns how many readings of a run it takes to
// have enough.
func (d *RunDelta) needed(run *format.Run) int {
	i := len(run.Times)
	if run.Times[i-1] > d.Query.To {
		i, _ = slices.BinarySearch(run.Times, d.Query.To+1)
	}
	for i < len(run.Times) && d.Query.takenAt(run.Times[i]) <= d.Query.To {
		i++
	}
	for i = max(i, 1); i < len(run.Times) && d.rises < SteadyRises; i++ {
		if run.Units[i] > run.Units[i-1] {
			d.rises++
		}
	}
	return i
}

// handOver gives the Delta all that has been collected. If the earlier readings have SteadyRises,
// it does no harm that the Delta takes them for the series' first.
func (d *RunDelta) handOver() {
	d.handOverEarlier()
	d.delta.Start(d.sink.Add)
	for i := min(len(d.earlier.times), 1); i < len(d.steady.times) && !d.stopped; i++ {
		d.add(d.steady.reading(i))
	}
	columnBuffers.Put(d.steady)
	d.steady = nil
}

func (d *RunDelta) add(r Reading) { d.stopped = !d.delta.Add(r, d.Query.takenAt(r.Time)) }

// Close finishes the remaining periods.
func (d *RunDelta) Close() {
	if d.steady != nil && d.breaksRules() {
		d.handOver()
	}
	if d.steady == nil {
		d.delta.Close()
		return
	}
	d.subtract()
	columnBuffers.Put(d.steady)
	d.steady = nil
}

func (d *RunDelta) breaksRules() bool {
	c, limit := d.steady, d.Query.Rules.MaxRise
	if limit.Sign() == 0 {
		return false
	}
	var largest int64
	for i := 1; i < len(c.units); i++ {
		largest = max(largest, c.units[i]-c.units[i-1])
	}
	return schema.NewDecimal(largest, c.exp).Cmp(limit) > 0
}

// subtract gives the periods of readings that never fall. It overwrites d.steady.
func (d *RunDelta) subtract() {
	c, q := d.steady, d.Query
	takenAfter := func(time int64) int {
		return sort.Search(len(c.times), func(i int) bool { return q.takenAt(c.times[i]) > time })
	}
	// A rise that ends on a period's first instant happened in the one before.
	start, end := max(takenAfter(q.From), 1), takenAfter(q.To)
	if totals, ok := d.sink.(*Totals); ok && start < end {
		totals.earliest = min(totals.earliest, c.times[start-1])
		times, rises := c.times[start:end], c.units[start-1:end]
		for i, time := range times {
			times[i], rises[i] = q.takenAt(time)-1, rises[i+1]-rises[i]
		}
		totals.addUnits(times, rises[:len(times)], c.exp)
		return
	}
	for start < end {
		p := Period{First: c.reading(start - 1)}
		var periodEnd int64
		p.Start, periodEnd = q.Periods.Calendar.Period(q.Periods.Step, q.takenAt(c.times[start])-1)
		next := start + 1
		for next < end && q.takenAt(c.times[next]) <= periodEnd {
			next++
		}
		p.Value, p.Count, p.Last = schema.NewDecimal(c.units[next-1]-c.units[start-1], c.exp), int64(next-start), c.reading(next-1)
		if start = next; !d.sink.Add(p) {
			return
		}
	}
}
