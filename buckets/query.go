package buckets

import (
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// maxFilterValues bounds each list of a Filter, since every value is sought in every shard.
const maxFilterValues = 1000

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
	// Every is the interval at which [Finder.Gaps] expects readings: "1s" to "12h", "1d" or
	// "1mo", on the app's local calendar. Without it, Gaps expects one in each slot.
	// [Finder.Caveats] takes it into account, and the other methods ignore it.
	Every string
}

func (f *Finder) find(ctx context.Context, filter Filter, order readings.By, yield func(name string) bool) error {
	if n := max(len(filter.Sites), len(filter.Meters), len(filter.Addresses)); n > maxFilterValues {
		return badQuery("a filter has %d values, and the limit is %d", n, maxFilterValues)
	}
	after := ""
	if filter.After != nil {
		after = filter.After.name()
	}
	return f.reader.Find(ctx, readings.Filter{
		readings.BySite:    {OneOf: filter.Sites, Prefix: filter.SitePrefix},
		readings.ByMeter:   {OneOf: filter.Meters},
		readings.ByAddress: {OneOf: filter.Addresses, Prefix: filter.AddressPrefix},
	}, order, after, yield)
}

// No reading lies outside these two times. They take the place of a query's open ends.
var (
	minTime = time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)
	maxTime = time.Date(10001, 1, 1, 0, 0, 0, 0, time.UTC)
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
	return f.windowOf(millisecond(q.From, minTime), millisecond(q.To, maxTime), q.Field), nil
}

func (f *Finder) windowOf(from, to int64, field string) window {
	w := window{from: from, to: to, low: f.layout.SlotOf(from), high: f.layout.SlotOf(to - 1), field: field}
	if from >= to {
		w.high = w.low - 1
	}
	return w
}

// scanForward starts to read a series' window, oldest first.
func (f *Finder) scanForward(name string, w window) *readings.Scan {
	return f.reader.Forward(name, w.low, w.high).Within(w.from, w.to-1)
}

// scanBackward starts to read a series' window, latest first.
func (f *Finder) scanBackward(name string, w window) *readings.Scan {
	return f.reader.Backward(name, w.low, w.high).Within(w.from, w.to-1)
}

// millisecond returns the first whole millisecond that is not before t.
func millisecond(t, open time.Time) int64 {
	switch {
	case t.IsZero():
		t = open
	case t.Before(minTime):
		t = minTime
	case t.After(maxTime):
		t = maxTime
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}

// slots is how many slots to read ahead for each of many series.
func (w window) slots() int { return int(min(max(w.high-w.low+1, 1), 2048)) }

// pick replaces r's value with that of the query's field, if the query names one. It reports
// whether r has that field.
func (w window) pick(r *readings.Reading) bool {
	if w.field == "" {
		return true
	}
	i := slices.IndexFunc(r.Values, func(v schema.Field) bool { return v.Name == w.field })
	if i >= 0 {
		r.Value, r.HasValue = r.Values[i].Value, true
	}
	return i >= 0
}
