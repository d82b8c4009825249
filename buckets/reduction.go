package buckets

import (
	"context"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/rollup"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// reduction feeds scans to package rollup. It is safe for concurrent use.
type reduction struct {
	finder    *Finder
	window    window
	periods   rollup.Periods
	openStart bool
	fold      rollup.Func
	delta     *rollup.DeltaQuery // nil for a fold
}

// reducer hands the periods of one series of a batch to a sink. Call it once for each series, and
// for one at a time.
type reducer func(series int, sink rollup.Sink) error

func (f *Finder) reduction(ctx context.Context, q Query, a Aggregation) (*reduction, error) {
	w, err := f.window(q)
	if err != nil {
		return nil, err
	}
	step, err := calendar.ParseStep(a.Step)
	if err != nil {
		return nil, badQuery("step: %v", err)
	}
	fold, isFold := rollup.Funcs[a.Agg]
	r := &reduction{finder: f, window: w, periods: rollup.Periods{Calendar: f.layout.Calendar, Step: step}, openStart: q.From.IsZero(), fold: fold}
	switch {
	case !isFold && a.Agg != "delta":
		return nil, badQuery("agg: %q is not an aggregate: use sum, avg, min, max, count, first, last or delta", a.Agg)
	case a.Rollover.Sign() < 0 || a.MaxRise.Sign() < 0:
		return nil, badQuery("rollover and max_rise must be above 0")
	case isFold && a.Rollover.Sign()+a.MaxRise.Sign() > 0:
		return nil, badQuery("rollover and max_rise are for agg=delta only")
	case isFold:
		return r, nil
	}
	r.delta = &rollup.DeltaQuery{Periods: r.periods, Rules: rollup.Rules{Rollover: a.Rollover, MaxRise: a.MaxRise}, From: w.from, To: w.to}
	keepsAll, err := f.ledger.KeepsAll(ctx)
	if !keepsAll {
		// An app that keeps one reading for each slot expects it at a boundary of the slot. So a
		// reading just before the window can count as taken inside it.
		r.delta.TakenAt = func(ms int64) int64 { return f.layout.Calendar.NearestBoundary(f.layout.Slot, ms) }
		from, _ := f.layout.Calendar.Boundaries(f.layout.Slot, w.from)
		r.window = f.windowOf(from, w.to, w.field)
	}
	return r, err
}

func (r *reduction) batchSize() int { return r.finder.batchSize(r.window.slots()) }

// open reads ahead for a batch.
func (r *reduction) open(ctx context.Context, names []string) (reducer, error) {
	if r.delta != nil {
		return r.openDeltas(ctx, names)
	}
	scans, fold := r.finder.scanForward("", r.window).ForEach(names), rollup.NewFold(r.periods, r.fold)
	return func(i int, sink rollup.Sink) error {
		fold.Start(sink)
		err := scans[i].Runs(ctx, r.window.field, fold.Add)
		if err == nil {
			fold.Close()
		}
		return err
	}, r.finder.reader.Fetch(ctx, r.window.slots(), scans...)
}

// openDeltas reads on both sides of the window, for as long as package rollup asks.
func (r *reduction) openDeltas(ctx context.Context, names []string) (reducer, error) {
	const margin = rollup.SteadyRises + 1
	earlier, onward, err := r.finder.around(ctx, names, r.window, margin)
	if err != nil {
		return nil, err
	}
	deltas := make([]rollup.RunDelta, len(names))
	for i := range deltas {
		deltas[i].Query = r.delta
	}
	err = r.finder.runsBack(ctx, earlier, r.window.field, margin, func(i int, run *format.Run) bool { return deltas[i].AddEarlier(run) })
	return func(i int, sink rollup.Sink) error {
		deltas[i].Start(sink)
		err := onward[i].Runs(ctx, r.window.field, deltas[i].Add)
		if err == nil {
			deltas[i].Close()
		}
		return err
	}, err
}

func (r *reduction) period(p *rollup.Period) Period {
	start := p.Start
	switch {
	case r.periods.Step != calendar.StepAll:
	case r.openStart:
		start = p.First.Time
	case r.delta != nil:
		start = r.delta.From
	default:
		start = r.window.from
	}
	return Period{Start: r.periods.Calendar.Time(start), Value: p.Value, Count: p.Count, Skipped: p.Skipped, Resets: p.Resets}
}

// periodOfSeries is period with the readings that bound a delta.
func (r *reduction) periodOfSeries(p *rollup.Period) Period {
	period := r.period(p)
	if r.delta != nil {
		bounds := &[...]Point{
			{Time: r.periods.Calendar.Time(p.First.Time), Value: p.First.Value, HasValue: true},
			{Time: r.periods.Calendar.Time(p.Last.Time), Value: p.Last.Value, HasValue: true},
		}
		period.First, period.Last = &bounds[0], &bounds[1]
	}
	return period
}
