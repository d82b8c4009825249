package format

import (
	"math"

	"github.com/tallymeter/tallymeter/schema"
)

// unitBits bounds the integers of a Run, so that a sum of them or of their differences fits an int64.
const unitBits = 54

// Run is 1 to 256 readings that have a value, oldest first, as columns. Whoever hands one over
// reuses its slices afterwards, and whoever takes it may overwrite them.
type Run struct {
	Times []int64 // Unix milliseconds
	// Units are the values as integers from -2^54 to below 2^54, each to be multiplied by 10^Exp.
	Units []int64
	Exp   int
	// Wide is empty unless the values fit no such integers. Then it holds them, and Units is empty.
	Wide []schema.Decimal
}

// Value returns the value at an index.
func (r *Run) Value(i int) schema.Decimal {
	if len(r.Wide) > 0 {
		return r.Wide[i]
	}
	return schema.NewDecimal(r.Units[i], r.Exp)
}

// Scale returns units times 10^places, if places is not negative and the product is fit for a Run.
func Scale(units int64, places int) (int64, bool) {
	if uint(places) >= uint(len(scalable)) {
		return 0, units == 0
	}
	limit := scalable[places] >> (63 - unitBits)
	return units * powersOfTen[places], -limit <= units && units <= limit
}

// ScaleAll is Scale for many integers. It may refuse some that are almost too large. It changes
// dst, which may be src, only if it succeeds.
func ScaleAll(dst, src []int64, places int) bool {
	var largest int64 // at least the magnitude of each, less 1
	for _, u := range src {
		largest |= u ^ u>>63
	}
	factor, fits := Scale(1, places)
	if _, allFit := Scale(largest+1, places); !fits || !allFit {
		return false
	}
	for i, u := range src {
		dst[i] = u * factor
	}
	return true
}

// Runs hands the values of a block from one time to another, both included, to yield, until
// that returns false. If backward is true, the latest run comes first. An error wraps ErrDamaged.
func (b *Block) Runs(from, to int64, backward bool, yield func(*Run) bool) (more bool, err error) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	if err := d.findFramesOf(b, from, to); err != nil {
		return false, err
	}
	for i := range d.frames {
		if backward {
			i = len(d.frames) - 1 - i
		}
		f := &d.frames[i]
		d.readColumns(f)
		// The shapes of a frame whose entries all have a value are of no use here.
		isDense := len(d.values.integers) == f.count && (d.plain || !d.hasErases())
		if isDense && !f.body.failed() && (!d.plain || f.body.finished()) && d.takeColumns(from, to) {
			if len(d.run.Times) > 0 && !yield(&d.run) {
				return false, nil
			}
			continue
		}
		if !d.readShapes(&f.body) {
			return false, errBlockLayout
		}
		d.entries = d.appendEntries(d.entries[:0], from, to)
		if d.takeEntries(d.entries) && !yield(&d.run) {
			return false, nil
		}
	}
	return true, nil
}

// IsOneRun reports whether Runs yields at most once, whatever the times.
func (b *Block) IsOneRun() bool { return b.head.count <= frameEntries }

// EntryRuns is Block.Runs for entries in order of time.
func EntryRuns(entries []Entry, backward bool, yield func(*Run) bool) (more bool) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	for len(entries) > 0 {
		var part []Entry
		if n := min(len(entries), frameEntries); backward {
			entries, part = entries[:len(entries)-n], entries[len(entries)-n:]
		} else {
			part, entries = entries[:n], entries[n:]
		}
		if d.takeEntries(part) && !yield(&d.run) {
			return false
		}
	}
	return true
}

func (d *decoder) hasErases() bool {
	var all int64
	for _, tag := range d.tags {
		all |= tag
	}
	return all&tagErased != 0
}

// takeColumns sets d.run from a frame whose entries all have a value. It reports whether the
// values fit a Run's integers.
func (d *decoder) takeColumns(from, to int64) bool {
	start, end := d.between(from, to)
	c, exp := &d.values, d.values.exp
	for _, e := range c.exceptions {
		_, lower, _ := e.value.Parts()
		exp = min(exp, lower)
	}
	units := c.integers
	if len(c.exceptions) > 0 {
		units = d.unitSpace[:len(units)]
		if !ScaleAll(units[start:end], c.integers[start:end], c.exp-exp) {
			return false
		}
	}
	for _, e := range c.exceptions {
		var fits bool
		if units[e.index], fits = unitsOf(e.value, exp); !fits {
			return false
		}
	}
	var shifted int64 // has a high bit if any integer is out of bounds
	for _, u := range units[start:end] {
		shifted |= u + 1<<unitBits
	}
	d.run = Run{Times: d.times[start:end], Units: units[start:end], Exp: exp, Wide: d.run.Wide[:0]}
	return shifted>>(unitBits+1) == 0
}

// takeEntries sets d.run from up to frameEntries entries, and reports whether any has a value.
func (d *decoder) takeEntries(entries []Entry) bool {
	r := &d.run
	*r = Run{Times: d.timeSpace[:0], Units: d.unitSpace[:0], Exp: math.MaxInt, Wide: r.Wide[:0]}
	for i := range entries {
		if e := &entries[i]; e.HasValue && !e.Erased {
			_, exp, _ := e.Value.Parts()
			r.Times, r.Wide, r.Exp = append(r.Times, e.Time), append(r.Wide, e.Value), min(r.Exp, exp)
		}
	}
	for _, value := range r.Wide {
		units, fits := unitsOf(value, r.Exp)
		if !fits {
			r.Units = nil
			return true
		}
		r.Units = append(r.Units, units)
	}
	r.Wide = r.Wide[:0]
	return len(r.Times) > 0
}

// unitsOf returns a value as an integer for a Run with the exponent exp.
func unitsOf(value schema.Decimal, exp int) (units int64, fits bool) {
	coef, own, isNarrow := value.Parts()
	units, fits = Scale(coef, own-exp)
	return units, fits && isNarrow
}
