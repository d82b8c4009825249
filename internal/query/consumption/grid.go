package consumption

import (
	"math/bits"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// boundaryCache remembers recent work, since a batch's series mostly report at the same times.
type boundaryCache struct {
	intervals [512]struct {
		every         calendar.Slot
		before, after int64
	}
	// placed has the times of the latest series of running totals, and those at which they count.
	placed struct {
		rules     *rules
		times, at []int64
	}
}

// grid has the boundaries of one type's every.
type grid struct {
	calendar *calendar.Calendar
	rules    *rules
	cache    *boundaryCache
}

// around returns the boundaries with before <= ms < after.
func (g *grid) around(ms int64) (before, after int64) {
	known := &g.cache.intervals[uint64(ms>>(bits.Len64(uint64(g.rules.length))-1))%uint64(len(g.cache.intervals))]
	if ms < known.before || ms >= known.after || known.every != g.rules.every {
		known.every = g.rules.every
		known.before, known.after = g.calendar.Boundaries(known.every, ms)
	}
	return known.before, known.after
}

// snap returns the boundary nearest to an instant, or the later in a tie, and whether it is within
// the tolerance.
func (g *grid) snap(ms int64) (boundary int64, isNear bool) {
	boundary, after := g.around(ms)
	if after-ms <= ms-boundary {
		boundary = after
	}
	return boundary, distance(ms, boundary) <= g.rules.tolerance
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

// later returns the end of the interval that starts at an instant.
func (g *grid) later(ms int64) int64 {
	if before, after := g.around(ms); before == ms {
		return after
	}
	return max(g.shift(ms, 1), ms+1)
}

// earlier returns the start of the interval that ends at an instant.
func (g *grid) earlier(ms int64) int64 {
	if before, after := g.around(ms - 1); after == ms {
		return before
	}
	return min(g.shift(ms, -1), ms-1)
}

// shift moves an instant by one every on the local clock. The direction is 1 or -1.
func (g *grid) shift(ms int64, direction int) int64 {
	length := int64(direction) * g.rules.length
	if g.rules.length > day {
		year, month, date := g.calendar.DayOf(ms).Date()
		month += time.Month(direction)
		target := min(calendar.Date(year, month, date), calendar.Date(year, month+1, 0))
		length = int64(target-g.calendar.DayOf(ms)) * day
	}
	if g.rules.length <= hour { // such a meter reports in both of the hours that autumn repeats
		return ms + length
	}
	return ms + length + zoneOffset(g.calendar, ms) - zoneOffset(g.calendar, ms+length)
}

// interval returns the interval of an amount with a time, and whether it lies on the grid.
func (g *grid) interval(ms int64) (start, end int64, isOnGrid bool) {
	boundary, isOnGrid := g.snap(ms)
	if isOnGrid {
		ms = boundary
	}
	if g.rules.stampsStart {
		return ms, g.later(ms), isOnGrid
	}
	return g.earlier(ms), ms, isOnGrid
}

// holding returns the grid's interval that holds the time of an amount. A boundary belongs to the
// interval that it stamps.
func (g *grid) holding(ms int64) (start, end int64) {
	if g.rules.stampsStart {
		return g.around(ms)
	}
	return g.around(ms - 1)
}
