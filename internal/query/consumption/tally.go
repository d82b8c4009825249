package consumption

import (
	"math/bits"

	"github.com/tallymeter/tallymeter/schema"
)

// proratedPlaces is where a register's value is rounded at a boundary between two readings.
const proratedPlaces = 6

// cell is what is known of one row.
type cell struct {
	amount schema.Decimal
	// covered is the time that amount accounts for, and expected the time that it should. In a
	// group, both are summed over the series.
	covered, expected int64
	notes             notes
}

func (c *cell) status() string {
	switch {
	case c.notes&isUntyped != 0:
		return Untyped
	case c.covered == 0 && c.amount.Sign() == 0:
		return Missing
	case c.notes&^harmless != 0:
		return Doubtful
	case c.covered < c.expected:
		return Partial
	case c.notes&noteProrated != 0:
		return Estimated
	}
	return Complete
}

// coverage rounds down to four places.
func (c *cell) coverage() schema.Decimal {
	if c.covered == 0 {
		return schema.Decimal{}
	}
	high, low := bits.Mul64(uint64(c.covered), 10_000)
	share, _ := bits.Div64(high, low, uint64(c.expected))
	return schema.NewDecimal(int64(share), -4)
}

// spanSum is what was used in one of a peak's spans.
type spanSum struct {
	amount     schema.Decimal
	isMeasured bool
}

// use is an amount that was used evenly from start to end.
type use struct {
	start, end int64
	// base is the register's value at start, or 0 if the amount does not come from two readings.
	base, amount schema.Decimal
	// coversFrom is later than start if another use accounts for the time up to it.
	coversFrom int64
	notes      notes
}

// until returns the part of the amount that was used before an instant. Every row that has this
// instant as a boundary gets the same result, which is why rows add up exactly.
func (u *use) until(ms int64) schema.Decimal {
	switch ms {
	case u.start:
		return schema.Decimal{}
	case u.end:
		return u.amount
	}
	length := u.end - u.start
	weighted := u.base.Mul(schema.NewDecimal(length, 0)).Add(u.amount.Mul(schema.NewDecimal(ms-u.start, 0)))
	part := weighted.Div(length, proratedPlaces).Sub(u.base)
	// Readings with more places must not be rounded past each other.
	switch sign := u.amount.Sign(); {
	case part.Sign() != sign:
		return schema.Decimal{}
	case part.Cmp(u.amount) == sign:
		return u.amount
	}
	return part
}

// tally shares one series' uses among the rows and spans of a timeline.
type tally struct {
	timeline *timeline
	// from and to bound the time that counts, which lies within the timeline.
	from, to int64
	cells    []cell
	spans    []spanSum
	latest   int // the segment that was last used
}

// overlaps reports whether any time from start to end counts.
func (t *tally) overlaps(start, end int64) bool { return max(start, t.from) < min(end, t.to) }

// segmentEnd returns the next boundary after an instant that counts.
func (t *tally) segmentEnd(ms int64) int64 {
	t.latest = t.timeline.segmentAt(ms, t.latest)
	return min(t.timeline.cuts[t.latest+1], t.to)
}

// isUncut reports whether no boundary lies after start and before end.
func (t *tally) isUncut(start, end int64) bool {
	return !t.overlaps(start, end) || start >= t.from && end <= t.segmentEnd(start)
}

func (t *tally) add(u *use) {
	start, end := max(u.start, t.from), min(u.end, t.to)
	if start >= end {
		return
	}
	for before := u.until(start); start < end; {
		next := min(t.segmentEnd(start), end)
		s, after := t.timeline.segments[t.latest], u.until(next)
		c, part := &t.cells[s.row], after.Sub(before)
		c.amount, c.covered, c.notes = c.amount.Add(part), c.covered+max(next-max(start, u.coversFrom), 0), c.notes|u.notes
		if start > u.start || next < u.end {
			c.notes |= noteProrated
		}
		if len(t.spans) > 0 {
			t.spans[s.span] = spanSum{t.spans[s.span].amount.Add(part), true}
		}
		start, before = next, after
	}
}

// eachPart hands over the row and the length of each segment's part from start to end.
func (t *tally) eachPart(start, end int64, take func(row int32, length int64)) {
	for start, end = max(start, t.from), min(end, t.to); start < end; {
		next := min(t.segmentEnd(start), end)
		take(t.timeline.segments[t.latest].row, next-start)
		start = next
	}
}

// mark gives notes to the rows that have any time from start to end.
func (t *tally) mark(start, end int64, n notes) {
	t.eachPart(start, end, func(row int32, _ int64) { t.cells[row].notes |= n })
}

func (t *tally) multiply(factor schema.Decimal) {
	if factor == schema.NewDecimal(1, 0) {
		return
	}
	for i := range t.cells {
		t.cells[i].amount = t.cells[i].amount.Mul(factor)
	}
	for i := range t.spans {
		t.spans[i].amount = t.spans[i].amount.Mul(factor)
	}
}
