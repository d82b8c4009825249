package api

import (
	"encoding/json"
	"strconv"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/schema"
)

const defaultKeys = 100

func (s *server) usageRoutes() {
	s.route("GET /v1/usage", s.getCategories)
	s.heavyRoute("GET /v1/usage/{category}/totals", s.getTotals)
	s.heavyRoute("GET /v1/usage/{category}/daily", s.getDaily)
	s.heavyRoute("GET /v1/usage/{category}/gauges", s.getGauges)
	s.heavyRoute("GET /v1/usage/{category}/report", s.getReport)
	s.heavyRoute("GET /v1/usage/{category}/key", s.getKey)
	s.heavyRoute("GET /v1/usage/{category}/services", s.getServices)
}

// category reads the category from the path. It is checked because it becomes part of Redis
// keys.
func (c *call) category() string {
	category := c.r.PathValue("category")
	if err := schema.CheckCategory(category); err != nil {
		c.refuse("%v", err)
	}
	return category
}

func (p *params) keyFilter() usage.Filter {
	return usage.Filter{Keys: p.list("key"), Prefix: p.text("prefix")}
}

func (s *server) usageQuery(c *call) usage.Query {
	q := usage.Query{Category: c.category(), Today: s.queries.Today(), Filter: c.keyFilter()}
	q.From, q.To = s.dateRange(c.params)
	return q
}

// top is how many of the most used keys a page needs, or 0 for all.
func (p page) top() int {
	if p.limit == 0 {
		return 0
	}
	return p.offset + p.limit
}

func (s *server) getCategories(c *call) error {
	asCSV, part := c.wantsAnswerAsCSV(), c.page(0)
	if err := c.done(); err != nil {
		return err
	}
	categories, caveats, err := s.queries.Categories(c.ctx)
	if err != nil {
		return err
	}
	c.setCaveats(caveats)
	categories = cutPage(categories, part)
	if asCSV {
		return sendCSV(c.csv("categories", "category"), categories, func(name string) []any { return []any{name} })
	}
	return c.json(map[string]any{"categories": categories, "caveats": c.caveats})
}

type totalsReply struct {
	From    string           `json:"from"`
	To      string           `json:"to"`
	Total   usage.Count      `json:"total"`
	Active  int              `json:"active"`
	Keys    []usage.KeyCount `json:"keys"`
	Caveats []caveat.Caveat  `json:"caveats"`
}

func (s *server) getTotals(c *call) error {
	q, asCSV, part := s.usageQuery(c), c.wantsAnswerAsCSV(), c.page(defaultKeys)
	if err := c.done(); err != nil {
		return err
	}
	totals, caveats, err := s.queries.Totals(c.ctx, q, part.top())
	if err != nil {
		return err
	}
	c.setCaveats(caveats)
	keys := cutPage(totals.Keys, part)
	if asCSV {
		return sendCSV(c.csv(q.Category+"-totals-"+totals.From.String()+"-to-"+q.To.String(), "key", "count"), keys,
			func(k usage.KeyCount) []any { return []any{k.Key, k.Count} })
	}
	if len(keys) > maxRows {
		return tooManyRows("give limit or prefix")
	}
	return c.json(totalsReply{totals.From.String(), q.To.String(), totals.Total, totals.Active, keys, c.caveats})
}

type gaugeRow struct {
	Key   string      `json:"key"`
	Value json.Number `json:"value"`
	Time  string      `json:"time"`
}

func (s *server) getGauges(c *call) error {
	category, filter, asCSV, part := c.category(), c.keyFilter(), c.wantsAnswerAsCSV(), c.page(0)
	if err := c.done(); err != nil {
		return err
	}
	gauges, caveats, err := s.queries.Gauges(c.ctx, category, filter)
	if err != nil {
		return err
	}
	c.setCaveats(caveats)
	rows := []gaugeRow{}
	for _, g := range cutPage(gauges, part) {
		rows = append(rows, gaugeRow{g.Key, json.Number(strconv.FormatFloat(g.Value, 'f', -1, 64)), s.timeText(g.Time)})
	}
	if asCSV {
		return sendCSV(c.csv(category+"-gauges", "key", "value", "time"), rows, func(g gaugeRow) []any { return []any{g.Key, g.Value, g.Time} })
	}
	if len(rows) > maxRows {
		return tooManyRows("give limit or prefix")
	}
	return c.json(struct {
		Gauges  []gaugeRow      `json:"gauges"`
		Caveats []caveat.Caveat `json:"caveats"`
	}{rows, c.caveats})
}
