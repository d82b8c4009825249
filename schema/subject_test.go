package schema

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func showSubjects(subjects []Subject) string {
	date := func(ms int64) string {
		if ms == 0 {
			return ""
		}
		return time.UnixMilli(ms).UTC().Format(time.DateOnly)
	}
	var shown []string
	for _, s := range subjects {
		text := s.Category + "/" + s.Key
		if s.IsReading {
			text = s.Site + "/" + s.Meter + "/" + s.Address
		}
		text += " " + date(s.From) + ".." + date(s.Until)
		if s.Unnamed {
			text += " unnamed"
		}
		if s.Expired {
			text += " expired"
		}
		shown = append(shown, text)
	}
	return strings.Join(shown, "; ")
}

func TestARejectedUseNamesTheKeysAndDaysThatLackIt(t *testing.T) {
	d := decoder(t, Rules{})
	var manyKeys []string
	for i := range maxSubjects + 1 {
		manyKeys = append(manyKeys, fmt.Sprintf(`"k%d":-1`, i))
	}
	for record, want := range map[string]string{
		`{"key":"a","count":"1,200"}`:                                       "config/a 2026-03-08..2026-03-08",
		`{"category":"API","key":"a","count":-1,"time":"2026-03-01"}`:       "API/a 2026-03-01..2026-03-01",
		`{"key":"a","time":"last Tuesday"}`:                                 "config/a ..2026-03-08",
		`{"key":"a","time":"2099-01-01"}`:                                   "config/a ..2026-03-08",
		`{"counts":{"a":1,"b":"x"},"gauges":{"c":1}}`:                       "config/a 2026-03-08..2026-03-08; config/b 2026-03-08..2026-03-08; config/c 2026-03-08..2026-03-08",
		`[{"key":"a"},{"key":"b"}]`:                                         "config/a 2026-03-08..2026-03-08; config/b 2026-03-08..2026-03-08",
		`"{\"key\":\"a\"}"`:                                                 "config/a 2026-03-08..2026-03-08",
		`{"key":"a","cou`:                                                   "/a ..2026-03-08",
		`{"key":"a.long.na`:                                                 "/ 2026-03-07..2026-03-08 unnamed",
		`{"category":"API","counts":{"a":1,"b`:                              "API/ ..2026-03-08",
		`{"category":"API","counts":{` + strings.Join(manyKeys, ",") + `}}`: "API/ 2026-03-08..2026-03-08",
		`hello`: "/ 2026-03-07..2026-03-08 unnamed",
		string(marshal(t, &UsageEvent{Key: "a", Category: "no spaces, please!"})): "/a 2026-03-08..2026-03-08",
	} {
		if _, err := d.Usage([]byte(record), now, now); err == nil {
			t.Errorf("%.80q is not rejected", record)
		}
		if got := showSubjects(d.UsageSubjects([]byte(record), now, now)); got != want {
			t.Errorf("%.80q:\n got %s\nwant %s", record, got, want)
		}
	}
}

func TestARejectedReadingNamesTheSeriesAndDaysThatLackIt(t *testing.T) {
	d := decoder(t, Rules{ReadingRetentionDays: 30, ReadingFields: map[string][]string{"site": {"tags.id"}}})
	for record, want := range map[string]string{
		`{"site":"S1","meter":"gas","time":"2026-03-01","value":"0,17"}`: "S1/gas/ 2026-03-01..2026-03-01",
		`{"tags":{"id":7},"time":"2026-03-01","value":"n/a"}`:            "7// 2026-03-01..2026-03-01",
		`{"site":"S1","time":"2026-03-11","value":1}`:                    "S1// ..2026-03-11",
		`{"site":"S1","value":1}`:                                        "S1// ..2026-03-08",
		`{"site":"S1","time":"2020-03-01","value":1}`:                    "// ..2026-02-05 expired",
		`{"time":"2026-03-01","value":"x"}`:                              "// 2026-03-01..2026-03-01 unnamed",
	} {
		if _, err := d.Reading([]byte(record), now, now); err == nil {
			t.Errorf("%q is not rejected", record)
		}
		if got := showSubjects(d.ReadingSubjects([]byte(record), now, now)); got != want {
			t.Errorf("%q:\n got %s\nwant %s", record, got, want)
		}
	}
}

// FuzzSubjects holds that the subjects of a sound record cover it. A record that is
// rejected for another of its fields then flags the right answers.
func FuzzSubjects(f *testing.F) {
	f.Add([]byte(`{"key":"a\u00e9","count":2,"time":1772935200,"counts":{"b":1},"gauges":{"g":1.5},"category":"API"}`))
	f.Add([]byte(`{"site":"s","meter":7,"time":"2026-03-08","value":1.5}`))
	f.Add(marshal(f, commonEvent))
	f.Add(marshal(f, commonReading))
	d := decoder(f, Rules{})
	mayBe := func(name string, actual []byte) bool { return name == "" || name == string(actual) }
	f.Fuzz(func(t *testing.T, record []byte) {
		wantCovered := func(subjects []Subject, at int64, named func(Subject) bool) {
			for _, s := range subjects {
				if named(s) && s.From <= at && at <= s.Until {
					return
				}
			}
			t.Errorf("%q is not covered by %s", record, showSubjects(subjects))
		}
		usageSubjects, readingSubjects := d.UsageSubjects(record, now, now), d.ReadingSubjects(record, now, now)
		if len(usageSubjects) == 0 || len(readingSubjects) == 0 {
			t.Fatalf("%q has no subject", record)
		}
		if u, err := d.Usage(record, now, now); err == nil {
			for _, use := range u.Uses {
				wantCovered(usageSubjects, u.Time, func(s Subject) bool { return mayBe(s.Category, u.Category) && mayBe(s.Key, use.Key) })
			}
		}
		if r, err := d.Reading(record, now, now); err == nil {
			wantCovered(readingSubjects, r.Time, func(s Subject) bool {
				return mayBe(s.Site, r.Site) && mayBe(s.Meter, r.Meter) && mayBe(s.Address, r.Address)
			})
		}
	})
}
