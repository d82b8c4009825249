package api

import (
	"fmt"
	"strings"

	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// wantsAnswerAsCSV is wantsCSV for an answer that has caveats. It also reads the
// parameter caveats, which gives a file a column for them.
func (c *call) wantsAnswerAsCSV() bool {
	c.caveatColumn = c.choice("caveats", "true", "false") == "true"
	return c.wantsCSV()
}

// setCaveats must come before the reply begins. It also puts their codes in a header.
func (c *call) setCaveats(caveats []caveat.Caveat) {
	c.caveats = caveats
	if len(caveats) > 0 {
		c.w.Header().Set(caveatsHeader, caveatCodes(caveats))
	}
}

const caveatsHeader = "Tallymeter-Caveats"

func caveatCodes(caveats []caveat.Caveat) string {
	var codes []string
	for _, each := range caveats {
		codes = append(codes, each.Code)
	}
	return strings.Join(codes, ", ")
}

func caveatCell(caveats []caveat.Caveat) string {
	var parts []string
	for _, c := range caveats {
		parts = append(parts, fmt.Sprintf("%s: %s", c.Code, c.Message))
	}
	return strings.Join(parts, " | ")
}

type causeRow struct {
	ID       string `json:"id"`
	Code     string `json:"code"`
	Message  string `json:"message"`
	Kind     string `json:"kind"`
	Category string `json:"category"`
	Key      string `json:"key"`
	Site     string `json:"site"`
	Meter    string `json:"meter"`
	Address  string `json:"address"`
	From     string `json:"from"`
	Until    string `json:"until"`
}

func (s *server) getCaveats(c *call) error {
	asCSV, part := c.wantsCSV(), c.page(0)
	if err := c.done(); err != nil {
		return err
	}
	causes, err := s.queries.Caveats.All(c.ctx)
	if err != nil {
		return err
	}
	causes = append(causes, query.CatalogCauses(s.queries.Fleet(c.ctx))...)
	bound := func(ms int64) string {
		if ms == 0 {
			return ""
		}
		return s.timeText(ms)
	}
	rows := []causeRow{}
	for _, cause := range cutPage(causes, part) {
		at := cause.Scope
		rows = append(rows, causeRow{
			cause.ID, cause.Code, cause.Message, string(at.Kind), at.Category, at.Key, at.Site, at.Meter, at.Address, bound(at.From), bound(at.Until),
		})
	}
	if asCSV {
		t := c.csv("caveats", "id", "code", "message", "kind", "category", "key", "site", "meter", "address", "from", "until")
		return sendCSV(t, rows, func(r causeRow) []any {
			return []any{r.ID, r.Code, r.Message, r.Kind, r.Category, r.Key, r.Site, r.Meter, r.Address, r.From, r.Until}
		})
	}
	return c.json(map[string]any{"caveats": rows})
}
