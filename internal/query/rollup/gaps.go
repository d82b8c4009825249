package rollup

import (
	"math"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// Gap is a run of intervals without a reading. To is excluded.
type Gap struct{ From, To, Intervals int64 }

// Gaps finds the gaps of a series. Give it the time of each reading through Add, and then Close it.
type Gaps struct {
	grid  calendar.Grid
	yield func(Gap) bool
	// next is the start of the first interval that has no reading so far, and end is the end
	// of the last interval to look at.
	next, end int64
	// previous is the time of the last reading, which lies in the interval from start to until.
	previous, start, until int64
	// isEarly says that it counts for the interval after that, unless another reading follows in its own.
	isEarly bool
	done    bool
}

// NewGaps returns a Gaps for the intervals that overlap a range, whose to is excluded. An open
// end is math.MinInt64 or math.MaxInt64, and stands for the series' first or last reading.
// Each gap goes to yield, until that returns false.
func NewGaps(grid calendar.Grid, from, to int64, yield func(Gap) bool) *Gaps {
	g := &Gaps{grid: grid, yield: yield, previous: math.MinInt64, until: math.MinInt64}
	g.next, g.end = grid.Cover(from, to)
	return g
}

// GapReadings returns the range of the readings that decide the gaps of a closed range.
func GapReadings(grid calendar.Grid, from, to int64) (start, end int64) {
	start, end = grid.Cover(from, to)
	if start < end && grid.IsLocal() {
		start, _ = grid.Interval(start - 1) // a reading may come early
	}
	return start, end
}

// Add takes the time of the next reading, and reports whether more are wanted.
//
// A meter's clock may run a little fast. So on a local grid, a reading in the last tenth of an
// interval counts for the next one. That does not hold if another reading came less than half
// an interval before it, or follows it in its interval. Such a meter reports more often, and
// its last reading must not hide that the next interval is empty.
func (g *Gaps) Add(ms int64) bool {
	if ms >= g.until {
		g.fillEarly()
		g.start, g.until = g.grid.Interval(ms)
	}
	length := g.until - g.start
	g.isEarly = g.grid.IsLocal() && g.until-ms <= length/10 && g.previous <= ms-length/2
	if g.previous = ms; !g.isEarly {
		g.fill(g.start, g.until)
	}
	return !g.done
}

// Close finishes the last gap.
func (g *Gaps) Close() {
	g.fillEarly()
	if g.end != math.MaxInt64 {
		g.gapUntil(g.end)
	}
}

func (g *Gaps) fillEarly() {
	if g.isEarly {
		g.fill(g.grid.Interval(g.until))
	}
}

// fill notes that an interval has a reading.
func (g *Gaps) fill(start, end int64) {
	g.gapUntil(min(start, g.end))
	g.next = max(g.next, end)
}

func (g *Gaps) gapUntil(end int64) {
	if !g.done && g.next != math.MinInt64 && g.next < end {
		g.done = !g.yield(Gap{From: g.next, To: end, Intervals: g.grid.Count(g.next, end)})
	}
}
