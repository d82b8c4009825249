package api

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// hourlyTypes name each meter for how it is configured.
const hourlyTypes = `types:
  register: {meters: [register], kind: register, every: 1h}
  start: {meters: [register-start], kind: register, every: 1h, stamp: start}
  limited: {meters: [limited], kind: register, every: 1h, max_per_hour: 50}
  wraps: {meters: [wraps], kind: register, every: 1h, rollover: 100000}
  counter: {meters: [counter], kind: counter, every: 1h}
  net: {meters: [net], kind: net, every: 1h}
  interval: {meters: ["interval*"], kind: interval, every: 1h}
  end: {meters: ["interval-end*"], kind: interval, every: 1h, stamp: end}
  scaled: {meters: [scaled], kind: register, every: 1h, multiplier: 0.001, unit: kWh}`

func TestEachKeyOfATypeDecidesWhatItsReadingsMean(t *testing.T) {
	r := newBillingRig(t)
	r.configure(hourlyTypes)
	const flicker = "813.0 813.0 813.0 813.0 813.0 812.9 812.9 812.9 812.9 812.9 "
	// Each list is hourly from a time on 2 November. The range is in hours from that day's start.
	for i, c := range []struct {
		meter    string
		first    int
		values   string
		from, to int
		step     string
		want     string
	}{
		{"interval-end", 22, "1 1 5 2", 21, 25, "day", "7 complete; 2 complete"},
		{"register-start", 22, "100 101 108 109", 23, 26, "day", "1 complete; 8 complete"},
		{"register", 0, "1200 1201 1202 1203 8800 8801 8802 8803", 0, 7, "all", "7603 doubtful jump"},
		{"limited", 0, "1200 1201 1202 1203 8800 8801 8802 8803", 0, 7, "all", "6 doubtful reset"},
		{"register", 0, "5120.1 5121.1 5122.1 42949672.95", 0, 3, "all", "42944552.85 doubtful jump"},
		{"register", 0, "0 5120.1 5121.1 5122.1", 0, 3, "all", "5122.1 doubtful jump"},
		{"counter", 21, "6 8 8 0 2 5 9", 21, 27, "day", "2 complete restart; 9 complete"},
		{"counter", 0, "900 950 1000 0 30 80 130 180 230", 0, 8, "all", "330 complete restart"},
		{"net", 0, "1000 1002 1000 997 994 995", 0, 5, "all", "-5 complete"},
		{"register", 0, "7085.1 7085.2 7085.2 7085.2 7085.2 7025.2 7025.2 7025.2 7025.2 7085.3 7085.4", 0, 10, "all", "0.3 complete skipped"},
		{"register", 0, flicker + flicker + "813.0", 0, 20, "all", "0 complete skipped"},
		{"wraps", 0, "99900 50", 0, 1, "all", "150 complete wrap"},
		{"wraps", 0, "4990 5000 170 180", 0, 3, "all", "20 doubtful reset"},
		{"scaled", 0, "1000 1500 2250", 0, 2, "all", "1.25 kWh complete"},
		{"unknown", 0, "1 2", 0, 1, "all", "null untyped"},
	} {
		site := fmt.Sprint("S", i)
		hour := func(n int) string {
			return r.at("2026-11-02").Add(time.Duration(n) * time.Hour).Format("2006-01-02T15:04:05")
		}
		r.report(site+"/"+c.meter, hour(c.first), time.Hour, c.values)
		got := r.bill(fmt.Sprintf("site=%s&from=%s&to=%s&step=%s", site, hour(c.from), hour(c.to), c.step)).String()
		got = strings.NewReplacer(site+" "+c.meter+" ", "", " gap", "").Replace(got)
		r.same(c.meter+" "+c.values, got, c.want)
	}
}

func TestAClockThatIsSecondsOffLeavesNoGap(t *testing.T) {
	r := newBillingRig(t)
	r.configure(hourlyTypes)
	for i, clock := range []string{"09:00:01", "09:59:59", "11:00:00", "11:59:58", "13:00:02"} {
		r.report("S/interval", "2026-11-02 "+clock, 0, fmt.Sprint(i+1))
	}
	const hours = "from=2026-11-02T09:00:00&to=2026-11-02T14:00:00"
	r.wantBill(hours, "S interval 15 complete")
	r.expect("readings/gaps?"+hours, 200, `"gaps":[]`)
}

const (
	dailyTypes = `types:
  power: {meters: ["E-*"], kind: register, every: 1d, unit: kWh}
  water: {meters: ["W-*"], kind: register, every: 1d, unit: m3}`
	november = "from=2026-11-01&to=2026-11-30"
)

