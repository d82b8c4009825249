package buckets

import (
	"context"
	"iter"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/rollup"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// Aggregation says how to reduce readings. Its words are those of the HTTP API.
type Aggregation struct {
	// Step is "hour", "day", "week", "month", "year" or "all", on the app's
	// calendar. A week starts on Monday.
	Step string
	// Agg is "sum", "avg", "min", "max", "count", "first", "last" or "delta".
	// An average is rounded half-even to 12 places. A delta is what a cumulative
	// register counted, by the rules in docs/readings.md.
	Agg string
	// Rollover, for a delta, is the value at which the register wraps to 0. With
	// MaxRise, a larger rise counts as a reset. Zero sets neither.
	Rollover, MaxRise schema.Decimal
	// Combine "sum" adds the results of all matching series into one, whose name is
	// empty. With GroupBy "site", "meter" or "address" there is one for each value
	// of that part, named and ordered by it.
	Combine, GroupBy string
}

// Period is the aggregate of one period that has data.
type Period struct {
	// Start is the period's first instant, even if the range begins later. For
	// step "all" it is the query's From or else the time of the first reading used.
	Start time.Time
	Value schema.Decimal
	// Count is the number of readings, or for a delta of the rises and resets.
	Count int64
	// Skipped counts a delta's faulty readings, and Resets the falls and the
	// rises past MaxRise that added nothing.
	Skipped, Resets int64
	// First and Last are the time and value of the readings that bound a delta.
	// They are nil for other aggregates, and when series are combined.
	First, Last *Point
}

// Aggregate yields each matching series with one value for each period that has
// data. Readings without a value are ignored.
func (f *Finder) Aggregate(ctx context.Context, q Query, a Aggregation) iter.Seq2[Result[Period], error] {
	if a.Combine != "" || a.GroupBy != "" {
		return f.combine(ctx, q, a)
	}
	return withError(func(yield func(Result[Period]) bool) error {
		r, err := f.reduction(ctx, q, a)
		if err != nil {
			return err
		}
		return inBatches(ctx, r.batchSize(), f.names(ctx, q.Filter, readings.BySite), r.results, yieldEach(yield))
	})
}

// batchPeriods bounds the periods that are worked out for a batch before the caller asks for them.
const batchPeriods = 4096

// results reduces the first series of a batch at once. From the first that has too many periods
// or fails, each is reduced only when the caller ranges over its items.
func (r *reduction) results(ctx context.Context, names []string) ([]Result[Period], error) {
	reduce, err := r.open(ctx, names)
	if err != nil {
		return nil, err
	}
	results, periods := make([]Result[Period], 0, len(names)), make([]Period, 0, len(names))
	collect := rollup.SinkFunc(func(p rollup.Period) bool {
		periods = append(periods, r.periodOfSeries(&p))
		return len(periods) < batchPeriods
	})
	for i, name := range names {
		start := len(periods)
		if err := reduce(i, collect); err != nil || len(periods) >= batchPeriods {
			break
		}
		results = append(results, Result[Period]{seriesNamed(name), inMemory(periods[start:])})
	}
	for i, interrupted := len(results), len(results); i < len(names); i++ {
		results = append(results, Result[Period]{seriesNamed(names[i]), withError(func(yield func(Period) bool) error {
			sink := rollup.SinkFunc(func(p rollup.Period) bool { return yield(r.periodOfSeries(&p)) })
			if i != interrupted {
				return reduce(i, sink)
			}
			again, err := r.open(ctx, names[i:i+1])
			if err != nil {
				return err
			}
			return again(0, sink)
		})})
	}
	return results, nil
}
