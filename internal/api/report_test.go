package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

const reportRoute = "/v1/usage/config/report"

// reportStates returns a report's caveats and then its keys, as in "lagging a=unknown".
func (s *site) reportStates(query string) string {
	s.Helper()
	var reply struct {
		Caveats []caveat.Caveat
		Keys    []struct{ Key, State string }
	}
	w := s.get(reportRoute + query)
	s.want(w, http.StatusOK, "")
	s.must(json.Unmarshal(w.Body.Bytes(), &reply))
	var words []string
	for _, c := range reply.Caveats {
		words = append(words, c.Code)
	}
	for _, k := range reply.Keys {
		words = append(words, k.Key+"="+k.State)
	}
	return strings.Join(words, " ")
}

func TestReportStates(t *testing.T) {
	s := newSite(t)
	s.catalog(
		[]any{"busy", nil, "shop"}, []any{"edge", nil, "shop"}, []any{"held", nil, "shop"}, []any{"ahead", nil, "shop"},
		[]any{"Old", nil, "shop"}, []any{"never", s.date(30) + " 23:59:59", "shop"}, []any{"born", s.date(29), "shop"},
		[]any{"twice", s.date(1), "shop"}, []any{"twice", s.date(99), "shop"}, []any{"", nil, "shop"},
		[]any{"mute", nil, "batch"}, []any{"shared", nil, "shop"}, []any{"shared", nil, "batch"}, []any{"loose", nil, nil},
	)
	s.use("busy", 1, span(0, 95)...)
	s.use("edge", 1, 29)
	s.use("held", 0, 3)
	s.use("ahead", 5, -1)
	s.use("Old", 1, 30)
	s.use("stray", 2, 1)
	s.use("removed", 1, 50)
	for query, want := range map[string]string{
		"": "born=new loose=unused mute=unknown never=unused shared=unknown twice=unused Old=unused " +
			"edge=active held=active stray=unlisted busy=active ahead=active",
		"?state=unused&limit=2&offset=1": "never=unused twice=unused",
		"?group=batch":                   "mute=unknown shared=unknown",
		"?group=":                        "loose=unused stray=unlisted",
		"?q=oL":                          "Old=unused",
		"?prefix=b&sort=-key":            "busy=active born=new",
		"?sort=-count&limit=3":           "busy=active ahead=active stray=unlisted",
		"?days=90&q=ld":                  "Old=active held=active",
	} {
		if got := s.reportStates(query); got != "silent_group "+want {
			t.Errorf("%s:\ngot  %s\nwant silent_group %s", query, got, want)
		}
	}
	s.want(s.get(reportRoute+"?q=never"), http.StatusOK, `"total":11,"active":4,"unused":4,"new":1,"unknown":2,"unlisted":1,"matched":1,`)
	s.want(s.get(reportRoute+"?days=90"), http.StatusOK, `{"from":"`+s.date(89)+`","counts_from":"`+s.date(29))
	w := s.get(reportRoute + "?format=csv&prefix=never")
	s.want(w, http.StatusOK, "key,group,state,count,last_used\nnever,shop,unused,0,\n")
	if got := w.Header().Get("Tallymeter-Caveats"); got != "silent_group" {
		t.Errorf("the CSV's caveats are %q", got)
	}
}

func TestALateEventLeavesTheLastUse(t *testing.T) {
	s := newSite(t)
	s.use("a", 1, 1)
	s.use("a", 1, 3)
	s.want(s.get(reportRoute), http.StatusOK, `"state":"active","count":2,"last_used":"`+s.date(1)+`"`)
}

