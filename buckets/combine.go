package buckets

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// grouping is one value of Aggregation.GroupBy.
type grouping struct {
	// order brings a group's series together, so only one group is held at a time.
	order readings.By
	// fill replaces the parts of a series that do not name its group.
	fill func(s Series, with string) Series
}

var groupings = map[string]grouping{
	"":        {readings.BySite, func(_ Series, with string) Series { return Series{with, with, with} }},
	"site":    {readings.BySite, func(s Series, with string) Series { return Series{s.Site, with, with} }},
	"meter":   {readings.ByMeter, func(s Series, with string) Series { return Series{with, s.Meter, with} }},
	"address": {readings.ByAddress, func(s Series, with string) Series { return Series{with, with, s.Address} }},
}

func (f *Finder) combine(ctx context.Context, q Query, a Aggregation) iter.Seq2[Result[Period], error] {
	by, known := groupings[a.GroupBy]
	if known && q.After != nil {
		lastOfGroup := by.fill(*q.After, readings.Beyond)
		q.After = &lastOfGroup
	}
	return withError(func(yield func(Result[Period]) bool) error {
		switch {
		case a.Combine == "":
			return badQuery("group_by needs combine=sum")
		case a.Combine != "sum":
			return badQuery("combine: %q is not a way to combine series: use sum", a.Combine)
		case !known:
			return badQuery("group_by: %q is not a part of a series: use site, meter or address", a.GroupBy)
		}
		var open *group
		for result, err := range f.aggregate(ctx, q, a, by.order) {
			if err != nil {
				return err
			}
			if name := by.fill(result.Series, ""); open == nil || name != open.name {
				if open != nil && !yield(open.result()) {
					return nil
				}
				open = &group{name: name, whole: a.Step == string(calendar.StepAll), totals: map[int64]*Period{}}
			}
			for period, err := range result.Items {
				if err != nil {
					return err
				}
				open.add(period)
			}
		}
		if open != nil {
			yield(open.result())
		}
		return nil
	})
}

// group sums the periods of some series.
type group struct {
	name   Series
	whole  bool // there is one period, though its start may differ by series
	totals map[int64]*Period
}

func (g *group) add(p Period) {
	key := p.Start.UnixMilli()
	if g.whole {
		key = 0
	}
	total := g.totals[key]
	if total == nil {
		total = &Period{Start: p.Start}
		g.totals[key] = total
	}
	if p.Start.Before(total.Start) {
		total.Start = p.Start
	}
	total.Value = total.Value.Add(p.Value)
	total.Count += p.Count
	total.Skipped += p.Skipped
	total.Resets += p.Resets
}

func (g *group) result() Result[Period] {
	return Result[Period]{g.name, func(yield func(Period, error) bool) {
		for _, key := range slices.Sorted(maps.Keys(g.totals)) {
			if !yield(*g.totals[key], nil) {
				return
			}
		}
	}}
}
