package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/schema"
)

// wayOut matches a reason that says when to ask again, or what would end the doubt.
var wayOut = regexp.MustCompile(`(?i)ask again|--acknowledge|usage\.rules\.config\.`)

// useAs is use for a sender that is written as "service@env", "service" or "".
func (s *site) useAs(sender, key string, count uint64, ago ...int) {
	s.Helper()
	service, env, _ := strings.Cut(sender, "@")
	s.flush(func(b *change.Batch, from *change.Source) {
		for _, day := range ago {
			b.AddUsage(from, &schema.Usage{
				Category: []byte("config"), Time: s.start(day) + 1000, Service: []byte(service), Env: []byte(env),
				Uses: []schema.Use{{Key: []byte(key), Count: count}},
			})
		}
	})
}

// newRuledSite returns a site whose rules can be changed at any time. Each entry of its catalog is
// written as "key" or "key group".
func newRuledSite(t *testing.T, entries ...string) *site {
	s := newSite(t)
	s.UsageRules = map[string]report.Rules{}
	var rows [][]any
	for _, entry := range entries {
		key, group, _ := strings.Cut(entry, " ")
		rows = append(rows, []any{key, nil, group})
	}
	s.catalog(rows...)
	return s
}

type verdict struct{ Key, State, Reason, Note string }

// verdict asks the route key, and checks that the report says the same.
func (s *site) verdict(key, query string) (v verdict) {
	s.Helper()
	s.must(json.Unmarshal(s.get("/v1/usage/config/key?key="+url.QueryEscape(key)+"&"+query).Body.Bytes(), &v))
	var reply struct{ Keys []verdict }
	s.must(json.Unmarshal(s.get(reportRoute+"?sort=key&limit=1&prefix="+url.QueryEscape(key)+"&"+query).Body.Bytes(), &reply))
	row := v
	if v.State != "unknown" && v.State != "kept" {
		row.Reason = ""
	}
	if !slices.Equal(reply.Keys, []verdict{row}) || v.Reason == "" {
		s.Errorf("the route key says %+v, and the report %+v", v, reply.Keys)
	}
	return v
}

// wantVerdict checks a key's state, and that its reason has some texts.
func (s *site) wantVerdict(key, query, state string, texts ...string) {
	s.Helper()
	v := s.verdict(key, query)
	if v.State != state || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(v.Reason, text) }) {
		s.Errorf("%s with %q is %s: %s\nwant %s with %q", key, query, v.State, v.Reason, state, texts)
	}
}

func (s *site) wantStates(query, want string) {
	s.Helper()
	if got := s.reportStates("?sort=key&" + query); got != want {
		s.Errorf("%s:\ngot  %s\nwant %s", query, got, want)
	}
}

func TestAGroupThatBeganLateLeavesOnlyItsOwnKeysUnknown(t *testing.T) {
	for _, c := range []struct {
		name, old, late string
		count           uint64
		began           int
	}{
		{"today, without services", "", "", 1, 0},
		{"today, with services named as the groups", "shop", "late", 1, 0},
		{"today, with one service for both groups", "app", "app", 1, 0},
		{"before the counts that are kept, held by services with other names", "shop-app", "late-app", 0, 40},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newRuledSite(t, "busy shop", "dead shop", "hot late", "monthly.job late")
			s.useAs(c.old, "busy", c.count, span(0, 65)...)
			s.useAs(c.late, "hot", c.count, span(0, c.began)...)
			s.wantStates("days=60", "silent_group busy=active dead=unused hot=active monthly.job=unknown")
			s.wantVerdict("monthly.job", "days=60", "unknown", "group late", "since "+s.date(c.began), "Ask again on "+s.date(c.began-59))
			s.wantVerdict("monthly.job", fmt.Sprint("days=", c.began+1), "unused")
			// Only without services does the sound group rest on the category's word.
			if note := s.verdict("dead", "days=60").Note; (note != "") != (c.old == "") {
				t.Errorf("the note is %q", note)
			}
		})
	}
}

