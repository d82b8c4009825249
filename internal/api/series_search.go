package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/schema"
)

// suggestedSeries is for how many series of a page a type is suggested, since each takes a read of its own.
const suggestedSeries = 100

type matchJSON struct {
	seriesJSON
	Type       string            `json:"type"`
	Kind       string            `json:"kind"`
	Every      string            `json:"every"`
	Unit       string            `json:"unit"`
	Multiplier schema.Decimal    `json:"multiplier"`
	Labels     map[string]string `json:"labels"`
	Fields     []string          `json:"fields"`
	Last       string            `json:"last"`
	Suggested  *suggestionJSON   `json:"suggested,omitempty"`
}

type suggestionJSON struct {
	Kind   string `json:"kind"`
	Every  string `json:"every"`
	Reason string `json:"reason"`
}

func (s *server) matchOf(f query.Found) matchJSON {
	m := matchJSON{
		seriesJSON: seriesJSON(f.Series), Type: f.TypeName, Kind: f.Type.Kind, Unit: f.Type.Unit,
		Labels: f.Labels, Fields: append([]string{}, f.Fields...), Last: optionalTime(f.Last),
	}
	m.Multiplier, _ = schema.ParseDecimal(cmp.Or(f.Type.Multiplier, "1")) // the types have been checked
	if f.TypeName != "" {
		m.Every = s.everyOf(f.Type)
	}
	if m.Labels == nil {
		m.Labels = map[string]string{}
	}
	if f.Suggested.Kind+f.Suggested.Every != "" {
		m.Suggested = &suggestionJSON{f.Suggested.Kind, f.Suggested.Every, f.Suggested.Reason}
	}
	return m
}

func optionalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return instantText(t)
}

// sendMatches answers with a page of series, each with its type, labels and fields.
func (s *server) sendMatches(c *call, search query.Search, page *query.Page, asCSV bool) error {
	if !asCSV {
		search.Suggestions = suggestedSeries
	}
	matches, err := s.queries.Search(c.ctx, search, page)
	if err != nil {
		return err
	}
	c.setCaveats(matches.Caveats)
	if asCSV {
		return s.sendMatchesAsCSV(c, matches)
	}
	list := []matchJSON{}
	for found, err := range matches.Series {
		if err != nil {
			return err
		}
		if list = append(list, s.matchOf(found)); len(list) > maxRows {
			return tooManyRows("page with limit and after")
		}
	}
	return c.json(struct {
		Series  []matchJSON     `json:"series"`
		Next    string          `json:"next"`
		Caveats []caveat.Caveat `json:"caveats"`
	}{list, nextToken(page), c.caveats})
}

func (s *server) sendMatchesAsCSV(c *call, matches query.Matches) error {
	columns := []string{"site", "meter", "address", "type", "kind", "every", "unit", "multiplier", "fields", "last"}
	t := c.csv("series", slices.Concat(columns, labelColumns(matches.Labels))...)
	for found, err := range matches.Series {
		if err != nil {
			return err
		}
		m := s.matchOf(found)
		if len(m.Fields) > 0 {
			m.Fields[0] = cmp.Or(m.Fields[0], consumption.ValueField)
		}
		cells := []any{m.Site, m.Meter, m.Address, m.Type, m.Kind, m.Every, m.Unit, m.Multiplier, strings.Join(m.Fields, ", "), m.Last}
		for _, name := range matches.Labels {
			cells = append(cells, m.Labels[name])
		}
		if err := t.row(cells...); err != nil {
			return err
		}
	}
	return t.close()
}

func labelColumns(labels []string) (columns []string) {
	for _, name := range labels {
		columns = append(columns, labelPrefix+name)
	}
	return columns
}
