package api

import (
	"encoding/base64"
	"encoding/json"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// defaultSeries is the size of a page.
const defaultSeries = 1000

type seriesJSON struct {
	Site    string `json:"site"`
	Meter   string `json:"meter"`
	Address string `json:"address"`
}

// nameFilter is seriesFilter without the parameter after.
func (p *params) nameFilter() buckets.Filter {
	return buckets.Filter{
		Sites: p.list("site"), Meters: p.list("meter"), Addresses: p.list("address"),
		SitePrefix: p.text("site_prefix"), AddressPrefix: p.text("address_prefix"),
	}
}

func (p *params) seriesFilter() buckets.Filter {
	filter := p.nameFilter()
	if token := p.text("after"); token != "" {
		var parts []string
		text, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || json.Unmarshal(text, &parts) != nil || len(parts) != 3 {
			p.refuse("after: %.80q is not the next of an earlier reply", token)
			return filter
		}
		filter.After = &buckets.Series{Site: parts[0], Meter: parts[1], Address: parts[2]}
	}
	return filter
}

// nextToken returns the parameter after of the next page, or "" if no series follows.
func nextToken(page *query.Page) string {
	if page.Next == nil {
		return ""
	}
	text, _ := json.Marshal([]string{page.Next.Site, page.Next.Meter, page.Next.Address}) // strings cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func (s *server) getSeries(c *call) error {
	filter, page, asCSV := c.seriesFilter(), &query.Page{Limit: c.limit(defaultSeries)}, c.wantsAnswerAsCSV()
	search := query.Search{Filter: filter, Text: c.text("q"), WithListed: c.has("q"), Labels: c.labels()}
	if err := c.done(); err != nil {
		return err
	}
	// A file keeps the columns that programs expect, unless the request has a newer parameter.
	if search.WithListed || len(search.Labels) > 0 || !asCSV && s.describesMeters() {
		return s.sendMatches(c, search, page, asCSV)
	}
	found, caveats, err := s.queries.Series(c.ctx, filter, page)
	if err != nil {
		return err
	}
	c.setCaveats(caveats)
	if asCSV {
		t := c.csv("series", "site", "meter", "address")
		for series, err := range found {
			if err == nil {
				err = t.row(series.Site, series.Meter, series.Address)
			}
			if err != nil {
				return err
			}
		}
		return t.close()
	}
	list := []seriesJSON{}
	for series, err := range found {
		if err != nil {
			return err
		}
		list = append(list, seriesJSON(series))
		if len(list) > maxRows {
			return tooManyRows("page with limit and after")
		}
	}
	return c.json(struct {
		Series  []seriesJSON    `json:"series"`
		Next    string          `json:"next"`
		Caveats []caveat.Caveat `json:"caveats"`
	}{list, nextToken(page), c.caveats})
}