func TestAGroupMustBeginByTheFirstDayThatHasCounts(t *testing.T) {
	s := newRuledSite(t, "busy shop", "dead shop", "hot late", "monthly.job late", "weekdays office", "old office")
	s.use("busy", 1, span(0, 35)...)
	s.use("hot", 1, span(0, 28)...)
	s.use("weekdays", 1, append(span(0, 27), span(30, 35)...)...)
	s.use("old", 1, 35)
	s.wantStates("state=unused&state=unknown", "silent_group dead=unused monthly.job=unknown old=unused")
	if certain, presumed := s.verdict("dead", "").Note, s.verdict("old", "").Note; certain != "" || !strings.Contains(presumed, "group office") {
		t.Errorf("the notes are %q and %q", certain, presumed)
	}
}

func TestAGroupThatStoppedOrPausedIsUnknown(t *testing.T) {
	s := newRuledSite(t, "busy shop", "dead shop", "a.used once", "a.other once", "b.used paused", "b.other paused", "c.used weekend", "c.other weekend")
	s.use("busy", 1, span(0, 35)...)
	s.use("a.used", 1, 29)
	s.use("b.used", 1, append(span(0, 9), span(14, 35)...)...)
	s.use("c.used", 1, append(span(3, 9), span(13, 35)...)...)
	s.wantStates("state=unused&state=unknown", "silent_group a.other=unknown b.other=unknown c.other=unused dead=unused")
	s.wantVerdict("a.other", "", "unknown", "group once last reported on "+s.date(29), "add once to usage.rules.config.retired")
	s.wantVerdict("b.other", "", "unknown", "since "+s.date(9), "Ask again on "+s.date(-20)+", or now with days=10.")
}

func TestASharedKeyDoesNotVouchForAGroup(t *testing.T) {
	s := newRuledSite(t, "db.url shop", "db.url warehouse", "busy shop", "dead shop", "shelf.size warehouse")
	s.use("busy", 1, span(0, 29)...)
	s.use("db.url", 1, span(0, 29)...)
	s.wantStates("", "silent_group busy=active db.url=active dead=unused shelf.size=unknown")
	s.wantVerdict("shelf.size", "", "unknown", "warehouse has never reported")
	s.UsageRules["config"] = report.Rules{Retired: []string{"ware*"}}
	s.wantStates("", "busy=active db.url=active dead=unused shelf.size=unused")
}

func TestAnOldTestRecordDoesNotCoverTheWindow(t *testing.T) {
	s := newRuledSite(t, "live shop", "dead shop", "loose")
	s.use("live", 1, 46, 3, 2, 1, 0)
	s.wantStates("days=7", "short_history dead=unknown live=active loose=unknown")
	s.wantVerdict("dead", "days=7", "unknown", "only since "+s.date(3), "Ask again on "+s.date(-3))
	s.wantStates("days=4", "dead=unused live=active loose=unused")
}

func TestASilentReaderMakesItsKeysUnknownUntilItIsRetired(t *testing.T) {
	s := newRuledSite(t, "busy", "dead", "invoice.tax", "vat")
	s.useAs("shop@prod", "busy", 1, span(0, 50)...)
	s.useAs("shop@prod", "dead", 1, 50)
	s.useAs("billing@prod", "busy", 1, span(20, 50)...)
	s.useAs("billing@prod", "invoice.tax", 1, 50)
	s.useAs("shop@test", "vat", 1, 50)
	s.wantStates("", "silent_service busy=active dead=unused invoice.tax=unknown vat=unknown")
	s.wantVerdict("invoice.tax", "", "unknown", "billing in prod", "last reported on "+s.date(20), "add billing to")
	s.wantVerdict("vat", "", "unknown", "add shop@test to")
	s.wantVerdict("vat", "env=prod", "unused")
	s.want(s.get("/v1/usage/config/key?key=dead"), http.StatusOK, `"caveats":[]`)
	s.want(s.get("/v1/usage/config/key?key=vat"), http.StatusOK, `"caveats":[{"code":"silent_service"`)
	s.want(s.get("/v1/usage/config/key?key=busy"), http.StatusOK, `"readers":[{"service":"shop","env":"prod","last_used":"`+s.date(0)+
		`T00:00:01+08:00"},{"service":"billing","env":"prod","last_used":"`+s.date(20))
	billing := `{"service":"billing","env":"prod","state":"%s","first_seen":"` + s.date(50) + `","last_seen":"` + s.date(20) +
		`","silent_days":19,"silences":[{"from":"` + s.date(19) + `","to":"` + s.date(1) + `"}]},{"service":"shop","env":"prod","state":"reporting"`
	s.want(s.get("/v1/usage/config/services"), http.StatusOK, fmt.Sprintf(billing, "silent"))

	s.UsageRules["config"] = report.Rules{Retired: []string{"billing", "shop@test"}}
	s.wantStates("", "busy=active dead=unused invoice.tax=unused vat=unused")
	s.want(s.get("/v1/usage/config/services"), http.StatusOK, fmt.Sprintf(billing, "retired"))
	s.want(s.get("/v1/usage/config/services?format=csv&env=test"), http.StatusOK,
		fmt.Sprintf("silences\nshop,test,retired,%s,%[1]s,29,%s to %s\n", s.date(50), s.date(29), s.date(1)))
}

