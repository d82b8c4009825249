package api_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

// reject notes a rejected record about the day that lies ago days back.
func (s *site) reject(ago int, subjects ...schema.Subject) {
	s.Helper()
	s.flush(func(b *change.Batch, from *change.Source) {
		for _, about := range subjects {
			about.From, about.Until = s.start(ago), s.start(ago-1)-1
			b.Count(from, change.Tally{Reason: schema.ReasonBadValue}, 1)
			b.AddOmission(from, "topic", schema.ReasonBadValue, about, 1)
		}
	})
}

// wantCodes checks the codes of each route's caveats, in the JSON and in a CSV file's header.
func (s *site) wantCodes(want string, targets ...string) {
	s.Helper()
	for _, target := range targets {
		w := s.get(target)
		s.want(w, 200, `"caveats":[`)
		var codes []string
		for _, code := range gjson.Get(w.Body.String(), "caveats.#.code").Array() {
			codes = append(codes, code.Str)
		}
		header := s.get(target + "&format=csv").Header().Get("Tallymeter-Caveats")
		if got := strings.Join(codes, ", "); got != want || header != want {
			s.Errorf("%s has the caveats %q, and as CSV %q; want %q", target, got, header, want)
		}
	}
}

func (s *site) file(target string) [][]string {
	s.Helper()
	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(s.get(target).Body.String(), "\uFEFF"))).ReadAll()
	s.must(err)
	return rows
}

func TestARejectedUseFlagsOnlyTheAnswersThatLackIt(t *testing.T) {
	s := newSite(t)
	s.use("live", 1, span(0, 20)...)
	s.use("rejected", 1, 20)
	s.use("dead", 1, 20)
	s.reject(3, schema.Subject{Category: "config", Key: "rejected"})
	const counts = "/v1/usage/config/"
	s.wantCodes("records_rejected", counts+"totals?days=4", counts+"daily?prefix=rej", counts+"gauges?key=rejected", counts+"report?days=10")
	s.wantCodes("", counts+"totals?days=3", counts+"totals?to="+s.date(4)+"&from="+s.date(9), counts+"daily?key=live", counts+"gauges?prefix=x",
		counts+"report?days=3", "/v1/usage/API/totals?days=9", "/v1/readings?days=9")
	s.want(s.get(counts+"report?days=10"), 200, `"key":"rejected","group":"","state":"unknown"`)
	s.want(s.get(counts+"report?days=10"), 200, `"key":"dead","group":"","state":"unused"`)
}

func TestARejectedReadingFlagsOnlyTheAnswersThatLackIt(t *testing.T) {
	s := newSite(t)
	s.must(s.Store.Ledger.SaveSettings(t.Context()))
	s.reject(3, schema.Subject{IsReading: true, Site: "S1", Meter: "gas"})
	s.wantCodes("records_rejected", "/v1/readings?site=S1", "/v1/readings/latest?site_prefix=S", "/v1/readings/gaps?days=4", "/v1/series?address=any",
		// The reading at the start of the next day closes this day's difference.
		"/v1/readings?step=all&agg=delta&to="+s.date(4))
	s.wantCodes("", "/v1/readings?site=S2", "/v1/readings?meter=water", "/v1/readings?days=3", "/v1/readings?step=all&agg=sum&to="+s.date(4),
		"/v1/usage/config/totals?days=9")
}

// read stores a reading of a site on each of the days, which are counted back from today.
func (s *site) read(name string, ago ...int) {
	s.Helper()
	s.must(s.Store.Ledger.SaveSettings(s.Context()))
	s.flush(func(b *change.Batch, from *change.Source) {
		for _, day := range ago {
			b.AddReading(from, &schema.Reading{Site: []byte(name), Time: s.start(day), Value: schema.NewDecimal(int64(1000-day), 0), HasValue: true})
		}
	})
}

func TestADeltaIsFlaggedIfItsBaselineMayBeMissing(t *testing.T) {
	s := newSite(t)
	s.read("daily", span(0, 90)...)
	s.read("monthly", 75, 15, 0)
	s.reject(45, schema.Subject{IsReading: true, Site: "daily"}, schema.Subject{IsReading: true, Site: "monthly"})
	s.flush(func(b *change.Batch, from *change.Source) { // a false zero, which is no baseline
		b.AddReading(from, &schema.Reading{Site: []byte("monthly"), Time: s.start(40), HasValue: true})
	})
	const delta = "/v1/readings?step=all&agg=delta&"
	s.wantCodes("records_rejected", delta+"days=30&site=monthly", delta+"days=30", delta+"days=30&combine=sum&limit=1")
	s.wantCodes("", delta+"days=30&site=daily", delta+"days=30&limit=1", delta+"days=16", "/v1/readings?step=all&agg=sum&days=30")
}

func TestARetentionDoesNotFlagTheSeriesAndLatestReadingsThatItKept(t *testing.T) {
	s := newSite(t)
	s.read("S1", 400, 0)
	s.Store.Retention.ReadingDays, s.Store.SetsRetention = 30, true
	s.read("S1", 10, 1)
	s.read("S2", 0) // its earlier readings may have expired
	kept := regexp.MustCompile(`\d{4}-\d\d-\d\d`).FindString(s.get("/v1/caveats").Body.String())
	first, err := time.Parse(time.DateOnly, kept)
	s.must(err)
	s.wantCodes("range_cut", "/v1/readings?step=all&agg=delta&site=S2&from="+first.AddDate(0, 0, 5).Format(time.DateOnly))
	s.wantCodes("range_cut", "/v1/readings?site=S1", "/v1/readings/latest?to="+s.date(300))
	s.wantCodes("", "/v1/series?site=S1", "/v1/readings/latest?site=S1", "/v1/readings?step=all&agg=delta&days=9&site=S1")
}

