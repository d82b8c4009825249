package api

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

const benchSites = 100_000

// largeFleet has daily registers, and a catalog that gives each a customer and a region.
func largeFleet(b *testing.B, days int) *billingRig {
	testenv.RequireReal(b)
	r := billingRigOn(newMeterRigKeeping(b, 64, true))
	r.registers(benchSites, days)
	var catalog strings.Builder
	catalog.WriteString("site,meter,customer,region\n")
	for site := range benchSites {
		fmt.Fprintf(&catalog, "site-%d,power,Customer %d BV,region-%d\n", site, site*7, site%12)
	}
	r.saveCatalog(catalog.String())
	r.configure("types: {power: {meters: [power], kind: register, unit: kWh}}\ncatalog: {file: '${CATALOG}'}")
	r.expect("meters", 200, `"rows":100000`)
	return r
}

// BenchmarkSearch asks for the first 20 matches among 100,000 series, as the page does for each letter typed.
func BenchmarkSearch(b *testing.B) {
	r := largeFleet(b, 2)
	for _, c := range []struct{ name, text, want string }{
		{"all", "cust", `"site":"site-0"`}, {"some", "e-999", `"site":"site-99900"`}, {"one", "699993+bv", `"site":"site-99999"`}, {"none", "zz", `"series":[]`},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				r.expect("series?limit=20&q="+c.text, 200, c.want)
			}
		})
	}
}

// BenchmarkMonthlyConsumption downloads January's rows for 100,000 sites as CSV.
func BenchmarkMonthlyConsumption(b *testing.B) {
	r := largeFleet(b, 100)
	request := httptest.NewRequest(http.MethodGet, "http://127.0.0.1/v1/consumption?from=2026-01-01&to=2026-01-31&format=csv", nil)
	for b.Loop() {
		right := 0
		r.handler.ServeHTTP(partWriter{httptest.NewRecorder(), func(part []byte) { right += bytes.Count(part, []byte(",383.47,1,complete,")) }}, request)
		if right != benchSites {
			b.Fatalf("%d right rows, want %d", right, benchSites)
		}
	}
}
