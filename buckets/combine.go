package buckets

import (
	"context"
	"iter"

	"github.com/tallymeter/tallymeter/internal/query/rollup"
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
		r, err := f.reduction(ctx, q, a)
		if err != nil {
			return err
		}
		c := combination{reduction: r, by: by, yield: yield}
		if err := inBatches(ctx, r.batchSize(), f.names(ctx, q.Filter, by.order), c.read, yieldEach(c.add)); err != nil {
			return err
		}
		if !c.stopped {
			c.finishGroup()
		}
		return c.err
	})
}

// batchTotals bounds the periods that a batch holds for groups, beyond those of its first.
const batchTotals = 1 << 14

// combination adds up groups from the parts that the batches give.
type combination struct {
	*reduction
	by    grouping
	yield func(Result[Period]) bool

	name    Series         // of the open group
	totals  *rollup.Totals // nil if no group is open
	stopped bool
	err     error
}

// groupPart is some series of one group.
type groupPart struct {
	group Series
	addTo func(*rollup.Totals) error
}

// read adds up a batch's series by group. Once it holds many periods, it leaves each further
// series to be read when its part is added.
func (c *combination) read(ctx context.Context, names []string) (parts []groupPart, err error) {
	reduce, err := c.open(ctx, names)
	if err != nil {
		return nil, err
	}
	groupOf := func(i int) Series { return c.by.fill(seriesNamed(names[i]), "") }
	i := 0
	for held := 0; i < len(names) && held < batchTotals; {
		group, own := groupOf(i), rollup.NewTotals(c.periods)
		for ; i < len(names) && groupOf(i) == group; i++ {
			if err := reduce(i, own); err != nil { // the groups before this one are still right
				return append(parts, groupPart{group, func(*rollup.Totals) error { return err }}), nil
			}
		}
		held += own.Len()
		parts = append(parts, groupPart{group, func(totals *rollup.Totals) error {
			totals.Merge(own)
			return nil
		}})
	}
	for later := i; later < len(names); later++ {
		parts = append(parts, groupPart{groupOf(later), func(totals *rollup.Totals) error { return reduce(later, totals) }})
	}
	return parts, nil
}

// add takes the next part, and reports whether more are wanted.
func (c *combination) add(part groupPart) bool {
	if c.totals == nil || part.group != c.name {
		if c.finishGroup(); c.stopped {
			return false
		}
		c.name, c.totals = part.group, rollup.NewTotals(c.periods)
	}
	c.err = part.addTo(c.totals)
	c.stopped = c.err != nil
	return !c.stopped
}

func (c *combination) finishGroup() {
	totals := c.totals
	c.stopped = totals != nil && !c.yield(Result[Period]{c.name, func(yield func(Period, error) bool) {
		totals.Periods(func(p rollup.Period) bool { return yield(c.period(&p), nil) })
	}})
}