func TestServicesThatWereStoredCastNoDoubtOnceReadersAreOff(t *testing.T) {
	s := newRuledSite(t, "busy", "dead")
	s.IgnoreReaders = true
	s.useAs("shop@prod", "dead", 1, 40)
	s.use("busy", 1, span(0, 29)...)
	s.wantStates("", "busy=active dead=unused")
}

func TestBeginningToNameAServiceOrAnEnvIsNoSilence(t *testing.T) {
	s := newRuledSite(t, "busy shop", "first shop", "second shop")
	s.useAs("", "busy", 1, span(21, 35)...)
	s.useAs("", "first", 1, 35)
	s.useAs("shop", "busy", 1, span(11, 20)...)
	s.useAs("shop", "second", 1, 20)
	s.useAs("shop@prod", "busy", 1, span(0, 10)...)
	s.wantStates("", "busy=active first=unused second=active")
	s.wantStates("days=15", "busy=active first=unused second=unused")
}

func TestAnEnvThatRanBesideRecordsWithoutOneDoesNotVouchForThem(t *testing.T) {
	s := newRuledSite(t, "busy", "dead", "tax")
	s.useAs("billing", "busy", 1, span(20, 40)...)
	s.useAs("billing", "tax", 1, 40)
	s.useAs("billing@staging", "busy", 1, span(0, 40)...)
	s.wantStates("", "silent_service busy=active dead=unused tax=unknown")
	s.wantVerdict("tax", "", "unknown", "billing with no env", "last reported on "+s.date(20), "add billing@ to")
	s.want(s.get("/v1/usage/config/services"), http.StatusOK, `"env":"","state":"silent"`)
	s.UsageRules["config"] = report.Rules{Retired: []string{"billing@"}}
	s.wantStates("", "busy=active dead=unused tax=unused")
}

func TestAGroupThatBeganLateIsUnknownInOneEnvironmentToo(t *testing.T) {
	for _, service := range []string{"app", ""} {
		s := newRuledSite(t, "busy shop", "dead shop", "hot late", "monthly.job late")
		s.useAs(service+"@prod", "busy", 1, span(0, 35)...)
		s.useAs(service+"@prod", "hot", 1, 0)
		s.useAs(service+"@staging", "busy", 1, 0)
		s.wantStates("env=prod", "silent_group busy=active dead=unused hot=active monthly.job=unknown")
	}
}

func TestAGroupCanBeRetiredInOneEnvironment(t *testing.T) {
	s := newRuledSite(t, "busy shop", "lab.on lab", "lab.off lab")
	s.useAs("shop@prod", "busy", 1, span(0, 29)...)
	s.useAs("robot@staging", "lab.on", 1, 10)
	s.wantVerdict("lab.off", "env=prod", "unknown", "lab in prod has never reported", "add lab@prod to")
	s.UsageRules["config"] = report.Rules{Retired: []string{"lab@prod"}}
	s.wantVerdict("lab.off", "env=prod", "unused")
	s.wantVerdict("lab.off", "", "unknown", "add lab to")
}

