package buckets_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

var (
	home = buckets.Series{Site: "home", Meter: "gas"}
	open time.Time
)

func TestValuesComeBackExactly(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	a.write(daily(home, `0 -0.5 1e-05 "12345678901234567890.123456"`)...)
	points := must(a.Points(t.Context(), home, open, open))
	expect(t, "values", spell(points, func(p buckets.Point) string { return p.Value.String() }), "0; -0.5; 0.00001; 12345678901234567890.123456")
}

func TestNamesStayDistinct(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	all := []buckets.Series{
		{Site: "*"}, {Site: "a", Address: "b"}, {Site: "a", Meter: "b"}, {Site: "a", Meter: "b_c"}, {Site: "a\x00b"},
		{Site: "a:b", Meter: "c"}, {Site: "a_b", Meter: "c"}, {Site: "{1}", Meter: "}{", Address: ":0"},
		{Site: "上海", Meter: "电表", Address: "浦东"},
	}
	for i, s := range all {
		a.write(daily(s, fmt.Sprint(i))...)
	}
	if got := collect(t, a.Series(t.Context(), buckets.Filter{})); !slices.Equal(got, all) {
		t.Errorf("series %q, want %q", got, all)
	}
	for i, s := range all {
		q := buckets.Query{Filter: buckets.Filter{Sites: []string{s.Site}, Meters: []string{s.Meter}}}
		expect(t, fmt.Sprint(s), spell(items(t, a.Readings(t.Context(), q)), pointText), fmt.Sprint("2026-01-01T00:00:00Z ", i))
	}
}

func TestReadingsDecadesApart(t *testing.T) {
	a := newApp(t, "UTC", "1s")
	a.write(record(home, "1991-05-01", `"value":1`), record(home, "2026-05-01", `"value":4`))
	expect(t, "points", spell(must(a.Points(t.Context(), home, open, open)), pointText), "1991-05-01T00:00:00Z 1; 2026-05-01T00:00:00Z 4")
	periods := items(t, a.Aggregate(t.Context(), buckets.Query{From: a.at("2026-01-01")}, buckets.Aggregation{Step: "year", Agg: "delta"}))
	expect(t, "delta", spell(periods, countedText), "3 of 1")
}

func TestADeltaSkipsFaultsAndSurvivesResets(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	for i, c := range []struct {
		values            string
		rollover, maxRise int64
		want              string // value, skipped, resets
	}{
		{values: "500.25 0 0 0 0 502", want: "1.75 4 0"},
		{values: "500 5001 502 503 504 505", want: "5 1 0"},
		{values: "99990 99998 3 9 12 20", want: "25 0 1"},
		{values: "99990 99998 3 9 12 20", rollover: 100000, want: "30 0 0"},
		{values: "500 200 210 220 230", want: "30 0 1"},
		{values: "500 200 210 220 230", rollover: 100000, maxRise: 50, want: "30 0 1"},
		{values: "500 200 210", rollover: 400, want: "10 0 1"},
		{values: "0 0 5 7 0 0", want: "7 2 0"},
		{values: "-5 0 3", want: "8 0 0"},
		{values: "100 7 8 9 101", want: "1 3 0"},
		{values: "100 6 7 8 9 101", want: "95 0 1"},
		{values: "100 901 902 903 101", want: "1 3 0"},
		{values: "100 99999 101 99999 102", want: "2 3 0"},
		{values: "100 110 105 120", maxRise: 10, want: "20 1 0"},    // the dip goes, not the spike
		{values: "100 110 103 104 111", maxRise: 7, want: "11 1 0"}, // the shorter run goes
		{values: "1 2 900 901", maxRise: 10, want: "2 0 1"},
	} {
		s := buckets.Series{Site: fmt.Sprint(i)}
		a.write(daily(s, c.values)...)
		periods := items(t, a.Aggregate(t.Context(), buckets.Query{Filter: buckets.Filter{Sites: []string{s.Site}}}, buckets.Aggregation{
			Step: "all", Agg: "delta", Rollover: schema.NewDecimal(c.rollover, 0), MaxRise: schema.NewDecimal(c.maxRise, 0),
		}))
		expect(t, c.values, spell(periods, func(p buckets.Period) string { return fmt.Sprint(p.Value, " ", p.Skipped, p.Resets) }), c.want)
	}
}

func TestTenthsSumToOne(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	a.write(daily(home, strings.Repeat("0.1 ", 10))...)
	expect(t, "sum", spell(items(t, a.Aggregate(t.Context(), buckets.Query{}, buckets.Aggregation{Step: "all", Agg: "sum"})), countedText), "1 of 10")
}

