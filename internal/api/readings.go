package api

import (
	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/schema"
)

// readingRoutes registers the GET routes about series and their readings.
func (s *server) readingRoutes() {
	s.heavyRoute("GET /v1/consumption", s.getConsumption)
	s.route("GET /v1/meters", s.getMeters)
	s.heavyRoute("GET /v1/series", s.getSeries)
	s.heavyRoute("GET /v1/readings", s.getReadings)
	s.heavyRoute("GET /v1/readings/latest", s.getLatest)
	s.heavyRoute("GET /v1/readings/gaps", s.getGaps)
}

func (s *server) getLatest(c *call) error {
	labels, olderThan, format := c.labels(), c.duration("older_than"), pointFormat("latest")
	if olderThan > 0 {
		format.file, format.listsEmptySeries = "silent", true
		if c.has("from") || c.has("to") || c.has("days") {
			c.refuse("older_than counts back from now, so it cannot be given with from, to or days")
		}
	}
	return serveChosen(s, c, format, func(selection query.Selection, _ query.Page) (query.Method[buckets.Point], []caveat.Caveat, error) {
		return s.queries.LatestOf(c.ctx, selection.Filter, labels, olderThan)
	})
}

func (s *server) getGaps(c *call) error {
	if every := c.text("every"); every != "" {
		return serveItems(s, c, query.Gaps(every), gapFormat)
	}
	return serveChosen(s, c, gapFormat, func(selection query.Selection, page query.Page) (query.Method[buckets.Gap], []caveat.Caveat, error) {
		return s.queries.GapsByType(c.ctx, selection, page)
	})
}

func (s *server) getReadings(c *call) error {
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
		return serveItems(s, c, query.Points, pointFormat("readings"))
	case a.Step == "" || a.Agg == "":
		c.refuse("to aggregate or combine, give both step and agg, such as step=month&agg=sum")
	}
	return serveItems(s, c, query.Aggregate(a), periodFormat(a))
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

// serveItems answers with a page of series, each with its points, periods or gaps.
func serveItems[T any](s *server, c *call, method query.Method[T], f itemFormat[T]) error {
	return serveChosen(s, c, f, func(query.Selection, query.Page) (query.Method[T], []caveat.Caveat, error) { return method, nil, nil })
}

// serveChosen is serveItems for a method that depends on the catalog, and comes with its caveats.
func serveChosen[T any](s *server, c *call, f itemFormat[T], choose func(query.Selection, query.Page) (query.Method[T], []caveat.Caveat, error)) error {
	from, to := s.timeRange(c.params)
	selection := query.Selection{Filter: c.seriesFilter(), From: from, To: to, Field: c.text("field")}
	page, asCSV := &query.Page{Limit: c.limit(defaultSeries)}, c.wantsAnswerAsCSV()
	if err := c.done(); err != nil {
		return err
	}
	method, ofCatalog, err := choose(selection, *page)
	if err != nil {
		return err
	}
	results, caveats, err := query.Readings(c.ctx, s.queries, method, selection, page)
	if err != nil {
		return err
	}
	c.setCaveats(append(caveats, ofCatalog...))
	if asCSV {
		return f.sendCSV(c, results)
	}
	return f.sendJSON(c, results, page)
}
