package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

const (
	now = 1772935200_000 // 2026-03-08T02:00:00Z
	day = 86400_000
)

func decoder(t testing.TB, rules Rules) *Decoder {
	t.Helper()
	rules.Earliest, rules.MaxFuture = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC), 24*time.Hour
	d, err := NewDecoder(rules)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func utc(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }

func wantRejection(t testing.TB, input string, err error, reason Reason, mention string) {
	t.Helper()
	r, ok := errors.AsType[*Rejection](err)
	if !ok || r.Reason != reason || !strings.Contains(r.Message, mention) {
		t.Errorf("%.90q: got %v, want %s mentioning %q", input, err, reason, mention)
	} else if !utf8.ValidString(r.Message) || len(r.Message) > 1200 {
		t.Errorf("%.90q: the message is unfit to store: %q", input, r.Message)
	}
}

func showUsage(u *Usage, err error) string {
	if err != nil {
		return err.Error()
	}
	s := fmt.Sprintf("%s %s", u.Category, utc(u.Time))
	for _, use := range u.Uses {
		s += fmt.Sprintf(" %s+%d", use.Key, use.Count)
	}
	for _, gauge := range u.Gauges {
		s += fmt.Sprintf(" %s=%.2f", gauge.Key, gauge.Value)
	}
	if len(u.Service)+len(u.Env)+len(u.ID) > 0 {
		s += fmt.Sprintf(" by %s/%s#%s", u.Service, u.Env, u.ID)
	}
	return s
}

func showReading(r *Reading, err error) string {
	if err != nil {
		return err.Error()
	}
	s := fmt.Sprintf("%s/%s/%s %s", r.Site, r.Meter, r.Address, utc(r.Time))
	if r.HasValue {
		s += " " + r.Value.String()
	}
	if r.Erase {
		s += " erase"
	}
	for _, field := range r.Values {
		s += fmt.Sprintf(" %s=%v", field.Name, field.Value)
	}
	for _, attribute := range r.Attributes {
		s += fmt.Sprintf(" %s:%s", attribute.Name, attribute.Value)
	}
	return s
}

// wantUsage also checks that the record means the same once re-published as protobuf.
func wantUsage(t *testing.T, d *Decoder, record, want string) {
	t.Helper()
	u, err := d.Usage([]byte(record), now, now)
	if got := showUsage(u, err); got != want {
		t.Errorf("%q:\n got %s\nwant %s", record, got, want)
	} else if got := showUsage(d.Usage(marshal(t, u.Event()), 0, now)); got != want {
		t.Errorf("%q as protobuf:\n got %s\nwant %s", record, got, want)
	}
}

func wantReading(t *testing.T, d *Decoder, record, want string) {
	t.Helper()
	r, err := d.Reading([]byte(record), now, now)
	if got := showReading(r, err); got != want {
		t.Errorf("%q:\n got %s\nwant %s", record, got, want)
	} else if got := showReading(d.Reading(marshal(t, r.Message()), 0, now)); got != want {
		t.Errorf("%q as protobuf:\n got %s\nwant %s", record, got, want)
	}
}

func TestJSONAsPeopleWriteIt(t *testing.T) {
	d := decoder(t, Rules{})
	for record, want := range map[string]string{
		`{"key":"a"}`:                               "a+1",
		"\uFEFF \r\n{ \"KEY\" : \"a\" }\r\n":        "a+1",
		"\n{\"key\":\"a\"}":                         "a+1",
		"\x00\x00\x00\x00\x07{\"key\":\"a\"}":       "a+1",
		`{"key":"a","Key":null,"count":null}`:       "a+1",
		`{"key":"a","count":0}`:                     "a+0",
		`{"key":"a","count":"7"}`:                   "a+7",
		`{"key":"a","count":1.0}`:                   "a+1",
		`{"key":"a","count":1e12}`:                  "a+1000000000000",
		`{"key":12345678901234567890123}`:           "12345678901234567890123+1",
		`{"k\u0065y":" \ud83d\ude00\\ud800\/"}`:     ` 😀\ud800/+1`,
		`{"x":{"key":"b","y":["}"]},"key":"a"}`:     "a+1",
		`{"key":"b","counts":{"b":2,"a":"3"}}`:      "b+1 a+3 b+2",
		`{"gauges":{"g":"-1.5","absent":null}}`:     "g=-1.50",
		`{"key":"` + strings.Repeat("[", 99) + `"}`: strings.Repeat("[", 99) + "+1",
	} {
		wantUsage(t, d, record, "config 2026-03-08T02:00:00Z "+want)
	}
	wantUsage(t, d, `{"category":"हिन्दी.配置-1","key":"a","time":20260301}`, "हिन्दी.配置-1 2026-03-01T00:00:00Z a+1")
	for fields, want := range map[string]string{
		`"Values":{"peak":"2.50","low":1}`:                  "low=1 peak=2.5",
		`"value":"","attributes":{"q":"ok","n":1,"b":true}`: "b:true n:1 q:ok",
		`"erase":true,"value":5`:                            "erase",
		`"erase":"false","value":5`:                         "5",
	} {
		wantReading(t, d, `{"address":310115,"time":"2026-03-08",`+fields+`}`, "//310115 2026-03-08T00:00:00Z "+want)
	}
}