func TestAMonthEndsWithTheNextOnesFirstReading(t *testing.T) {
	a := newApp(t, "Asia/Shanghai", "1d")
	a.write(record(home, "2026-01-01 00:05:00", `"value":100`), record(home, "2026-02-01 00:05:00", `"value":160`))
	for _, q := range []buckets.Query{{}, {From: a.at("2026-01-01"), To: a.at("2026-02-01")}} {
		periods := items(t, a.Aggregate(t.Context(), q, buckets.Aggregation{Step: "month", Agg: "delta"}))
		expect(t, "months", spell(periods, func(p buckets.Period) string {
			return fmt.Sprint(p.Start.Format(time.RFC3339), " ", p.Value, ", ", pointText(*p.First), ", ", pointText(*p.Last))
		}), "2026-01-01T00:00:00+08:00 60, 2026-01-01T00:05:00+08:00 100, 2026-02-01T00:05:00+08:00 160")
	}
}

func TestFieldsAndAttributes(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	a.write(
		record(home, "2026-01-01", `"value":9,"values":{"peak":1.5,"low":2},"attributes":{"quality":"good"}`),
		record(home, "2026-01-02", `"attributes":{"note":"door locked"}`),
		record(home, "2026-01-03", `"values":{"peak":4}`),
		record(home, "2026-01-04", `"value":11`),
	)
	expect(t, "points", spell(must(a.Points(t.Context(), home, open, open)), func(p buckets.Point) string {
		return fmt.Sprint(p.HasValue, p.Value, p.Values, p.Attributes)
	}), "true 9 [{low 2} {peak 1.5}] [{quality good}]; false 0 [] [{note door locked}]; false 0 [{peak 4}] []; true 11 [] []")
	for _, c := range [][3]string{{"", "avg", "10 of 2"}, {"", "delta", "2 of 1"}, {"peak", "sum", "5.5 of 2"}, {"peak", "delta", "2.5 of 1"}, {"none", "sum", ""}} {
		periods := items(t, a.Aggregate(t.Context(), buckets.Query{Field: c[0]}, buckets.Aggregation{Step: "all", Agg: c[1]}))
		expect(t, c[0]+" "+c[1], spell(periods, countedText), c[2])
	}
	expect(t, "latest peak", spell(items(t, a.Latest(t.Context(), buckets.Query{Field: "peak"})), pointText), "2026-01-03T00:00:00Z 4")
}

// bucketKeys returns the app's lists, oldest first.
func (a *app) bucketKeys() []string {
	return slices.Sorted(slices.Values(must(a.client.Keys(a.t.Context(), "*#r:*").Result())))
}

func TestErasedSlotsAndMissingBucketsAreEmpty(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	a.write(record(home, "2023-01-01", `"value":1`), record(home, "2024-01-01", `"value":2`), record(home, "2025-01-01", `"value":3`))
	a.write(record(home, "2024-01-01", `"erase":true`))
	must(a.client.Del(t.Context(), a.bucketKeys()[2]).Result())
	const want = "2023-01-01T00:00:00Z 1"
	expect(t, "points", spell(must(a.Points(t.Context(), home, open, open)), pointText), want)
	expect(t, "latest", spell(items(t, a.Latest(t.Context(), buckets.Query{})), pointText), want)
}

func TestDamageIsAnError(t *testing.T) {
	for name, damage := range map[string][]any{
		"element": {"lset", "", 14, "\x3f?"},
		"offset":  {"lset", "", 14, "\x40\x7f\x00\x00\x00\x01"},
		"shape":   {"lset", "", 14, "\x2312345678"},
		"length":  {"ltrim", "", 0, 20},
		"type":    {"set", "", "text"},
	} {
		a := newApp(t, "UTC", "1d")
		a.write(record(home, "1970-01-10", `"value":1`))
		damage[1] = a.bucketKeys()[0]
		must(a.client.Do(t.Context(), damage...).Result())
		_, err := a.Points(t.Context(), home, open, open)
		for _, err := range []error{
			err, firstError(a.Readings(t.Context(), buckets.Query{})), firstError(a.Latest(t.Context(), buckets.Query{})),
			firstError(a.Gaps(t.Context(), buckets.Query{})),
			firstError(a.Aggregate(t.Context(), buckets.Query{}, buckets.Aggregation{Step: "day", Agg: "delta", Combine: "sum"})),
		} {
			if err == nil || !strings.Contains(err.Error(), "#r:home") || name != "type" && !errors.Is(err, buckets.ErrDamaged) {
				t.Errorf("%s: got %v, want an error that names the key", name, err)
			}
		}
	}
}

