package buckets

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// Point is one reading.
type Point struct {
	Time     time.Time
	Value    schema.Decimal
	HasValue bool // false if the reading has only Values or Attributes
	// Values and Attributes are sorted by name.
	Values     []schema.Field
	Attributes []schema.Attribute
}

func (f *Finder) point(r *readings.Reading) (p Point) {
	f.fill(&p, r)
	return p
}

// fill sets a zero Point in place, which is much cheaper than copying one.
func (f *Finder) fill(p *Point, r *readings.Reading) {
	p.Time, p.Value, p.HasValue = f.layout.Calendar.Time(r.Time), r.Value, r.HasValue
	if len(r.Values)+len(r.Attributes) > 0 {
		p.Values, p.Attributes = r.Values, r.Attributes
	}
}

// Points returns one series' readings from from, included, to to, excluded,
// oldest first. A zero time leaves that end open. A short range, such as a year
// of days, takes one round trip. For more than fits in memory, use [Finder.Readings].
func (f *Finder) Points(ctx context.Context, s Series, from, to time.Time) ([]Point, error) {
	w, err := f.window(Query{From: from, To: to})
	if err != nil {
		return nil, err
	}
	scan := f.scanForward(s.name(), w)
	if err := f.reader.Fetch(ctx, readings.SoloSlots, scan); err != nil {
		return nil, err
	}
	var points []Point
	fetched := scan.Fetched()
	err = scan.Finish(ctx, func(r *readings.Reading) bool {
		if w.pick(r) {
			if len(points) == cap(points) {
				points = slices.Grow(points, max(fetched, len(points), 1))
			}
			points = points[:len(points)+1]
			f.fill(&points[len(points)-1], r)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return points, nil
}

// Readings yields each matching series, in the order of [Finder.Series], with
// its readings in the range.
func (f *Finder) Readings(ctx context.Context, q Query) iter.Seq2[Result[Point], error] {
	return answer(ctx, f, q, func(w window) (plan[Point], error) {
		return forward(ctx, f, w, func(scan *readings.Scan, yield func(Point) bool) error {
			return scan.Finish(ctx, func(r *readings.Reading) bool { return !w.pick(r) || yield(f.point(r)) })
		}), nil
	})
}

// Latest is [Finder.Readings] with only each series' last reading in the range.
func (f *Finder) Latest(ctx context.Context, q Query) iter.Seq2[Result[Point], error] {
	return withError(func(yield func(Result[Point]) bool) error {
		w, err := f.window(q)
		if err != nil {
			return err
		}
		read := func(ctx context.Context, names []string) ([]Result[Point], error) {
			latest, results := make([]Point, len(names)), make([]Result[Point], len(names))
			for i, name := range names {
				results[i] = Result[Point]{seriesNamed(name), noPoints}
			}
			return results, f.lookBack(ctx, names, w, 1, func(i int, r *readings.Reading) bool {
				if !w.pick(r) {
					return true
				}
				f.fill(&latest[i], r)
				results[i].Items = inMemory(latest[i : i+1])
				return false
			})
		}
		return inBatches(ctx, f.batchSize(1), f.names(ctx, q.Filter, readings.BySite), read, yieldEach(yield))
	})
}

func noPoints(func(Point, error) bool) {}
