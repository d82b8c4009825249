package api

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// listed returns the series of every page of a route, each spelled as for report.
func (r *billingRig) listed(target string) (names []string) {
	r.t.Helper()
	for after := ""; ; {
		var reply struct {
			Series []seriesJSON
			Next   string
		}
		r.decode(target+"&after="+after, &reply)
		for _, s := range reply.Series {
			names = append(names, strings.TrimRight(s.Site+"/"+s.Meter+"/"+s.Address, "/"))
		}
		if after = reply.Next; after == "" {
			return names
		}
	}
}

func (r *billingRig) wantListed(target string, want ...string) {
	r.t.Helper()
	if got := r.listed(target); !slices.Equal(got, want) {
		r.t.Errorf("%s:\n got %q\nwant %q", target, got, want)
	}
}

func TestSearchFindsAnyPartOfANameOrLabelInAnyCase(t *testing.T) {
	r := newBillingRig(t)
	const bakery, school = "De Gouden Korenaar/E-1/7 Stationsplein", "ΟΔΟΣ/W-1/浦东新区"
	for _, series := range []string{bakery, school, "S3/E-100%*"} {
		r.report(series, "2026-11-01", oneDay, "1")
	}
	r.saveCatalog("site,customer\nS3,Müller BV\nS4,Müller & Sohn\n")
	r.configure(withCatalog)
	for text, want := range map[string][]string{
		"korenaar": {bakery}, "STATIONSPLEIN ": {bakery}, "n kor": {bakery}, "e-1": {bakery, "S3/E-100%*"},
		"οδος": {school}, "οδοσ": {school}, "东新": {school}, "%*": {"S3/E-100%*"}, "E-*": nil, "korenaarE": nil,
		"muller bv": {"S3/E-100%*"}, "mu\u0308ller\u00a0&": {"S4"}, "οδός": {school}, "Ｗ－１": {school},
		"MÜLLER": {"S3/E-100%*", "S4"}, "& sohn": {"S4"}, "customer": nil, "": {bakery, "S3/E-100%*", "S4", school},
	} {
		r.wantListed("series?limit=1&q="+url.QueryEscape(text), want...)
	}
	r.wantListed("series?q=e-1&site_prefix=De", bakery)
	r.wantListed("series?label.customer=M%C3%BCller+BV&label.customer=", bakery, "S3/E-100%*", school)
	r.expect("series?label.region=north", 400, "the catalog's labels are customer")
}

func TestSearchGivesEachSeriesItsTypeLabelsAndFields(t *testing.T) {
	r := newBillingRig(t)
	r.write(`{"site":"S1","meter":"E-1","time":"2026-11-01","values":{"peak":1,"low":2}}`)
	r.report("S2/new", "2026-11-01", 15*time.Minute, "5 1 4 0.5 3 9 2")
	r.saveCatalog("site,meter,multiplier,region\nS1,E-1,40,=north\nS3,E-3,,south\n")
	r.configure("types: {power: {meters: [E-*], kind: register, unit: kWh}}" + withCatalog)
	r.expect("series?q=s1", 200, `{"series":[{"site":"S1","meter":"E-1","address":"","type":"power","kind":"register","every":"1d","unit":"kWh",`+
		`"multiplier":40,"labels":{"region":"=north"},"fields":["low","peak"],"last":"2026-11-01T00:00:00+01:00"}],"next":"","caveats":[]}`)
	r.expect("series?q=s2", 200, `"labels":{},"fields":[""],"last":"2026-11-01T01:30:00+01:00","suggested":{"kind":"interval","every":"15m","reason":"The value`)
	r.expect("series?q=s3", 200, `"type":"power","kind":"register","every":"1d","unit":"kWh","multiplier":1,"labels":{"region":"south"},"fields":[],"last":""}`)
	r.expect("series?q=&format=csv", 200, "site,meter,address,type,kind,every,unit,multiplier,fields,last,label.region\n"+
		`S1,E-1,,power,register,1d,kWh,40,"low, peak",2026-11-01T00:00:00+01:00,'=north`+"\nS2,new,,,,,,1,value,")
	r.same("the released file", r.get("series?format=csv").Body, "\uFEFFsite,meter,address\nS1,E-1,\nS2,new,\n")
}