func TestAMonthWithMissingDaysSaysSo(t *testing.T) {
	r := newBillingRig(t)
	r.configure(dailyTypes)
	r.report("S1/W-7", "2026-11-01", oneDay, rising(1000, 10, 20))
	r.expect("consumption?"+november, 200, `{"rows":[{"site":"S1","meter":"W-7","address":"","field":"","unit":"m3",`+
		`"from":"2026-11-01T00:00:00+01:00","to":"2026-12-01T00:00:00+01:00","value":190,"coverage":0.6333,"status":"partial","notes":["gap"]}],"next":"","caveats":[]}`)
	r.expect("consumption?format=csv&"+november, 200, "\uFEFFsite,meter,address,field,unit,from,to,value,coverage,status,notes,caveats\n"+
		"S1,W-7,,,m3,2026-11-01T00:00:00+01:00,2026-12-01T00:00:00+01:00,190,0.6333,partial,gap,\n")
	r.expect("consumption?days=7", 200, `"from":"2026-12-14T00:00:00+01:00","to":"2026-12-21T00:00:00+01:00","value":null,"coverage":0,"status":"missing"`)
	r.report("S1/W-7", "2026-12-05", oneDay, "1340")
	r.wantBill(november, "S1 W-7 300 m3 estimated prorated")
}

func TestAGroupSaysWhatItsMetersLackAndNeverAddsUnits(t *testing.T) {
	r := newBillingRig(t)
	r.configure(dailyTypes + "\n  monthly: {meters: [M], kind: register, every: 1mo}")
	r.report("stops/E-1", "2026-11-01", oneDay, rising(100, 1, 31))
	r.report("stops/E-2", "2026-11-01", oneDay, rising(100, 2, 16))
	r.report("units/E-3", "2026-11-01", oneDay, rising(100, 3, 31))
	r.report("units/W-1", "2026-11-01", oneDay, rising(100, 4, 31))
	r.wantBill(november+"&group_by=site&site=stops&site=units", "stops 60 kWh partial gap; units 90 kWh complete; units 120 m3 complete")
	r.wantBill(november+"&unit=kWh&top=1", "units E-3 90 kWh complete")
	r.expect("consumption?group_by=all&site=stops&"+november, 200, `{"rows":[{"unit":"kWh","from":"2026-11-01T00:00:00+01:00","to":"2026-12-01T00:00:00+01:00",`+
		`"value":60,"coverage":0.75,"status":"partial","notes":["gap"],"series":{"untyped":0,"missing":0,"doubtful":0,"partial":1,"estimated":0,"complete":1}}],`)
	r.expect("consumption?group_by=site&site=stops&format=csv&"+november, 200, "site,unit,from,to,value,coverage,status,notes,"+
		"series.untyped,series.missing,series.doubtful,series.partial,series.estimated,series.complete,caveats\n"+
		"stops,kWh,2026-11-01T00:00:00+01:00,2026-12-01T00:00:00+01:00,60,0.75,partial,gap,0,0,0,1,0,1,\n")

	for i, address := range []string{"1 Main St", "1 Main St", "1 Main Street", "1 Main Street"} {
		r.report("moved/M/"+address, fmt.Sprintf("2026-%02d-01", i+1), 0, fmt.Sprint(100*(i+1)))
	}
	r.wantBill("from=2026-01-01&to=2026-02-28&step=month&group_by=site&site=moved", "moved 100 complete; moved null missing gap")
}

func TestPeaksAreCoincidentAndBandsAddUp(t *testing.T) {
	r := newBillingRig(t)
	r.configure(hourlyTypes + "\ntariffs:\n  home: {bands: {day: Mon-Fri 07:00-22:00}, holidays: [2026-11-03]}")
	r.report("A/interval", "2026-11-02 06:00:00", time.Hour, "5 1")
	r.report("B/interval", "2026-11-02 06:00:00", time.Hour, "1 5")
	const hours = "from=2026-11-02T06:00:00&to=2026-11-02T08:00:00"
	r.expect("consumption?group_by=all&peak=hour&"+hours, 200, `"value":12,"peak":6,"peak_time":"2026-11-02T06:00:00+01:00",`)
	r.wantBill("tariff=home&"+hours, "A interval day 1 complete; A interval other 5 complete; B interval day 5 complete; B interval other 1 complete")
	r.report("A/interval", "2026-11-03 06:00:00", time.Hour, "5 1")
	r.wantBill("tariff=home&site=A&from=2026-11-03T06:00:00&to=2026-11-03T08:00:00", "A interval other 6 complete")
}

func TestNamedValuesGetRowsWithoutBeingAskedFor(t *testing.T) {
	r := newBillingRig(t)
	r.write(`{"site":"S","meter":"E-1","time":"2026-11-01","values":{"peak":10,"low":20}}
		{"site":"S","meter":"E-1","time":"2026-11-02","values":{"peak":11,"low":22}}`)
	const day = "from=2026-11-01&to=2026-11-01"
	r.wantBill(day+"&kind=register", "S E-1 low 2 complete; S E-1 peak 1 complete")
	r.wantBill(day+"&kind=interval&field=peak", "S E-1 peak 10 complete")
	r.configure("types: {power: {meters: [E-*], kind: register, fields: [peak]}}")
	r.wantBill(day, "S E-1 peak 1 complete")
}

