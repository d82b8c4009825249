package buckets

import (
	"cmp"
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
	return f.GapsByType(ctx, q, nil)
}

// GapsByType is [Finder.Gaps], but if the query has no Every, it expects each series' readings at
// the interval of its type.
func (f *Finder) GapsByType(ctx context.Context, q Query, meters *Meters) iter.Seq2[Result[Gap], error] {
	return answer(ctx, f, q, func(w window) (plan[Gap], error) {
		grid, err := f.grid(q.Every)
		if err != nil {
			return plan[Gap]{}, err
		}
		from, to := w.from, w.to
		if q.From.IsZero() {
			from = math.MinInt64
		}
		if q.To.IsZero() {
			to = math.MaxInt64
		}
		slots := f.gapWindow(grid, w).slots()
		return plan[Gap]{slots: slots, open: func(names []string) ([]source[Gap], error) {
			scans, sources := make([]*readings.Scan, len(names)), make([]source[Gap], len(names))
			for i, name := range names {
				s := seriesNamed(name)
				_, t := meters.TypeOf(s.Site, s.Meter, s.Address)
				grid, err := f.grid(cmp.Or(q.Every, t.Every))
				if err != nil {
					return nil, err
				}
				read := f.gapWindow(grid, w)
				scans[i] = f.scanForward(name, read)
				sources[i] = func(yield func(Gap) bool) error {
					gaps := rollup.NewGaps(grid, from, to, func(g rollup.Gap) bool {
						return yield(Gap{f.layout.Calendar.Time(g.From), f.layout.Calendar.Time(g.To), g.Intervals})
					})
					err := scans[i].Finish(ctx, func(r *readings.Reading) bool { return !read.pick(r) || gaps.Add(r.Time) })
					if err == nil {
						gaps.Close()
					}
					return err
				}
			}
			return sources, f.reader.Fetch(ctx, slots, scans...)
		}}, nil
	})
}

// gapWindow has the readings that decide the gaps of a window.
func (f *Finder) gapWindow(grid calendar.Grid, w window) window {
	start, end := rollup.GapReadings(grid, w.from, w.to)
	return f.windowOf(start, end, w.field)
}

func (f *Finder) grid(every string) (calendar.Grid, error) {
	grid, err := f.layout.Calendar.Grid(every, f.layout.Slot)
	if err != nil {
		return grid, badQuery("every: %v", err)
	}
	return grid, nil
}