func TestSearchDoesNotBringAnErasedSeriesBack(t *testing.T) {
	r := newBillingRig(t)
	r.report("Jansen/E-1/1 Dam", "2026-11-01", oneDay, "1 2")
	r.report("Janssen/E-2", "2026-11-01", oneDay, "1 2")
	r.saveCatalog("site,meter,customer\nJansen,E-1,Jan\nJanssen,E-2,Jan\n")
	r.configure(withCatalog)
	r.wantListed("series?q=jan", "Jansen/E-1/1 Dam", "Janssen/E-2")

	plan, err := r.store.PlanErases(t.Context(), readings.Filter{readings.BySite: {OneOf: []string{"Jansen"}}}, r.at("2026-11-10").UnixMilli())
	r.check(err)
	r.store.Erases.Learn(plan.Erases...)
	r.check(r.store.Erases.Save(t.Context()))
	r.check(r.store.ApplyErases(t.Context()))
	r.wantListed("series?q=jan", "Janssen/E-2")

	r.report("Jansen/E-1/2 Dam", "2026-11-20", oneDay, "1")
	r.wantListed("series?q=jan", "Jansen/E-1/2 Dam", "Janssen/E-2")
}

// The model lists a catalog's row by itself if no stored series has all the parts that it names.
func TestSearchAgreesWithAModelForEveryShapeOfCatalog(t *testing.T) {
	r, random := newBillingRig(t), rand.New(rand.NewPCG(1, 2))
	randomName := func() [3]string {
		return [3]string{fmt.Sprint("s", random.IntN(150)), fmt.Sprint("m", random.IntN(150)), []string{"", "a1", fmt.Sprint("a", random.IntN(150))}[random.IntN(3)]}
	}
	var stored [][3]string
	r.flush(func(add func(*schema.Reading)) {
		for range 100 {
			name := randomName()
			stored = append(stored, name)
			add(&schema.Reading{Site: []byte(name[0]), Meter: []byte(name[1]), Address: []byte(name[2]), Time: r.now().UnixMilli(), HasValue: true})
		}
	})
	for shape := 1; shape < 8; shape++ {
		key := func(name [3]string) (key [3]string, cells string) {
			for part := range name {
				if shape>>part&1 == 1 {
					key[part], cells = name[part], cells+name[part]+","
				}
			}
			return key, cells
		}
		_, catalog := key([3]string{"site", "meter", "address"})
		catalog += "type\n"
		all := slices.Clone(stored)
		for i := range 200 {
			entry, cells := key([2][3]string{randomName(), stored[i/2]}[i%2])
			if entry == [3]string{} {
				continue
			}
			catalog += cells + "any\n"
			if !slices.ContainsFunc(stored, func(name [3]string) bool { k, _ := key(name); return k == entry }) {
				all = append(all, entry)
			}
		}
		slices.SortFunc(all, func(a, b [3]string) int { return slices.Compare(a[:], b[:]) })
		r.saveCatalog(catalog)
		r.configure("types: {any: {kind: net}}" + withCatalog)
		for parameters, isWanted := range map[string]func(name [3]string) bool{
			"q=":                func([3]string) bool { return true },
			"q=12":              func(name [3]string) bool { return strings.Contains(fmt.Sprint(name), "12") },
			"q=&address=":       func(name [3]string) bool { return name[2] == "" },
			"q=&meter=":         func(name [3]string) bool { return name[1] == "" },
			"q=&site_prefix=s1": func(name [3]string) bool { return strings.HasPrefix(name[0], "s1") },
		} {
			var want []string
			for _, name := range slices.Compact(slices.Clone(all)) {
				if isWanted(name) {
					want = append(want, strings.TrimRight(strings.Join(name[:], "/"), "/"))
				}
			}
			r.wantListed("series?limit=70&"+parameters, want...)
		}
	}
}

