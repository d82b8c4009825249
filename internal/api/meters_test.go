package api

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

// awaitBill waits for the catalog to be read again.
func (r *billingRig) awaitBill(parameters, want string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		if got := r.bill(parameters).String(); got != want {
			return fmt.Errorf("%s:\n got %s\nwant %s", parameters, got, want)
		}
		return nil
	})
}

func TestTheCatalogGivesTypesMultipliersLabelsAndDates(t *testing.T) {
	r := newBillingRig(t)
	r.report("S1/E-1", "2026-11-01", oneDay, rising(100, 1, 31))
	r.report("S1/X", "2026-11-01", oneDay, rising(100, 2, 31))
	r.report("S2/E-old", "2026-10-01", oneDay, rising(100, 1, 32))
	r.report("S2/E-new", "2026-11-01", oneDay, rising(100, 5, 31))
	r.saveCatalog(`site,meter,type,multiplier,until,region
S1,E-1,,40,,north
S1,X,power,,,north
S2,E-old,,,2026-10-31,south
S2,E-new,,,,south
S3,E-9,,,,west`)
	r.configure(dailyTypes + withCatalog)
	r.wantBill(november+"&label.region=north", "S1 E-1 1200 kWh complete; S1 X 60 kWh complete")
	b := r.wantBill(november+"&group_by=label.region", "1260 kWh complete; 150 kWh complete; null kWh missing gap")
	r.same("labels", b.Rows[1].Labels, "map[region:south]")
	r.same("the file", r.file("consumption?group_by=label.region&" + november)[1]["label.region"], "south")
	r.wantBill(november+"&site=S3", "S3 E-9 null kWh missing gap")
}

func TestACatalogThatCannotBeReadShowsInTheAnswersThatNeedIt(t *testing.T) {
	r := newBillingRig(t)
	r.report("S1/E-1", "2026-11-01", oneDay, rising(100, 1, 31))
	r.configure(dailyTypes + withCatalog)
	r.expect("consumption?"+november, 503, "readings.catalog) has never loaded")
	r.expect("series?label.region=north", 503, "no such file")
	r.expect("series?q=s1", 200, `"caveats":[{"code":"stale_catalog","message":"This answer lacks the catalog's labels`)

	r.saveCatalog("site,multiplier\nS1,2\n")
	testenv.Eventually(t, func() error {
		if w := r.get("consumption?" + november); !strings.Contains(w.Body.String(), `"value":60,`) {
			return fmt.Errorf("got %s", w.Body)
		}
		return nil
	})
	r.check(os.Remove(r.catalogFile))
	r.awaitBill(november, "S1 E-1 60 kWh doubtful stale_catalog; caveat stale_catalog")
	for _, target := range []string{"series?q=", "readings/latest?older_than=3d", "readings/gaps", "meters", "caveats"} {
		r.expect(target, 200, `"code":"stale_catalog"`)
	}
	for _, target := range []string{"readings", "readings/latest", "readings/gaps?every=1d"} {
		r.expect(target, 200, `"caveats":[]`)
	}
	r.saveCatalog("site,multiplier\nS1,3\n")
	r.awaitBill(november, "S1 E-1 90 kWh complete")

	r.saveCatalog("site,multiplier\n")
	r.awaitBill(november, "S1 E-1 90 kWh doubtful stale_catalog; caveat stale_catalog")
	r.expect("consumption?"+november, 200, "it has lost all its rows")
	r.configure(dailyTypes + withCatalog)
	r.wantBill(november, "S1 E-1 30 kWh complete")
}

func TestABadRowOfTheCatalogFlagsOnlyItsSeries(t *testing.T) {
	r := newBillingRig(t)
	for _, site := range []string{"S1", "S2"} {
		r.report(site+"/E-1", "2026-11-01", oneDay, rising(100, 1, 31))
	}
	r.saveCatalog("site,multiplier\nS1,forty\nS2,2\n")
	r.configure(dailyTypes + withCatalog)
	r.wantBill(november, "S1 E-1 30 kWh doubtful bad_catalog_row; S2 E-1 60 kWh complete; caveat bad_catalog_row")
	r.expect("consumption?"+november, 200, `Line 2 of the file in readings.catalog, for the site \"S1\", has the multiplier \"forty\"`)
	r.wantBill(november+"&site=S2", "S2 E-1 60 kWh complete")
}
