package api_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

func TestTotalsAndDaily(t *testing.T) {
	s := newSite(t)
	s.use("b", 2, 0, 2)
	s.use("a.x", 4, 2)
	s.use("a.y", 1, 0, 40)
	s.use("held", 0, 1)
	dates := strings.NewReplacer("D0", s.date(0), "D1", s.date(1), "D29", s.date(29), "D2", s.date(2), "D40", s.date(40))
	for target, want := range map[string]string{
		"":               `{"categories":["config"],"caveats":[]}`,
		"/config/totals": `{"from":"D29","to":"D0","total":9,"active":3,"keys":[{"key":"a.x","count":4},{"key":"b","count":4},{"key":"a.y","count":1}],"caveats":[]}`,
		"/config/totals?days=90&limit=1&offset=1":    `{"from":"D29","to":"D0","total":9,"active":3,"keys":[{"key":"b","count":4}],"caveats":[{"code":"range_cut"`,
		"/config/totals?prefix=a.&offset=9":          `"total":5,"active":2,"keys":[],"caveats":[]}`,
		"/config/totals?key=b&key=b&key=a.y&from=D1": `"total":3,"active":2,"keys":[{"key":"b","count":2},{"key":"a.y","count":1}],"caveats":[]}`,
		"/other/totals":                         `"total":0,"active":0,"keys":[],"caveats":[]}`,
		"/other/gauges":                         `{"gauges":[],"caveats":[]}`,
		"/config/daily?days=3":                  `"days":[{"date":"D2","count":6},{"date":"D1","count":0},{"date":"D0","count":3}],"caveats":[]}`,
		"/config/daily?from=D40&to=D40":         `"days":[{"date":"D40","count":1}],"caveats":[]}`,
		"/config/daily?from=D40&to=D40&key=a.y": `{"from":"D29","to":"D40","days":[],"caveats":[{"code":"range_cut"`,
		"/config/daily?days=2&by=key":           `[{"date":"D1","count":0,"keys":[]},{"date":"D0","count":3,"keys":[{"key":"b","count":2},{"key":"a.y","count":1}]}]`,
		"/config/daily?by=key&key=b&format=csv": "\uFEFFdate,key,count\nD2,b,2\nD0,b,2\n",
		"/config/daily?days=2&format=csv":       "\uFEFFdate,count\nD1,0\nD0,3\n",
	} {
		s.want(s.get("/v1/usage"+dates.Replace(target)), http.StatusOK, dates.Replace(want))
	}
}

func (s *site) gauge(key string, value float64) {
	s.flush(func(b *change.Batch, from *change.Source) {
		b.AddUsage(from, &schema.Usage{Category: []byte("SYSTEM_INFO"), Time: s.start(0), Gauges: []schema.Gauge{{Key: []byte(key), Value: value}}})
	})
}

func TestGaugesHaveAllTheirDigits(t *testing.T) {
	s := newSite(t)
	s.gauge("MAX_MEM", 3817865216)
	s.gauge("huge", 1e21)
	s.gauge("low", -1e-7)
	at := s.date(0) + "T00:00:00+08:00"
	s.want(s.get("/v1/usage/SYSTEM_INFO/gauges"), http.StatusOK,
		`[{"key":"MAX_MEM","value":3817865216,"time":"`+at+`"},{"key":"huge","value":1000000000000000000000,`)
	s.want(s.get("/v1/usage/SYSTEM_INFO/gauges?key=low&format=csv"), http.StatusOK, "key,value,time\nlow,-0.0000001,"+at+"\n")
}

func TestNoFormulaFollowsAnotherSeparator(t *testing.T) {
	s := newSite(t)
	s.use("a;=1+1;b\t@c;1", 1, 0)
	s.want(s.get("/v1/usage/config/totals?format=csv"), http.StatusOK, "\na;'=1+1;b\t'@c;1,1\n")
}

func TestOddKeysAreFoundAndStayText(t *testing.T) {
	s := newSite(t)
	formulas := []string{"=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r=1", "＝1"}
	plain := []string{"<img src=x onerror=alert(1)>", "a/b", "a+b", "100%", "a b", "a\nb", `a,"b"`, "超时"}
	for i, key := range slices.Concat(formulas, plain) {
		s.use(key, uint64(100-i), 0)
		s.want(s.get("/v1/usage/config/totals?key="+url.QueryEscape(key)), http.StatusOK, fmt.Sprintf(`"total":%d,"active":1`, 100-i))
	}
	body, marked := strings.CutPrefix(s.get("/v1/usage/config/totals?format=csv").Body.String(), "\uFEFF")
	rows, err := csv.NewReader(strings.NewReader(body)).ReadAll()
	if err != nil || !marked || len(rows) != 1+len(formulas)+len(plain) {
		t.Fatalf("%d rows (%v), byte-order mark: %t", len(rows), err, marked)
	}
	for i, want := range slices.Concat(formulas, plain) {
		if i < len(formulas) {
			want = "'" + want
		}
		if got := rows[i+1][0]; got != want {
			t.Errorf("cell is %q, want %q", got, want)
		}
	}
}

func TestBadParametersAreNamed(t *testing.T) {
	s := newSite(t)
	for target, want := range map[string]string{
		"config/totals?day=3":                         `unknown parameter \"day\"`,
		"config/totals?days=3&days=4":                 "days: given 2 times",
		"config/totals?days=0":                        "days: ",
		"config/totals?limit=-1":                      "limit: ",
		"config/totals?days=3&to=2026-03-08":          "cannot be given with from or to",
		"config/totals?from=2026-02-30":               "is not a date",
		"config/totals?to=2026-03-08T10:00:00Z":       "is not a date",
		"config/totals?from=2026-03-09&to=2026-03-08": "is after to",
		"config/totals?key=100%":                      "write % as %25",
		"config/totals?key=%FF":                       "UTF-8",
		"config/totals?format=xml":                    "not one of json, csv",
		"config/daily?from=0001-01-01&to=9999-12-31":  "too_many_rows",
		"config/report?state=dead":                    "state: ",
		"config/report?sort=size":                     "sort: ",
		"%23last:config/gauges":                       "category: ",
	} {
		s.want(s.get("/v1/usage/"+target), http.StatusBadRequest, want)
	}
}

func FuzzQuery(f *testing.F) {
	s := newSite(f)
	s.use("a", 1, 0, 3)
	s.want(s.get("/healthz"), http.StatusOK, "") // builds the handler, which a fuzz target may not do with f
	routes := []string{
		"usage", "usage/config/totals", "usage/config/daily", "usage/config/gauges", "usage/config/report",
		"rejects", "status", "series", "readings", "readings/latest", "readings/gaps",
	}
	for route := range routes {
		for _, query := range []string{
			"days=7&limit=2147483647&offset=2147483647", "from=2026/3/8&to=20260309&by=key&format=csv", "key=a&key=%00&prefix=",
			"state=new&sort=-count&q=A&group=", "from=2026-03-08T10:00:00+08:00&step=day&agg=delta", "%;=",
		} {
			f.Add(uint8(route), query)
		}
	}
	f.Fuzz(func(t *testing.T, route uint8, query string) {
		r := request(http.MethodGet, "/v1/"+routes[int(route)%len(routes)], nil)
		r.URL.RawQuery = query
		w := s.do(r)
		if refused := w.Code == http.StatusBadRequest && strings.HasPrefix(w.Body.String(), `{"error":{"code":"`); w.Code != http.StatusOK && !refused {
			t.Errorf("%s: %d %s", r.URL, w.Code, w.Body)
		}
	})
}
