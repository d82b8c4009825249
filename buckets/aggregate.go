package buckets

import (
	"context"
	"iter"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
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
	return f.aggregate(ctx, q, a, readings.BySite)
}

func (f *Finder) aggregate(ctx context.Context, q Query, a Aggregation, order readings.By) iter.Seq2[Result[Period], error] {
	return answer(ctx, f, q, func(w window) (p plan[Period], err error) {
		step, err := calendar.ParseStep(a.Step)
		if err != nil {
			return p, badQuery("step: %v", err)
		}
		r := reduction{Finder: f, window: w, periods: rollup.Periods{Calendar: f.layout.Calendar, Step: step}, openStart: q.From.IsZero()}
		fn, isFold := rollup.Funcs[a.Agg]
		switch {
		case !isFold && a.Agg != "delta":
			return p, badQuery("agg: %q is not an aggregate: use sum, avg, min, max, count, first, last or delta", a.Agg)
		case a.Rollover.Sign() < 0 || a.MaxRise.Sign() < 0:
			return p, badQuery("rollover and max_rise must be above 0")
		case isFold && a.Rollover.Sign()+a.MaxRise.Sign() > 0:
			return p, badQuery("rollover and max_rise are for agg=delta only")
		case isFold:
			p = r.fold(ctx, fn)
		default:
			if r.keepsAll, err = f.ledger.KeepsAll(ctx); err != nil {
				return p, err
			}
			p = r.delta(ctx, rollup.Rules{Rollover: a.Rollover, MaxRise: a.MaxRise})
		}
		p.order = order
		return p, nil
	})
}

// reduction feeds scans to package rollup.
type reduction struct {
	*Finder
	window    window
	periods   rollup.Periods
	openStart bool
	keepsAll  bool // set for a delta
}

func (r *reduction) fold(ctx context.Context, fn rollup.Func) plan[Period] {
	return forward(ctx, r.Finder, r.window, func(scan *readings.Scan, yield func(Period) bool) error {
		fold := rollup.NewFold(r.periods, fn, func(p rollup.Period) bool { return yield(r.period(&p)) })
		err := scan.Finish(ctx, func(next *readings.Reading) bool {
			return !r.window.pick(next) || !next.HasValue || fold.Add(rollup.Reading{Time: next.Time, Value: next.Value})
		})
		if err == nil {
			fold.Close()
		}
		return err
	})
}

// delta reads on both sides of the window, for as long as package rollup asks.
func (r *reduction) delta(ctx context.Context, rules rollup.Rules) plan[Period] {
	w, ahead := r.window, r.window.slots()+rollup.LookBack
	split := w.from
	if !r.keepsAll {
		// A reading just before the window can count as taken inside it.
		split, _ = r.layout.Calendar.Boundaries(r.layout.Slot, w.from)
	}
	before, onward := r.windowOf(minTime.UnixMilli(), split, w.field), r.windowOf(split, maxTime.UnixMilli(), w.field)
	return plan[Period]{slots: ahead, open: func(names []string) ([]source[Period], error) {
		deltas, scans := make([]*rollup.Delta, len(names)), make([]*readings.Scan, len(names))
		sources := make([]source[Period], len(names))
		for i, name := range names {
			deltas[i], scans[i] = rollup.NewDelta(r.periods, rules, w.from, w.to), r.scanForward(name, onward)
			sources[i] = func(yield func(Period) bool) error { return r.sumRises(ctx, scans[i], deltas[i], yield) }
		}
		err := r.lookBack(ctx, names, before, rollup.LookBack, func(i int, earlier *readings.Reading) bool {
			return !before.pick(earlier) || !earlier.HasValue || deltas[i].AddEarlier(rollup.Reading{Time: earlier.Time, Value: earlier.Value})
		})
		if err != nil {
			return nil, err
		}
		return sources, r.reader.Fetch(ctx, ahead, scans...)
	}}
}

func (r *reduction) sumRises(ctx context.Context, scan *readings.Scan, delta *rollup.Delta, yield func(Period) bool) error {
	delta.Start(func(p rollup.Period) bool {
		period := r.period(&p)
		period.First = &Point{Time: r.layout.Calendar.Time(p.First.Time), Value: p.First.Value, HasValue: true}
		period.Last = &Point{Time: r.layout.Calendar.Time(p.Last.Time), Value: p.Last.Value, HasValue: true}
		return yield(period)
	})
	err := scan.Finish(ctx, func(next *readings.Reading) bool {
		return !r.window.pick(next) || !next.HasValue || delta.Add(rollup.Reading{Time: next.Time, Value: next.Value}, r.takenAt(next.Time))
	})
	if err == nil {
		delta.Close()
	}
	return err
}

// takenAt returns the time at which a delta takes a reading. An app that keeps one reading
// for each slot expects it at a boundary of the slot.
func (r *reduction) takenAt(ms int64) int64 {
	if r.keepsAll {
		return ms
	}
	return r.layout.Calendar.NearestBoundary(r.layout.Slot, ms)
}

func (r *reduction) period(p *rollup.Period) Period {
	start := p.Start
	if r.periods.Step == calendar.StepAll {
		start = r.window.from
		if r.openStart {
			start = p.First.Time
		}
	}
	return Period{Start: r.layout.Calendar.Time(start), Value: p.Value, Count: p.Count, Skipped: p.Skipped, Resets: p.Resets}
}
