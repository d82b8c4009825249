package api

import (
	"encoding/base64"
	"encoding/json"
	"math"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/caveat"
)

// defaultSeries is the size of a page.
const defaultSeries = 1000

type seriesJSON struct {
	Site    string `json:"site"`
	Meter   string `json:"meter"`
	Address string `json:"address"`
}

func (p *params) seriesFilter() buckets.Filter {
	filter := buckets.Filter{
		Sites: p.list("site"), Meters: p.list("meter"), Addresses: p.list("address"),
		SitePrefix: p.text("site_prefix"), AddressPrefix: p.text("address_prefix"),
	}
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

func seriesQuestion(f buckets.Filter, from, to int64) caveat.Question {
	return caveat.Question{
		Sites:     caveat.Names{OneOf: f.Sites, Prefix: f.SitePrefix},
		Meters:    caveat.Names{OneOf: f.Meters},
		Addresses: caveat.Names{OneOf: f.Addresses, Prefix: f.AddressPrefix},
		From:      from, To: to,
	}
}

// seriesPage counts series off against a limit, where 0 is none.
type seriesPage struct {
	limit, count int
	last         buckets.Series
	// next is the value for after, or "" if no series follows.
	next string
}

func (p *seriesPage) admits(s buckets.Series) bool {
	if p.limit > 0 && p.count == p.limit {
		text, _ := json.Marshal([]string{p.last.Site, p.last.Meter, p.last.Address}) // strings cannot fail
		p.next = base64.RawURLEncoding.EncodeToString(text)
		return false
	}
	p.count, p.last = p.count+1, s
	return true
}

func (r *readingsAPI) series(c *call) error {
	filter, page, asCSV := c.seriesFilter(), &seriesPage{limit: c.limit(defaultSeries)}, c.wantsAnswerAsCSV()
	if err := c.done(); err != nil {
		return err
	}
	causes, err := r.causes(c.ctx, caveat.Readings, seriesQuestion(filter, math.MinInt64, math.MaxInt64))
	if err != nil {
		return err
	}
	c.setCaveats(causes.Caveats())
	f, err := r.finder(c.ctx)
	if err != nil {
		return err
	}
	each := func(take func(buckets.Series) error) error {
		if f == nil {
			return nil
		}
		for s, err := range f.Series(c.ctx, filter) {
			if err != nil || !page.admits(s) {
				return asFailure(err)
			}
			if err := take(s); err != nil {
				return err
			}
		}
		return nil
	}
	if asCSV {
		t := c.csv("series", "site", "meter", "address")
		if err := each(func(s buckets.Series) error { return t.row(s.Site, s.Meter, s.Address) }); err != nil {
			return err
		}
		return t.close()
	}
	list := []seriesJSON{}
	err = each(func(s buckets.Series) error {
		if list = append(list, seriesJSON(s)); len(list) > maxRows {
			return tooManyRows("page with limit and after")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.json(struct {
		Series  []seriesJSON    `json:"series"`
		Next    string          `json:"next"`
		Caveats []caveat.Caveat `json:"caveats"`
	}{list, page.next, c.caveats})
}