func TestQueriesAreAnsweredAndFlaggedWhileKafkaIsSilent(t *testing.T) {
	s := newSite(t)
	s.use("a", 1, span(0, 29)...)
	var patience []time.Duration
	s.status = func(ctx context.Context) (progress.Status, error) {
		deadline, _ := ctx.Deadline()
		patience = append(patience, time.Until(deadline))
		<-ctx.Done()
		return progress.Status{}, ctx.Err()
	}
	s.Config.QueryTimeout = 4 * time.Second
	s.wantCodes("lagging", "/v1/usage/config/totals?days=9", "/v1/usage/config/report?days=9", "/v1/readings?days=9")
	if len(patience) != 6 || patience[1] > time.Second {
		t.Errorf("six queries gave Kafka these times to answer: %v", patience)
	}
}

func TestAGaugeThatLostItsTimeIsLeftOutAndFlaggedUntilItIsSentAgain(t *testing.T) {
	s := newSite(t)
	send := func() {
		s.flush(func(b *change.Batch, from *change.Source) {
			b.AddUsage(from, &schema.Usage{Category: []byte("host"), Time: s.start(0), Gauges: []schema.Gauge{{Key: []byte("load"), Value: 2}}})
		})
	}
	send()
	l := s.Store.Layout
	s.must(s.redis.Client().Del(t.Context(), l.Prefix(l.ShardOf([]byte("load")))+"#gauge-times:host").Err())
	const gauges = "/v1/usage/host/gauges?key=load"
	s.want(s.get(gauges), 200, `{"gauges":[],"caveats":[{"code":"records_lost"`)
	send()
	s.want(s.get(gauges), 200, `"value":2`)
	s.wantCodes("", gauges)
}

func TestManyRejectionsTakeBoundedRoomAndStillFlagTheirAnswers(t *testing.T) {
	s := newSite(t)
	const keys, days = 3 * change.KeptOmissions, change.KeptOmissions + 100
	var subjects []schema.Subject
	for i := range keys {
		subjects = append(subjects, schema.Subject{Category: "config", Key: fmt.Sprint("k", i)})
	}
	for part := range slices.Chunk(subjects, change.KeptOmissions/2) {
		s.reject(1, part...)
	}
	s.wantCodes("records_rejected", fmt.Sprint("/v1/usage/config/totals?key=k", keys-1))
	s.wantCodes("", "/v1/usage/config/totals?days=1", "/v1/usage/API/totals?days=9")

	for ago := range days {
		s.reject(ago, schema.Subject{Category: fmt.Sprint("c", ago), Key: "k"})
	}
	s.wantCodes("records_rejected", fmt.Sprintf("/v1/usage/c%d/gauges?key=k", days-1))
	if causes := gjson.Get(s.get("/v1/caveats").Body.String(), "caveats.#").Int(); causes != 2*change.KeptOmissions+1 {
		t.Errorf("%d causes are stored", causes)
	}
}

func TestARangeThatLostUsesToRetentionIsFlagged(t *testing.T) {
	s := newSite(t)
	s.use("a", 1, 53, 27)
	month := fmt.Sprintf("from=%s&to=%s", s.date(55), s.date(26))
	s.want(s.get("/v1/usage/config/totals?"+month), 200, `"total":1`)
	s.wantCodes("range_cut", "/v1/usage/config/totals?"+month, "/v1/usage/config/daily?by=key&"+month)
	// The totals of days never expire, and nothing was used in the rest of the second range.
	s.wantCodes("", "/v1/usage/config/daily?"+month, "/v1/usage/config/totals?days=53")
}

func TestACSVFileCarriesItsCaveatsOnRequest(t *testing.T) {
	s := newSite(t)
	s.use("a", 2, 0)
	const totals = "/v1/usage/config/totals?format=csv"
	if got := fmt.Sprintf("%q", s.file(totals+"&caveats=true")); got != `[["key" "count" "caveats"] ["a" "2" ""]]` {
		t.Errorf("a sound file is %s", got)
	}
	if got := s.file(totals + "&caveats=true&key=none"); len(got) != 1 {
		t.Errorf("a sound file with no rows is %q", got)
	}

	if got := s.file("/v1/usage/config/report?days=90&format=csv&caveats=true"); got[0][5] != "counts_from" || got[1][5] != s.date(29) {
		t.Errorf("a report does not say where its counts begin: %q", got)
	}

	s.reject(0, schema.Subject{Category: "config"}, schema.Subject{IsReading: true, Site: "S1"})
	if got := fmt.Sprintf("%q", s.file(totals)); got != `[["key" "count"] ["a" "2"]]` {
		t.Errorf("without the option, the file is %s", got)
	}
	if got := s.file(totals + "&caveats=true"); len(got) != 2 || got[1][0] != "a" || !strings.HasPrefix(got[1][2], "records_rejected: ") {
		t.Errorf("a flagged file is %q", got)
	}
	for _, route := range []string{
		"usage/config/totals?key=none", "usage/config/daily?by=key&key=none", "usage/config/gauges?", "usage/config/report?prefix=none",
		"series?", "readings?", "readings?step=day&agg=sum", "readings/latest?", "readings/gaps?",
	} {
		rows := s.file("/v1/" + route + "&format=csv&caveats=true")
		last := len(rows[0]) - 1
		if len(rows) != 2 || rows[0][last] != "caveats" || !strings.HasPrefix(strings.Join(rows[1], ""), "records_rejected: ") || rows[1][last] == "" {
			t.Errorf("%s with no rows is %q", route, rows)
		}
	}
}