func TestAnUnusedKeyNamesTheEnvironmentsOfItsGroupThatBeganLate(t *testing.T) {
	s := newRuledSite(t, "busy billing", "monthly.job billing")
	s.useAs("billing@staging", "busy", 1, span(0, 29)...)
	s.useAs("billing@prod", "busy", 1, 1, 0)
	if v := s.verdict("monthly.job", ""); v.State != "unused" || !strings.Contains(v.Note, "billing has not read this key in prod") {
		t.Errorf("the verdict is %+v", v)
	}
	if note := s.verdict("monthly.job", "days=2").Note; note != "" {
		t.Errorf("a window that both environments cover has the note %q", note)
	}
}

func TestAStrictReportRefusesAnEnvThatNoRecordHasHad(t *testing.T) {
	s := newRuledSite(t, "busy", "live")
	s.useAs("legacy", "busy", 1, span(0, 29)...)
	s.useAs("shop@prod", "live", 1, span(0, 29)...)
	s.want(s.get(reportRoute+"?strict=true&state=unused&format=csv&env=Prod"), http.StatusConflict, `"error":{"code":"unknown_env"`)
	s.want(s.get(reportRoute+"?strict=true&env=prod"), http.StatusOK, `"active":2`)
}

func TestDaysWithOnlyIgnoredKeysDoNotCoverTheWindow(t *testing.T) {
	s := newRuledSite(t, "busy", "dead", "held")
	s.UsageRules["config"] = report.Rules{Ignore: []string{"health"}}
	s.useAs("shop", "health", 1, span(0, 35)...)
	s.useAs("shop", "busy", 1, 1, 0)
	s.wantVerdict("dead", "", "unknown", "only since "+s.date(1))
	s.useAs("shop", "held", 0, span(2, 35)...)
	s.wantVerdict("dead", "", "unused")
}

func TestACategoryWhoseServicesAreAllRetiredMayBeSilent(t *testing.T) {
	s := newRuledSite(t, "dead shop")
	s.useAs("shop", "dead", 1, 40)
	s.wantVerdict("dead", "", "unknown", "service shop")
	s.UsageRules["config"] = report.Rules{Retired: []string{"shop"}}
	s.wantStates("", "dead=unused")
}

func TestOnlyTheChosenEnvironmentsCount(t *testing.T) {
	s := newRuledSite(t, "busy shop", "trial shop", "both shop", "lab.on lab", "lab.off lab")
	s.useAs("shop@prod", "busy", 1, span(0, 29)...)
	s.useAs("shop@staging", "busy", 10, span(0, 29)...)
	s.useAs("shop@staging", "trial", 1, 0)
	s.useAs("", "both", 1, 9)
	s.useAs("shop@staging", "both", 1, 0)
	s.useAs("robot@staging", "lab.on", 1, span(0, 29)...)
	s.wantStates("", "both=active busy=active lab.off=unused lab.on=active trial=active")
	s.wantStates("env=prod", "silent_group both=active busy=active lab.off=unknown lab.on=unknown trial=unused")
	s.wantStates("env=prod&env=staging", "both=active busy=active lab.off=unused lab.on=active trial=active")
	s.want(s.get(reportRoute+"?env=prod&prefix=busy"), http.StatusOK, `"count":30,`)
	s.want(s.get(reportRoute+"?env=prod&prefix=trial"), http.StatusOK, `"count":0,"last_used":null`)
	s.want(s.get(reportRoute), http.StatusOK, `"envs":["prod","staging"]`)
	s.wantStates("env=prd&state=unused", "short_history recent_silence unknown_env silent_group")
	s.want(s.get(reportRoute+"?env="), http.StatusBadRequest, "env: is empty")
}

func TestStagingDoesNotVouchForAnEnvironmentThatBeganLate(t *testing.T) {
	s := newRuledSite(t, "busy", "trial")
	s.useAs("shop@staging", "trial", 1, span(0, 29)...)
	s.useAs("shop@prod", "busy", 1, span(0, 5)...)
	s.useAs("", "busy", 1, 0)
	s.wantVerdict("trial", "env=prod", "unknown", "Counting in prod", s.date(5))
	s.useAs("", "busy", 1, span(6, 29)...)
	s.wantVerdict("trial", "env=prod", "unused")
}