func TestBillingPeriodsTopAndStatuses(t *testing.T) {
	r := newBillingRig(t)
	r.configure(dailyTypes)
	r.report("A/E-1", "2026-10-01", oneDay, rising(100, 1, 80))
	r.report("B/E-1", "2026-10-01", oneDay, rising(100, 3, 42))
	r.report("C/E-1", "2026-10-01", oneDay, rising(100, 2, 80))
	b := r.wantBill("site=A&from=2026-10-15&to=2026-12-14&step=month&offset=14d", "A E-1 31 kWh complete; A E-1 30 kWh complete")
	r.same("the second period", b.Rows[len(b.Rows)-1].From, "2026-11-15T00:00:00+01:00")
	r.wantBill("from=2026-10-01&to=2026-10-31&top=2", "B E-1 93 kWh complete; C E-1 62 kWh complete")
	r.wantBill(november+"&status=partial&status=missing", "B E-1 30 kWh partial gap")
}

func TestPagesOfConsumptionMakeUpTheWhole(t *testing.T) {
	r := newBillingRig(t)
	catalog := "site,meter,region\n"
	for i := range 12 {
		catalog += fmt.Sprintf("S%d,E-%d,R%d\n", i/2, i%2, i%5)
		if i%4 != 3 {
			r.report(fmt.Sprintf("S%d/E-%d", i/2, i%2), "2026-11-01", oneDay, rising(100, i, 20+i))
		}
	}
	r.saveCatalog(catalog)
	r.configure(dailyTypes + withCatalog)
	for parameters, wantRows := range map[string]int{
		"": 12, "&step=week": 72, "&group_by=site": 6, "&group_by=label.region": 5, "&group_by=meter&group_by=label.region": 10,
		"&status=missing": 3, "&label.region=R1&label.region=R3": 5,
	} {
		whole := r.bill(november + parameters)
		r.same(parameters, len(whole.Rows), fmt.Sprint(wantRows))
		r.same(parameters+" as CSV", len(r.file("consumption?"+november+parameters)), fmt.Sprint(wantRows))
		paged, pages := r.bill(november+parameters+"&limit=2"), 1
		for ; paged.Next != "" && pages < 20; pages++ {
			page := r.bill(november + parameters + "&limit=2&after=" + paged.Next)
			paged.Rows, paged.Next = append(paged.Rows, page.Rows...), page.Next
		}
		if r.same(parameters+" in pages", paged.Rows, fmt.Sprint(whole.Rows)); pages < 2 {
			t.Errorf("%s came in one page", parameters)
		}
	}
}

func TestConsumptionRefusesBadParameters(t *testing.T) {
	r := newBillingRig(t)
	r.configure(dailyTypes + "\ntariffs: {home: {bands: {day: 07:00-22:00}}}")
	for _, when := range []string{"nothing is stored", "a reading is stored"} {
		t.Log(when)
		for parameters, message := range map[string]string{
			"step=monthly": "quarter", "offset=14": "offset", "step=day&offset=2d": "offset", "kind=gauge": "register, net, counter or interval",
			"every=weekly": "1d or 1mo", "stamp=middle": "start or end", "group_by=region": "label.NAME", "group_by=label.region": "label",
			"label.region=north": "no labels", "tariff=work": "which has home", "peak=week": "hour", "top=0": "top", "top=5&after=x": "one page",
			"status=good": "complete", "after=nonsense": "after", "limit=-1": "limit", "agg=delta": "unknown parameter", "format=xlsx": "csv",
			"step=day&step=week": "step", "days=3": "cannot be given with from or to",
		} {
			r.expect("consumption?"+november+"&"+parameters, 400, message)
			r.expect("consumption?format=csv&"+november+"&"+strings.TrimPrefix(parameters, "format="), 400, `"code":"bad_parameter"`)
		}
		r.expect("consumption?from=2026-11-01", 400, "give both from and to")
		r.expect("consumption?from=2026-11-30&to=2026-11-01", 400, "is after to")
		r.expect("consumption?from=01/11/2026&to=2026-11-30", 400, "from")
		r.report("S/E-1", "2026-11-01", oneDay, "1")
	}
}

func TestTooManyRowsAreRefusedOnlyAsJSON(t *testing.T) {
	defer func(limit int) { maxRows = limit }(maxRows)
	maxRows = 29
	r := newBillingRig(t)
	r.report("S/E-1", "2026-11-01", oneDay, "1")
	r.expect("consumption?step=day&"+november, 400, "format=csv")
	r.same("rows", len(r.file("consumption?step=day&"+november)), "30")
}
