package calendar

import (
	"fmt"
	"math"
)

// Grid cuts time into the intervals in which readings are expected.
type Grid struct {
	calendar *Calendar
	length   Slot
	local    bool
}

// Grid returns intervals of the length every on the local clock, between what
// [Calendar.Boundaries] gives. If every is "", the intervals are the slots as they are stored.
func (c *Calendar) Grid(every string, slot Slot) (Grid, error) {
	if every == "" {
		return Grid{calendar: c, length: slot}, nil
	}
	length, err := ParseSlot(every)
	if err != nil {
		return Grid{}, fmt.Errorf("%.80q is not an interval: use whole seconds from 1s to 12h (such as 15m), 1d or 1mo", every)
	}
	return Grid{calendar: c, length: length, local: true}, nil
}

// IsLocal reports whether the intervals follow the local clock, and not the stored slots.
func (g Grid) IsLocal() bool { return g.local }

// Interval returns the interval that holds ms, with start <= ms < end.
func (g Grid) Interval(ms int64) (start, end int64) {
	if g.local {
		return g.calendar.Boundaries(g.length, ms)
	}
	slot := g.calendar.SlotOf(g.length, ms)
	return g.calendar.SlotStart(g.length, slot), g.calendar.SlotStart(g.length, slot+1)
}

// Cover widens a range, whose to is excluded, to whole intervals. It leaves an empty range
// as it is, and so an open end, which is math.MinInt64 or math.MaxInt64.
func (g Grid) Cover(from, to int64) (start, end int64) {
	start, end = from, to
	if from < to && from != math.MinInt64 {
		start, _ = g.Interval(from)
	}
	if from < to && to != math.MaxInt64 {
		_, end = g.Interval(to - 1)
	}
	return start, end
}

// Count returns the number of intervals from one boundary to another. It takes a step for
// each change of the zone's offset between them, however short the intervals are.
func (g Grid) Count(from, to int64) (count int64) {
	if !g.local || g.length.IsCalendar() {
		return g.calendar.SlotOf(g.length, to) - g.calendar.SlotOf(g.length, from)
	}
	for from < to {
		_, next := g.Interval(from)
		// Until the offset changes, the boundaries are evenly spaced.
		last, _ := g.Interval(min(to, g.calendar.nextChange(from)) - 1)
		from = max(next, last)
		count += 1 + (from-next)/g.length.ms
	}
	return count
}

// nextChange returns a time after ms before which the zone's offset stays the same.
func (c *Calendar) nextChange(ms int64) int64 {
	shift := cyclesPastTable(ms) * cycle
	if i := c.spanAt(ms - shift); i+1 < len(c.spans) {
		return c.spans[i+1].start + shift
	}
	return tableEnd + shift
}
