package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// route is a query, and how to read facts from its reply.
type route struct {
	path string
	read func(reply gjson.Result, into facts)
}

// each visits the elements of the list at path.
func each(r gjson.Result, path string, visit func(item gjson.Result)) {
	for _, item := range r.Get(path).Array() {
		visit(item)
	}
}

// count notes a number. A 0 is the same as no answer.
func (all facts) count(f fact, n gjson.Result) {
	if n.Raw != "0" {
		all.note(f, n.Raw)
	}
}

// note keeps both texts of a fact that is given twice, so that it differs.
func (all facts) note(f fact, text string) {
	if earlier, ok := all[f]; ok {
		text = earlier + " and " + text
	}
	all[f] = text
}

func usageRoutes(category string) []route {
	base := "/v1/usage/" + category
	return []route{
		{base + "/totals?days=50&limit=0", func(reply gjson.Result, into facts) {
			each(reply, "keys", func(k gjson.Result) { into.count(totalFact(category, k.Get("key").Str), k.Get("count")) })
		}},
		{base + "/daily?days=50", func(reply gjson.Result, into facts) {
			each(reply, "days", func(d gjson.Result) { into.count(dayFact(category, d.Get("date").Str), d.Get("count")) })
		}},
		{base + "/daily?days=50&by=key&limit=0", func(reply gjson.Result, into facts) {
			each(reply, "days", func(d gjson.Result) {
				day := d.Get("date").Str
				each(d, "keys", func(k gjson.Result) { into.count(countFact(category, k.Get("key").Str, day), k.Get("count")) })
			})
		}},
		{base + "/report?days=50&limit=0", func(reply gjson.Result, into facts) {
			each(reply, "keys", func(k gjson.Result) { into.note(lastUseFact(category, k.Get("key").Str), k.Get("last_used").Str) })
		}},
	}
}

func routes() []route {
	all := []route{
		{"/v1/status", func(reply gjson.Result, into facts) {
			for reason, n := range reply.Get("rejected").Map() {
				into.count(rejectedFact(reason), n)
			}
			each(reply, "lost", func(loss gjson.Result) { into.note(fact{"losses", loss.Raw}, "reported") })
		}},
		{"/v1/usage/" + gaugeCategory + "/gauges", func(reply gjson.Result, into facts) {
			each(reply, "gauges", func(g gjson.Result) {
				into.note(gaugeFact(g.Get("key").Str), pointText(g.Get("value").Raw, g.Get("time").Time(), ""))
			})
		}},
	}
	for _, category := range categories {
		all = append(all, usageRoutes(category)...)
	}
	// Together these cover every series, and each stays within a reply's limit.
	for digit := range 10 {
		all = append(all, route{fmt.Sprint("/v1/readings?site_prefix=S", digit), func(reply gjson.Result, into facts) {
			each(reply, "series", func(s gjson.Result) {
				site, meter := s.Get("site").Str, s.Get("meter").Str
				each(s, "points", func(p gjson.Result) {
					at := p.Get("time").Time()
					into.note(readingFact(site, meter, at.In(zone).Format(time.DateOnly)),
						pointText(p.Get("value").Raw, at, p.Get("attributes.quality").Str))
				})
			})
		}})
	}
	return all
}

// query keeps the consumers' caches filled with answers that faults make stale.
// Its own answers are still moving, so it checks only their status.
func (w *world) query(ctx context.Context) error {
	all := routes()
	for i := 0; sleep(ctx, time.Second); i++ {
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		_, err := w.consumers[i%len(w.consumers)].get(asking, all[i%len(all)].path)
		cancel()
		switch refused, ok := errors.AsType[refusal](err); {
		case err == nil:
			w.load.add("queries answered", 1)
		case ok && refused.status == http.StatusServiceUnavailable:
			w.effects.add("queries refused with 503", 1)
		case ok:
			return err
		}
	}
	return nil
}

// settle lets the product catch up, and then asks each consumer everything,
// once. It returns the differences from the model.
func (w *world) settle(ctx context.Context) ([]string, error) {
	for _, j := range w.jobs {
		if err := w.mustBackfill(ctx, j); err != nil {
			return nil, err
		}
	}
	want := w.model.facts()
	for f := range want {
		w.compared.add(f.kind, 1)
	}
	differences := map[string]bool{}
	for _, c := range w.consumers {
		if err := c.await(ctx, c.caughtUp); err != nil {
			return nil, err
		}
		got := facts{}
		for _, r := range routes() {
			body, err := c.get(ctx, r.path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			r.read(gjson.Parse(body), got)
		}
		for _, difference := range compare(got, want) {
			differences[difference] = true
		}
		if err := w.countRewinds(ctx, c); err != nil {
			return nil, err
		}
	}
	missing, err := w.missingLetters(ctx)
	return append(slices.Sorted(maps.Keys(differences)), missing...), err
}

func (c *consumer) caughtUp(ctx context.Context) error {
	status, err := c.get(ctx, "/v1/status")
	if err == nil && !gjson.Get(status, "caught_up").Bool() {
		err = fmt.Errorf("not caught up: %s", status)
	}
	return err
}

func compare(got, want facts) []string {
	both := maps.Clone(got)
	maps.Copy(both, want)
	var differences []string
	for f := range both {
		if got[f] != want[f] {
			differences = append(differences, fmt.Sprintf("%s, %s: got %q, want %q", f.kind, f.subject, got[f], want[f]))
		}
	}
	return differences
}