func TestNoKeyIsUnusedWhenTheEvidenceIsNotWhole(t *testing.T) {
	behind := func(waited time.Duration, fromCall int) func(*site) {
		return func(s *site) {
			calls := 0
			s.status = func(context.Context) (status progress.Status, _ error) {
				calls++
				if calls == fromCall {
					status.Partitions = []progress.Partition{{Lag: 9, Waited: waited}}
				}
				return status, nil
			}
		}
	}
	lose := func(topic string, early int64) func(*site) {
		return func(s *site) {
			s.flush(func(b *change.Batch, _ *change.Source) {
				b.Lose(1, change.Loss{Topic: topic, From: 100, To: 200, Until: s.start(29) - early})
			})
		}
	}
	reject := func(applied int64) func(*site) {
		return func(s *site) {
			s.flush(func(b *change.Batch, from *change.Source) {
				b.Count(from, change.Tally{Usage: true, Day: s.today}, applied)
				b.Count(from, change.Tally{Usage: true, Day: s.today - 29, Reason: schema.ReasonEmpty}, 1)
				b.Count(from, change.Tally{Usage: true, Day: s.today - 30, Reason: schema.ReasonEmpty}, 50)
				for ago, records := range map[int]int64{29: 1, 30: 50} {
					b.AddOmission(from, "uses", schema.ReasonEmpty, schema.Subject{Unnamed: true, From: s.start(ago), Until: s.start(ago-1) - 1}, records)
				}
			})
		}
	}
	kafkaDown := func(s *site) {
		s.status = func(context.Context) (progress.Status, error) { return progress.Status{}, errors.New("down") }
	}
	misspelt := func(s *site) {
		s.UsageTopics = []string{"uses", "usse"}
		s.status = func(context.Context) (progress.Status, error) { return progress.Status{Missing: []string{"usse"}}, nil }
	}
	month := span(0, 29)
	everyNth := func(n int) []int { return slices.DeleteFunc(span(0, 30), func(ago int) bool { return ago%n != 0 }) }
	for name, c := range map[string]struct {
		days   []int
		spoil  func(*site)
		caveat string
	}{
		"whole":                 {days: month},
		"five minutes behind":   {month, behind(5*time.Minute, 1), ""},
		"an hour behind":        {month, behind(time.Hour, 1), "lagging"},
		"rolled back meanwhile": {month, behind(time.Hour, 2), "lagging"},
		"Kafka is down":         {month, kafkaDown, "lagging"},
		"a topic is misspelt":   {month, misspelt, "lagging"},
		"a loss":                {month, lose("uses", 0), "records_lost"},
		"an earlier loss":       {month, lose("uses", 1), ""},
		"a loss of readings":    {month, lose("meters", 0), ""},
		"1% rejected":           {month, reject(99), "records_rejected"},
		"more rejected":         {month, reject(98), "records_rejected"},
		"installed last week":   {days: span(0, 7), caveat: "short_history"},
		"a day short":           {days: span(0, 28), caveat: "short_history"},
		"half of the days":      {days: everyNth(2)},
		"under half":            {days: everyNth(3), caveat: "short_history"},
		"a pause of three days": {days: append(span(0, 9), span(13, 29)...)},
		"a pause of four days":  {days: append(span(0, 9), span(14, 29)...), caveat: "short_history"},
		"a long weekend":        {days: span(3, 29)},
		"silent":                {days: span(4, 29), caveat: "recent_silence"},
		"one of two unlisted":   {month, func(s *site) { s.use("x", 1, 0) }, ""},
		"most unlisted":         {month, func(s *site) { s.use("x", 1, 0); s.use("y", 1, 0) }, "many_unlisted"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.catalog([]any{"live", nil, nil}, []any{"dead", nil, nil})
			s.use("live", 1, c.days...)
			if c.spoil != nil {
				c.spoil(s)
			}
			want := "dead=unused"
			if c.caveat != "" {
				want = c.caveat + " dead=unknown"
			}
			if name == "1% rejected" { // too few records that name no key to change a verdict
				want = c.caveat + " dead=unused"
			}
			if got := s.reportStates("?prefix=dead"); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			if v := s.verdict("dead", ""); v.State == "unknown" && !wayOut.MatchString(v.Reason) {
				t.Errorf("the reason gives no way out: %s", v.Reason)
			}
		})
	}
}

func TestAUseAppliedWhileProgressIsAskedIsSeen(t *testing.T) {
	s := newSite(t)
	s.use("live", 1, span(0, 29)...)
	s.use("late", 1, 40)
	if got := s.reportStates(""); got != "late=unused live=active" {
		t.Fatalf("without a catalog: %s", got)
	}
	s.status = func(context.Context) (progress.Status, error) {
		s.use("late", 1, 2)
		return progress.Status{}, nil
	}
	if got := s.reportStates(""); got != "late=active live=active" {
		t.Errorf("got %s", got)
	}
}

func TestAFailedRefreshKeepsTheCatalogAndSaysSo(t *testing.T) {
	s := newSite(t)
	db := s.catalog([]any{"live", nil, nil}, []any{"dead", nil, nil})
	s.use("live", 1, span(0, 29)...)
	for _, step := range [][2]string{
		{"SELECT 1", "dead=unused live=active"},
		{"ALTER TABLE item RENAME TO gone", "stale_catalog dead=unknown live=active"},
		{"ALTER TABLE gone RENAME TO item", "dead=unused live=active"},
	} {
		_, err := db.DB.Exec(step[0])
		s.must(err)
		testenv.Eventually(t, func() error {
			if got := s.reportStates(""); got != step[1] {
				return fmt.Errorf("after %s: %s", step[0], got)
			}
			return nil
		})
	}
}

func TestACatalogThatNeverLoadedIsAnError(t *testing.T) {
	s := newSite(t)
	s.catalog([]any{"a", "last spring", nil})
	s.want(s.get(reportRoute), http.StatusServiceUnavailable, "has never loaded: the second column is the creation time")
}
