package buckets

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/rollup"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// Gap is a run of intervals without a reading. They have the length of the query's Every, or
// else they are the app's slots.
type Gap struct {
	From, To time.Time // the start of its first interval and the end of its last
	Slots    int64     // the number of its intervals
}

// Gaps yields each matching series with its gaps, among the intervals that the
// range touches. At an open end it stops at the series' first or last reading.
func (f *Finder) Gaps(ctx context.Context, q Query) iter.Seq2[Result[Gap], error] {
	return answer(ctx, f, q, func(w window) (plan[Gap], error) {
		grid, err := f.grid(q.Every)
		if err != nil {
			return plan[Gap]{}, err
		}
		start, end := rollup.GapReadings(grid, w.from, w.to)
		read := f.windowOf(start, end, w.field)
		if q.From.IsZero() {
			w.from = math.MinInt64
		}
		if q.To.IsZero() {
			w.to = math.MaxInt64
		}
		return forward(ctx, f, read, func(scan *readings.Scan, yield func(Gap) bool) error {
			gaps := rollup.NewGaps(grid, w.from, w.to, func(g rollup.Gap) bool {
				return yield(Gap{f.layout.Calendar.Time(g.From), f.layout.Calendar.Time(g.To), g.Intervals})
			})
			err := scan.Finish(ctx, func(r *readings.Reading) bool { return !read.pick(r) || gaps.Add(r.Time) })
			if err == nil {
				gaps.Close()
			}
			return err
		}), nil
	})
}

func (f *Finder) grid(every string) (calendar.Grid, error) {
	grid, err := f.layout.Calendar.Grid(every, f.layout.Slot)
	if err != nil {
		return grid, badQuery("every: %v", err)
	}
	return grid, nil
}
