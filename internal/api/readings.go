package api

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/caveat"
	"github.com/tallymeter/tallymeter/internal/lists"
	"github.com/tallymeter/tallymeter/schema"
)

// readingsAPI serves the routes that a buckets.Finder answers.
type readingsAPI struct {
	*server
	opened atomic.Pointer[buckets.Finder]
}

// readingRoutes registers /v1/series and the GET routes under /v1/readings.
func (s *server) readingRoutes() {
	r := &readingsAPI{server: s}
	s.heavy("GET /v1/series", r.series)
	s.heavy("GET /v1/readings", r.readings)
	s.heavy("GET /v1/readings/latest", func(c *call) error {
		return serveItems(r, c, pointFormat("latest"), (*buckets.Finder).Latest)
	})
	s.heavy("GET /v1/readings/gaps", func(c *call) error {
		return serveItems(r, c, gapFormat, (*buckets.Finder).Gaps)
	})
}

// finder returns nil for as long as nothing has been stored.
func (r *readingsAPI) finder(ctx context.Context) (*buckets.Finder, error) {
	if f := r.opened.Load(); f != nil {
		return f, nil
	}
	stored, err := r.Store.Reload(ctx)
	if err == nil {
		r.opened.Store(buckets.OnStore(stored))
		return r.opened.Load(), nil
	}
	if !errors.Is(err, buckets.ErrNoApp) {
		return nil, fmt.Errorf("opening app %q: %w", r.Store.Layout.App, err)
	}
	// A cluster can lose the settings alone, and an empty answer would then be false.
	var lost error
	err = r.Store.Readings.Find(ctx, lists.Filter{}, lists.BySite, "", func(string) bool {
		lost = errors.New("there are readings in Redis, but not the app's settings: start a consumer to store them again")
		return false
	})
	return nil, errors.Join(err, lost)
}

func (r *readingsAPI) readings(c *call) error {
	a := buckets.Aggregation{
		Step:     c.choice("step", "hour", "day", "week", "month", "year", "all"),
		Agg:      c.choice("agg", "sum", "avg", "min", "max", "count", "first", "last", "delta"),
		Combine:  c.choice("combine", "sum"),
		GroupBy:  c.choice("group_by", "site", "meter", "address"),
		Rollover: c.positiveDecimal("rollover"),
		MaxRise:  c.positiveDecimal("max_rise"),
	}
	switch {
	case a.Agg != "delta" && (c.has("rollover") || c.has("max_rise")):
		c.refuse("rollover and max_rise are for agg=delta only")
	case a.GroupBy != "" && a.Combine == "":
		c.refuse("group_by needs combine=sum")
	case a.Step+a.Agg+a.Combine == "":
		return serveItems(r, c, pointFormat("readings"), (*buckets.Finder).Readings)
	case a.Step == "" || a.Agg == "":
		c.refuse("to aggregate or combine, give both step and agg, such as step=month&agg=sum")
	}
	format := periodFormat(a)
	format.margin = a.Agg == "delta"
	return serveItems(r, c, format, func(f *buckets.Finder, ctx context.Context, q buckets.Query) iter.Seq2[buckets.Result[buckets.Period], error] {
		return f.Aggregate(ctx, q, a)
	})
}

// positiveDecimal returns a number above 0, or 0 if the parameter is absent.
func (p *params) positiveDecimal(name string) schema.Decimal {
	if !p.has(name) {
		return schema.Decimal{}
	}
	d, err := schema.ParseDecimal(p.text(name))
	if err != nil || d.Sign() <= 0 {
		p.refuse("%s: %.80q is not a number above 0", name, p.text(name))
	}
	return d
}

// itemQuery is the method of a Finder that answers a route.
type itemQuery[T any] func(*buckets.Finder, context.Context, buckets.Query) iter.Seq2[buckets.Result[T], error]

// serveItems answers with a page of series, each with its items.
func serveItems[T any](r *readingsAPI, c *call, format itemFormat[T], ask itemQuery[T]) error {
	from, to := r.timeRange(c.params)
	q := buckets.Query{Filter: c.seriesFilter(), From: rangeEnd(from), To: rangeEnd(to), Field: c.text("field")}
	page, asCSV := &seriesPage{limit: c.limit(defaultSeries)}, c.wantsAnswerAsCSV()
	if err := c.done(); err != nil {
		return err
	}
	began, question := r.Now(), seriesQuestion(q.Filter, from, to)
	if format.margin {
		question = question.WithAdjoiningSlots(r.Store.Layout)
	}
	causes, err := r.causes(c.ctx, caveat.Readings, question)
	if err != nil {
		return err
	}
	f, err := r.finder(c.ctx)
	if err != nil {
		return err
	}
	results := func(yield func(buckets.Result[T], error) bool) {
		if f == nil {
			return
		}
		for result, err := range ask(f, c.ctx, q) {
			if err == nil && !page.admits(result.Series) {
				break
			}
			if !yield(result, asFailure(err)) {
				return
			}
		}
		if r.Now().Sub(began) > longRead {
			if err := r.checkNoNewLoss(c.ctx, caveat.Readings, question, causes); err != nil {
				yield(buckets.Result[T]{}, err)
			}
		}
	}
	c.setCaveats(causes.Caveats())
	if asCSV {
		return format.sendCSV(c, results)
	}
	return format.sendJSON(c, results, page)
}

func rangeEnd(ms int64) time.Time {
	if ms == math.MinInt64 || ms == math.MaxInt64 {
		return time.Time{}
	}
	// A Finder rounds this up again. Without it, the first instant of year 1 would read as open.
	return time.UnixMilli(ms).Add(-time.Nanosecond)
}

// asFailure gives a Finder's error its status. Any other is a store's.
func asFailure(err error) error {
	if errors.Is(err, buckets.ErrBadQuery) {
		return badParameter("%v", err)
	}
	return err
}
