package buckets

import (
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/lists"
	"github.com/tallymeter/tallymeter/schema"
)

// mostValues bounds each list of a Filter, since every value is sought in every shard.
const mostValues = 1000

// Filter chooses series. All of its conditions must hold, and the zero value matches all.
type Filter struct {
	// Sites, Meters and Addresses each allow any of up to 1,000 values.
	// "" matches a series that lacks the part.
	Sites, Meters, Addresses  []string
	SitePrefix, AddressPrefix string
	// After resumes an answer behind the last series that it gave.
	After *Series
}

// Query chooses readings.
type Query struct {
	Filter
	// From is included and To is not. A zero time leaves that end open.
	From, To time.Time
	// Field, if set, takes the further value of that name in place of the value,
	// and ignores the readings that lack it.
	Field string
}

func (f *Finder) find(ctx context.Context, filter Filter, order lists.By, yield func(name string) bool) error {
	if n := max(len(filter.Sites), len(filter.Meters), len(filter.Addresses)); n > mostValues {
		return badQuery("a filter has %d values, and the limit is %d", n, mostValues)
	}
	after := ""
	if filter.After != nil {
		after = filter.After.name()
	}
	return f.reader.Find(ctx, lists.Filter{
		lists.BySite:    {OneOf: filter.Sites, Prefix: filter.SitePrefix},
		lists.ByMeter:   {OneOf: filter.Meters},
		lists.ByAddress: {OneOf: filter.Addresses, Prefix: filter.AddressPrefix},
	}, order, after, yield)
}

// No reading lies outside these, and open ends stand for them.
var (
	dawn = time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)
	dusk = time.Date(10001, 1, 1, 0, 0, 0, 0, time.UTC)
)

// window is a query's range and field, in the terms of the stored data.
type window struct {
	from, to  int64 // Unix milliseconds, to excluded
	low, high int64 // the slots that overlap those, both included
	field     string
}

func (f *Finder) window(q Query) (window, error) {
	if !q.From.IsZero() && !q.To.IsZero() && q.To.Before(q.From) {
		return window{}, badQuery("from (%s) is after to (%s)", q.From.Format(time.RFC3339), q.To.Format(time.RFC3339))
	}
	w := window{from: millisecond(q.From, dawn), to: millisecond(q.To, dusk), field: q.Field}
	w.low, w.high = f.layout.SlotOf(w.from), f.layout.SlotOf(w.to-1)
	if w.from >= w.to {
		w.high = w.low - 1
	}
	return w, nil
}

// millisecond returns the first whole millisecond that is not before t.
func millisecond(t, open time.Time) int64 {
	switch {
	case t.IsZero():
		t = open
	case t.Before(dawn):
		t = dawn
	case t.After(dusk):
		t = dusk
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}

// slots is how many slots to read ahead for each of many series.
func (w window) slots() int { return int(min(max(w.high-w.low+1, 1), 2048)) }

// holds reports whether r belongs to the answer, and puts the field in its place.
func (w window) holds(r *lists.Reading) bool { return r.Time >= w.from && r.Time < w.to && w.pick(r) }

// pick makes the field r's value, and reports whether r has it.
func (w window) pick(r *lists.Reading) bool {
	if w.field == "" {
		return true
	}
	i := slices.IndexFunc(r.Values, func(v schema.Field) bool { return v.Name == w.field })
	if i >= 0 {
		r.Value, r.HasValue = r.Values[i].Value, true
	}
	return i >= 0
}