func TestUsesInAnotherSpellingMakeAKeyUnknown(t *testing.T) {
	s := newRuledSite(t, "busy", "pool.maxSize", "pool.minSize", "retryCount", "retry-count")
	s.use("busy", 1, span(0, 29)...)
	s.use("pool.max-size", 1, 2)
	s.use("POOL_MIN_SIZE", 1, 30)
	s.use("retry-count", 1, 0)
	s.wantStates("", "other_spelling busy=active pool.max-size=unlisted pool.maxSize=unknown pool.minSize=unused retry-count=active retryCount=unused")
	s.wantVerdict("pool.maxSize", "", "unknown", `"pool.max-size"`)
}

func TestIgnoredKeysBearOnNoVerdict(t *testing.T) {
	s := newRuledSite(t, "busy", "dead", "tmp.listed", "job")
	s.useAs("shop", "busy", 1, span(0, 35)...)
	s.useAs("cron", "job", 1, 35)
	s.useAs("cron", "busy", 1, span(10, 35)...)
	for ago := range 10 {
		s.useAs("cron", fmt.Sprint("tmp.", ago), 1, ago)
	}
	s.rejectUses(0, `{"key":"tmp.x","count":"many"}`)
	s.wantVerdict("dead", "", "unknown", `"tmp.0"`, "usage.rules.config.ignore")
	s.UsageRules["config"] = report.Rules{Ignore: []string{"tmp.*"}}
	// Since the bad deploy, cron has said nothing about the real keys.
	const want = "silent_service busy=active dead=unused job=unknown"
	s.wantStates("", want)
	s.want(s.get("/v1/usage/config/key?key=tmp.1"), http.StatusOK, `"state":"unknown","reason":"The key is not judged`)
	_, err := s.Store.PurgeKeys(t.Context(), "config", s.UsageRules["config"].Ignores)
	s.must(err)
	s.wantStates("", want)
}

// rejectUses stores what the consumer stores of records that it refuses.
func (s *site) rejectUses(ago int, records ...string) {
	s.Helper()
	decoder, err := schema.NewDecoder(s.Rules)
	s.must(err)
	at := s.start(ago)
	s.flush(func(b *change.Batch, from *change.Source) {
		for _, record := range records {
			if _, err := decoder.Usage([]byte(record), at, at); err == nil {
				s.Fatalf("%s is a sound record", record)
			}
			b.Count(from, change.Tally{Usage: true, Day: s.Store.Layout.Calendar.DayOf(at), Reason: schema.ReasonBadValue}, 1)
			for _, subject := range decoder.UsageSubjects([]byte(record), at, at) {
				b.AddOmission(from, "uses", schema.ReasonBadValue, subject, 1)
			}
		}
	})
}

func TestRejectedRecordsTouchOnlyTheirCategoryAndKey(t *testing.T) {
	s := newRuledSite(t, "busy", "dead", "named")
	s.use("busy", 1, span(0, 29)...)
	s.flush(func(b *change.Batch, from *change.Source) {
		b.Count(from, change.Tally{Usage: true, Day: s.today}, 431)
	})
	s.rejectUses(0, slices.Repeat([]string{`{"category":"API"}`, `{"category":"API","key":"dead","count":-1}`}, 5)...)
	s.wantStates("", "busy=active dead=unused named=unused")
	s.want(s.get("/v1/usage/API/report"), http.StatusOK, "records_rejected")
	s.rejectUses(4, `{"key":"named","count":-1}`)
	s.wantStates("", "records_rejected busy=active dead=unused named=unknown")
	s.wantVerdict("named", "", "unknown", "--acknowledge", "Ask again on "+s.date(-26))
	s.wantVerdict("named", "days=4", "unused")
}