func TestBadQueries(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	one := schema.NewDecimal(1, 0)
	for cause, agg := range map[string]buckets.Aggregation{
		"step": {Agg: "sum"}, "agg": {Step: "day", Agg: "median"},
		"delta only":    {Step: "day", Agg: "sum", MaxRise: one},
		"above 0":       {Step: "day", Agg: "delta", Rollover: schema.NewDecimal(-1, 0)},
		"needs combine": {Step: "day", Agg: "sum", GroupBy: "site"},
		"combine:":      {Step: "day", Agg: "sum", Combine: "max"},
		"group_by:":     {Step: "day", Agg: "sum", Combine: "sum", GroupBy: "street"},
	} {
		if err := firstError(a.Aggregate(t.Context(), buckets.Query{}, agg)); !errors.Is(err, buckets.ErrBadQuery) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
	for _, q := range []buckets.Query{{From: now, To: now.Add(-1)}, {Filter: buckets.Filter{Meters: make([]string, 1001)}}} {
		if err := firstError(a.Readings(t.Context(), q)); !errors.Is(err, buckets.ErrBadQuery) {
			t.Errorf("got %v, want a bad query", err)
		}
	}
	if _, err := buckets.Open(t.Context(), a.client, "other"); !errors.Is(err, buckets.ErrNoApp) {
		t.Errorf("opening an unknown app: %v", err)
	}
}

func TestAServerThatIsDownIsAnError(t *testing.T) {
	server := testenv.Redis(t)
	a := newAppOn(t, server.Client(), settings("UTC", "1d", 1, 128))
	a.write(daily(home, "1 2")...)
	server.Stop()
	if points, err := a.Points(t.Context(), home, a.at("2026-01-01"), a.at("2026-02-01")); err == nil {
		t.Errorf("got %v and no error", points)
	}
}

func TestADeltaTakesReadingsAtTheBoundariesOfTheLocalClock(t *testing.T) {
	for _, c := range []struct{ zone, slot, first string }{
		{"Asia/Kolkata", "1h", "2026-11-02 22:00:00"},
		{"Europe/Amsterdam", "6h", "2026-11-02 12:00:00"},
		{"America/New_York", "6h", "2026-11-02 12:00:00"},
	} {
		a := newApp(t, c.zone, c.slot)
		for i, value := range []int{10, 12, 15, 19, 24} {
			when := a.at(c.first).Add(time.Duration(i) * must(time.ParseDuration(c.slot)))
			a.write(record(home, when.Format(time.RFC3339), fmt.Sprint(`"value":`, value)))
		}
		daily := func(q buckets.Query) string {
			return spell(items(t, a.Aggregate(t.Context(), q, buckets.Aggregation{Step: "day", Agg: "delta"})), countedText)
		}
		expect(t, c.zone, daily(buckets.Query{}), "5 of 2; 9 of 2")
		expect(t, c.zone+", the first day", daily(buckets.Query{To: a.at("2026-11-03")}), "5 of 2")
		expect(t, c.zone+", the second day", daily(buckets.Query{From: a.at("2026-11-03")}), "9 of 2")
	}
}

func TestAnEraseDoesNotCreateASeries(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	typo := buckets.Series{Site: "hoem", Meter: "gas", Address: "x"}
	a.write(daily(home, "1")...)
	a.write(record(typo, "2026-01-01", `"erase":true`), record(typo, "2020-01-01", `"erase":true`))
	sites := func(f buckets.Filter) string {
		return spell(collect(t, a.Series(t.Context(), f)), func(s buckets.Series) string { return s.Site })
	}
	exactly := buckets.Filter{Sites: []string{"hoem"}, Meters: []string{"gas"}, Addresses: []string{"x"}}
	expect(t, "all", sites(buckets.Filter{}), "home")
	expect(t, "by meter", sites(buckets.Filter{Meters: []string{"gas"}}), "home")
	expect(t, "by name", sites(exactly), "")

	a.write(record(typo, "2026-01-02", `"value":2`))
	expect(t, "after a reading", sites(exactly), "hoem")

	// The first release stores a reading and leaves the mark.
	l := a.store.Layout
	name := "hoem\x00gas\x00x"
	must(a.client.Do(t.Context(), "ZADD", l.Prefix(l.ShardOf([]byte(name)))+"#erased-only", 0, name).Result())
	expect(t, "with a stale mark", sites(buckets.Filter{}), "hoem; home")
}