func TestALargeGaugeKeepsItsValue(t *testing.T) {
	wantUsage(t, decoder(t, Rules{}), `{"category":"SYSTEM_INFO","gauges":{"MAX_MEM":3817865216}}`,
		"SYSTEM_INFO 2026-03-08T02:00:00Z MAX_MEM=3817865216.00")
}

func TestValuesAreExact(t *testing.T) {
	d := decoder(t, Rules{})
	record := func(value string) string { return `{"site":"s","time":"2026-03-08","value":` + value + `}` }
	const long = "12345678901234567890.123456"
	for value, want := range map[string]string{`0`: "0", `-0.5`: "-0.5", `1e-05`: "0.00001", `"` + long + `"`: long, long: long} {
		wantReading(t, d, record(value), "s// 2026-03-08T00:00:00Z "+want)
	}
	for _, value := range []string{`"NaN"`, `NaN`, `-Infinity`, `"1,5"`, `true`, `[1]`} {
		_, err := d.Reading([]byte(record(value)), now, now)
		wantRejection(t, value, err, ReasonBadValue, strings.Trim(value, `"-`))
	}
}

func TestTimesAreJudgedByArrival(t *testing.T) {
	d := decoder(t, Rules{ReadingRetentionDays: 10})
	for _, test := range []struct {
		time, stamp, clock int64
		want               Reason
	}{
		{now + day, now, now, ""},
		{now + day + 1, now, now, ReasonFuture},
		{4070908800_000, now, now, ReasonFuture},
		{now + 2*day, now, now + 100*day, ReasonFuture}, // a replay rejects the same record
		{now, now, now + 100*day, ""},
		{now + 2*day, now + 2*day, now, ReasonFuture}, // the producer's clock is ahead
		{now - 10*day, 0, now, ""},
		{now - 11*day, 0, now, ReasonExpired},
		{631151999_000, 631151999_000, now, ReasonExpired},
	} {
		record := fmt.Sprintf(`{"site":"s","value":1,"time":%d}`, test.time)
		if _, err := d.Reading([]byte(record), test.stamp, test.clock); test.want != "" {
			wantRejection(t, record, err, test.want, "time")
		} else if err != nil {
			t.Errorf("%v: %v", test, err)
		}
	}
}

func TestFields(t *testing.T) {
	var unknown []string
	d := decoder(t, Rules{
		UsageFields:    map[string][]string{"time": {"meta.ts"}, "key": {"namespace", "name"}},
		ReadingFields:  map[string][]string{"value": {"data.kwh"}, "site": {"meter"}, "meter": {"@id*"}},
		OnUnknownField: func(name string) { unknown = append(unknown, name) },
	})
	wantUsage(t, d, `{"Meta":{"TS":"2026-03-01"},"namespace":"app","name":7,"key":"x"}`, "config 2026-03-01T00:00:00Z app:7+1")
	wantUsage(t, d, `{"meta.ts":"2026-03-01","namespace":"","name":"n","key":"x"}`, "config 2026-03-01T00:00:00Z :n+1")
	wantReading(t, d, `{"meter":"s","@id*":"m","time":"2026-03-01","data":{"kwh":1.5}}`, "s/m/ 2026-03-01T00:00:00Z 1.5")
	_, err := d.Usage([]byte(`{"name":"n"}`), now, now)
	wantRejection(t, "half a key", err, ReasonMissingField, "namespace")
	if !slices.Equal(unknown, []string{"key"}) {
		t.Errorf("unknown fields: %q", unknown)
	}
	for i := range 1000 {
		wantUsage(t, d, fmt.Sprintf(`{"counts":{"a":1},"f%d":0}`, i), "config 2026-03-08T02:00:00Z a+1")
	}
	if len(unknown) != 100 {
		t.Errorf("%d unknown fields were reported", len(unknown))
	}
	for name, paths := range map[string][]string{"site": {"a"}, "key": {"a..b"}, "count": {}, "time": {"date", "hour"}} {
		if _, err := NewDecoder(Rules{UsageFields: map[string][]string{name: paths}}); err == nil || !strings.Contains(err.Error(), "usage.fields."+name) {
			t.Errorf("%s: %q gave %v", name, paths, err)
		}
	}
}

func TestSeriesKey(t *testing.T) {
	if got := string(SeriesKey("S1", "", "上海")); got != "2:S10:6:上海" {
		t.Errorf("got %s", got)
	}
}