func TestKeptKeysAndStrictReports(t *testing.T) {
	s := newRuledSite(t, "busy shop", "dead shop", "dr.host shop", "dr.port mute", "m.size mute")
	s.use("busy", 1, span(0, 29)...)
	s.UsageRules["config"] = report.Rules{Keep: map[string]string{"dr.*": "=for a failover", "dr.po*": "the port", "busy": "never shown"}}
	s.wantStates("", "silent_group busy=active dead=unused dr.host=kept dr.port=kept m.size=unknown")
	s.wantVerdict("dr.port", "", "kept", "the port")
	s.want(s.get(reportRoute+"?group=mute&state=kept"), http.StatusOK, `"total":5,"active":1,"unused":1,"new":0,"unknown":1,"unlisted":0,"matched":1,"kept":2,`+
		`"matched_by_state":{"active":0,"kept":1,"new":0,"unknown":1,"unlisted":0,"unused":0},"groups":["mute","shop"]`)
	s.want(s.get(reportRoute+"?format=csv&prefix=dr.h"), http.StatusOK, "key,group,state,count,last_used\ndr.host,shop,kept,0,\n")
	s.want(s.get(reportRoute+"?format=csv&prefix=dr.h&caveats=true"), http.StatusOK,
		"counts_from,reason,note,caveats\ndr.host,shop,kept,0,,"+s.date(29)+",'=for a failover,,")

	for _, query := range []string{"", "&state=unused&format=csv", "&group=mute&limit=1"} {
		s.want(s.get(reportRoute+"?strict=true"+query), http.StatusConflict, `{"caveats":[{"code":"silent_group"`)
	}
	s.want(s.get(reportRoute+"?strict=true&group=shop&state=unused"), http.StatusOK, `"key":"dead"`)
	s.want(s.get(reportRoute+"?strict=true&prefix=dr."), http.StatusOK, `"matched":2`)
}

func TestAKeyWithoutARowIsExplained(t *testing.T) {
	s := newRuledSite(t, "listed")
	s.want(s.get("/v1/usage"), http.StatusOK, `"categories":["config"]`)
	s.use("removed", 1, 40)
	s.want(s.get("/v1/usage"), http.StatusOK, `"categories":["config"]`)
	s.want(s.get("/v1/usage/config/key?key=removed"), http.StatusOK, `"state":"unlisted"`)
	s.want(s.get("/v1/usage/config/key?key=typo"), http.StatusOK, `"state":"unknown","reason":"No use of the key has ever been recorded`)
	s.want(s.get("/v1/usage/config/key"), http.StatusBadRequest, "key: is required")
}

func TestTooManyServicesAreFlaggedUntilTheyArePurged(t *testing.T) {
	// With four shards, these keys lie both beside the wrong names and elsewhere.
	old := []string{"old1", "old2", "old3", "old4"}
	s := newRuledSite(t, append(old, "busy", "dead")...)
	s.useAs("shop@prod", "busy", 1, span(0, 29)...)
	s.flush(func(b *change.Batch, from *change.Source) {
		for i := range usage.MaxEnvs {
			b.AddUsage(from, &schema.Usage{
				Category: []byte("config"), Time: s.start(40), Service: []byte("pod"), Env: fmt.Append(nil, "pod-", i), Uses: []schema.Use{{Key: []byte("busy"), Count: 1}},
			})
		}
	})
	for _, key := range old {
		s.useAs("pod@one-more", key, 1, 40)
		s.wantVerdict(key, "", "unknown", "too many", "--purge-ignored")
	}
	s.wantStates("state=unused", "too_many_services dead=unused")
	s.want(s.get("/v1/usage/config/services?limit=1"), http.StatusOK, "too_many_services")
	_, err := s.Store.PurgeServices(t.Context(), "config", report.Rules{Retired: []string{"pod"}}.Retires)
	s.must(err)
	s.wantStates("state=unknown", "")
}

// The keys and groups are those that the documented query for Nacos gives.
func TestTheOnlyFileOfAServiceThatNeverReportsIsUnknown(t *testing.T) {
	const place = "public:DEFAULT_GROUP:"
	s := newRuledSite(t, place+"shop.yaml public:shop", place+"shop-old.yaml public:shop", place+"cart.yaml public:cart", place+"mute.yaml public:mute")
	s.useAs("shop", place+"shop.yaml", 0, span(0, 29)...)
	s.useAs("", place+"cart.yaml", 0, span(0, 29)...)
	s.wantVerdict(place+"mute.yaml", "", "unknown", "public:mute has never reported")
	s.wantVerdict(place+"shop-old.yaml", "", "unused")
}
