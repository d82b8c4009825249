package buckets_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
)

type (
	request   = buckets.ConsumptionRequest
	meterType = buckets.MeterType
)

// figure spells a row's value, status and notes, and its coverage if that is neither 0 nor 1.
func figure(r buckets.ConsumptionRow) string {
	words := []string{"null", r.Status}
	if r.HasValue {
		words[0] = r.Value.String()
	}
	if coverage := r.Coverage.String(); coverage != "1" && r.HasValue {
		words = append(words, coverage)
	}
	return strings.Join(append(words, r.Notes...), " ")
}

// typed gives all meters one type.
func typed(t meterType) *buckets.Meters {
	t.Meters = []string{"*"}
	return must(buckets.NewMeters(map[string]meterType{"all": t}, buckets.Catalog{}))
}

// writeEvery writes values at even steps from a time on. A value of _ is left out.
func (a *app) writeEvery(s buckets.Series, first string, step time.Duration, values string) {
	var records []string
	for i, value := range strings.Fields(values) {
		if value != "_" {
			records = append(records, record(s, a.at(first).Add(time.Duration(i)*step).Format(time.RFC3339), `"value":`+value))
		}
	}
	a.write(records...)
}

// writeAt writes pairs such as 2026-11-02T09:00:01=1.
func (a *app) writeAt(s buckets.Series, pairs string) {
	for pair := range strings.FieldsSeq(pairs) {
		when, value, _ := strings.Cut(pair, "=")
		a.write(record(s, when, `"value":`+value))
	}
}

func (a *app) rows(f buckets.Filter, from, to string, r request) []buckets.ConsumptionRow {
	a.t.Helper()
	return collect(a.t, a.Consumption(a.t.Context(), buckets.Query{Filter: f, From: a.at(from), To: a.at(to)}, r))
}

func ofSite(name string) buckets.Filter { return buckets.Filter{Sites: []string{name}} }

func TestEachKindOfMeterIsMeasuredByItsOwnRules(t *testing.T) {
	a := newAppKeepingAll(t, "Europe/Amsterdam")
	type kind = meterType
	const flicker = "813.0 813.0 813.0 813.0 813.0 812.9 812.9 812.9 812.9 812.9 "
	for name, c := range map[string]struct {
		kind
		values, want string
		// The values are hourly from 2 November at this hour. Rows are by day, and cut to the time from
		// so many hours after the first reading to so many after the last.
		hour, after, beyond int
	}{
		"amounts stamped at their end":       {kind{Kind: "interval", Stamp: "end"}, "1 1 5 2", "7 complete; 2 complete", 22, -1, 0},
		"amounts stamped at their start":     {kind{Kind: "interval"}, "1 1 5 2", "2 complete; 7 complete", 22, 0, 1},
		"a missing amount":                   {kind{Kind: "interval"}, "1 _ 5 2", "8 partial 0.75 gap", 2, 0, 1},
		"an impossible amount":               {kind{Kind: "interval", MaxPerHour: "50"}, "1 51 50 2", "53 doubtful 0.75 reset gap", 2, 0, 1},
		"a huge amount":                      {kind{Kind: "interval"}, "1 0 201 2", "204 doubtful jump", 2, 0, 1},
		"a register stamped at the start":    {kind{Stamp: "start"}, "100 101 108 109", "1 complete; 8 complete", 22, 1, 1},
		"a higher replacement":               {values: "1200 1201 1202 1203 8800 8801 8802 8803", want: "7603 doubtful jump"},
		"a rise over the limit":              {kind{MaxPerHour: "50"}, "1200 1201 1202 1203 8800 8801 8802 8803", "6 doubtful 0.8571 reset gap", 0, 0, 0},
		"a spike at the end":                 {values: "5120.1 5121.1 5122.1 42949672.95", want: "42944552.85 doubtful jump"},
		"a false zero at the start":          {values: "0 5120.1 5121.1 5122.1", want: "5122.1 doubtful jump"},
		"exactly a hundred times":            {values: "1 1.1 11.1 11.2", want: "10.2 complete"},
		"a house that starts to heat":        {values: "5 5.001 5.002 5.002 5.003 7 9.5 11", want: "6 complete"},
		"a daily counter":                    {kind{Kind: "counter"}, "6 8 8 0 2 5 9", "2 complete restart; 9 complete", 21, 0, 0},
		"a reboot":                           {kind: kind{Kind: "counter"}, values: "900 950 1000 0 30 80 130 180 230", want: "330 complete restart"},
		"a counter that was silent for days": {kind: kind{Kind: "counter"}, values: "7 9 " + strings.Repeat("_ ", 70) + "4", want: "2 partial 0.0416 gap; null missing gap; 4 complete restart"},
		"export":                             {kind: kind{Kind: "net"}, values: "1000 1002 1000 997 994 995", want: "-5 complete"},
		"a replaced net meter":               {kind: kind{Kind: "net"}, values: "1000 1002 1000 3 1 2", want: "-998 doubtful jump"},
		"a dip that is repeated":             {values: "7085.1 7085.2 7085.2 7085.2 7085.2 7025.2 7025.2 7025.2 7025.2 7085.3 7085.4", want: "0.3 complete skipped"},
		"flicker":                            {values: flicker + flicker + "813.0", want: "0 complete skipped"},
		"false zeros at the end":             {values: "5 6 7 0 0", want: "2 partial 0.5 gap skipped"},
		"a wrap":                             {kind: kind{Rollover: "100000"}, values: "99900 50", want: "150 complete wrap"},
		"a fall that is no wrap":             {kind: kind{Rollover: "100000"}, values: "5000 170 171", want: "1 doubtful 0.5 reset gap"},
		"a wrap of a tenth":                  {kind: kind{Rollover: "1000"}, values: "950 50", want: "null missing reset gap"},
		"a multiplier":                       {kind{Multiplier: "0.001"}, "1000 _ _ 2000", "0.333333333 estimated prorated; 0.666666667 estimated prorated", 23, 0, 0},
		"more than six places":               {kind{}, "1.0000001 _ 1.0000002", "0 estimated prorated; 0.0000001 estimated prorated", 23, 0, 0},
		"more than eighteen digits":          {values: "1e-20 1 2.5", want: "2.49999999999999999999 complete"},
	} {
		c.Kind, c.Every = cmp.Or(c.Kind, "register"), "1h"
		first := time.Date(2026, 11, 2, c.hour, 0, 0, 0, a.Zone())
		hours := func(n int) string { return first.Add(time.Duration(n) * time.Hour).Format(time.RFC3339) }
		a.writeEvery(buckets.Series{Site: name}, hours(0), time.Hour, c.values)
		rows := a.rows(ofSite(name), hours(c.after), hours(len(strings.Fields(c.values))-1+c.beyond), request{Meters: typed(c.kind), Step: "day"})
		expect(t, name, spell(rows, figure), c.want)
	}
}