func TestOnlyMetersThatShouldHaveReportedAreSilent(t *testing.T) {
	r := newBillingRig(t)
	for series, last := range map[string]string{
		"fresh/daily": "2026-12-18", "old/daily": "2026-12-17", "old/untyped": "2026-12-17", "removed/daily": "2026-10-01",
		"due/monthly": "2026-11-01", "waiting/monthly": "2026-12-01",
	} {
		r.report(series, last, oneDay, "7")
	}
	r.saveCatalog("site,from,until,region\nremoved,,2026-10-01,\nnever,2026-01-01,,north\nplanned,2027-01-01,,north\nold,,,south\n")
	r.configure("types: {d: {meters: [daily], kind: register, every: 1d}, m: {meters: [monthly], kind: register, every: 1mo}}" + withCatalog)
	r.wantListed("readings/latest?older_than=3d&limit=1", "due/monthly", "never", "old/daily", "old/untyped")
	r.wantListed("readings/latest?older_than=96h", "due/monthly", "never")
	r.expect("readings/latest?older_than=3d&label.region=north", 200, `{"series":[{"site":"never","meter":"","address":"","points":[]}],`)
	r.expect("readings/latest?older_than=3d&site=due", 200, `"points":[{"time":"2026-11-01T00:00:00+01:00","value":7}]`)
	var sites []string
	for _, row := range r.file("readings/latest?older_than=3d") {
		sites = append(sites, row["site"])
	}
	r.same("the file", sites, "[due never old old]")
	for _, bad := range []string{"3", "0d", "-1h", "three days", ""} {
		r.expect("readings/latest?older_than="+url.QueryEscape(bad), 400, "such as 3d")
	}
	r.expect("readings/latest?older_than=3d&days=7", 400, "cannot be given with from, to or days")
}

func TestGapsAreFoundAtTheIntervalOfEachType(t *testing.T) {
	r := newBillingRig(t)
	for _, series := range []string{"S/hourly", "S/untyped"} {
		r.report(series, "2026-11-01", time.Hour, rising(1, 1, 22))
	}
	r.configure("types: {h: {meters: [hourly], kind: register, every: 1h}}")
	const day = "readings/gaps?from=2026-11-01&to=2026-11-01"
	r.expect(day, 200, `"meter":"hourly","address":"","gaps":[{"from":"2026-11-01T22:00:00+01:00","to":"2026-11-02T00:00:00+01:00","slots":2}]},`+
		`{"site":"S","meter":"untyped","address":"","gaps":[]}`)
	r.expect(day+"&every=6h&meter=hourly", 200, `"gaps":[]`)
}

func TestTheMenusOfThePageComeFromTheConfiguration(t *testing.T) {
	r := newBillingRig(t)
	r.expect("meters", 200, `{"timezone":"Europe/Amsterdam","slot":"1d","keep":"all","types":[],"tariffs":[],"labels":[],"catalog":null,"caveats":[]}`)
	r.saveCatalog("site,region\nS1,south\nS2,north\nS3,\n")
	r.configure("types: {power: {meters: [E-*], kind: interval, every: 15m, unit: kWh}}\ntariffs: {home: {bands: {day: Mon-Fri 07:00-22:00}}}" + withCatalog)
	r.expect("meters", 200, `"types":[{"name":"power","meters":["E-*"],"kind":"interval","every":"15m","stamp":"start","unit":"kWh"}],`+
		`"tariffs":[{"name":"home","bands":["day","other"]}],"labels":[{"name":"region","count":2,"values":["north","south"]}],"catalog":{"rows":3,`)
}