func TestAnIntervalAwayFromTheBoundariesIsItsOwnUnlessItOverlapsAnother(t *testing.T) {
	a := newAppKeepingAll(t, "Europe/Amsterdam")
	for name, c := range map[string]struct{ every, readings, from, to, want string }{
		"gas days":         {"1d", "2026-10-24T06:00=25 2026-10-25T06:00=48", "2026-10-24T06:00", "2026-10-26T06:00", "18 estimated prorated; 43 estimated prorated; 12 estimated prorated"},
		"a late reading":   {"1h", "2026-11-02T09:00=1 2026-11-02T10:20=2 2026-11-02T11:00=4", "2026-11-02T09:00", "2026-11-02T12:00", "7 complete"},
		"an extra reading": {"1h", "2026-11-02T09:00=1 2026-11-02T09:30=2 2026-11-02T10:00=4", "2026-11-02T09:00", "2026-11-02T11:00", "7 doubtful repeat"},
	} {
		a.writeAt(buckets.Series{Site: name}, c.readings)
		rows := a.rows(ofSite(name), c.from, c.to, request{Meters: typed(meterType{Kind: "interval", Every: c.every}), Step: "day"})
		expect(t, name, spell(rows, figure), c.want)
	}
}

func TestAMeterThatIsOutOfServiceHasARowButNeedsNoAttention(t *testing.T) {
	a := newAppKeepingAll(t, "UTC")
	a.writeAt(buckets.Series{Site: "other"}, "2026-11-01=1")
	meters := must(buckets.NewMeters(nil, buckets.Catalog{HasSite: true, Entries: []buckets.CatalogEntry{{Site: "retired", Until: a.at("2026-11-02")}}}))
	r := request{Meters: meters, Step: "day"}
	expect(t, "all rows", spell(a.rows(ofSite("retired"), "2026-11-01", "2026-11-03", r), figure), "null missing gap; null missing gap out_of_service")
	r.Statuses = []string{"missing"}
	expect(t, "missing rows", spell(a.rows(ofSite("retired"), "2026-11-01", "2026-11-03", r), figure), "null missing gap")
}
