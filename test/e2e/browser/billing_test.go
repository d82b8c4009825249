package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

const (
	november = "readings?range=dates&from=2025-11-01&to=2025-11-30"
	korenaar = "De Gouden Korenaar"
	// billLines are the names, figures and statuses in the table of a site or of the fleet.
	billLines  = ".upper td :is(a, .badge), .upper td.meter > b, .upper td.used > :first-child"
	meterTotal = ".lead .headline strong"
	periods    = ".periods td.meter"
)

// The steps share a browser and a fleet of meters, so they are not subtests.
func TestBrowserPreparesABillingRun(t *testing.T) {
	testenv.RequireReal(t)
	t.Parallel()
	server := newMeterFleet(t).Start()
	server.CatchUp()
	// Behind the app's zone, so that a midnight converted to it falls on the day before.
	b := openBrowser(t, "Etc/GMT+12")

	b.do(chromedp.Navigate(server.URL + "/#" + november))
	checkFleet(b)
	checkSiteSearch(b)
	checkZoom(b)
	checkFields(b)
	checkMeterWithNoType(b)
	checkReleasedLinks(b)
	checkBillsOnAPhone(b)
}

// newMeterFleet has daily readings from 1 November to 1 December 2025.
func newMeterFleet(t *testing.T) *apptest.Stack {
	catalog := filepath.Join(t.TempDir(), "meters.csv")
	rows := "site,meter,region\n" + korenaar + ",E-1,north\n" + korenaar + ",W-1,north\nVisser Bakery 1,E-2,south\nVisser Bakery 1,E-3,south\n" +
		"Visser Bakery 12,E-4,south\n" + markup + ",E-5," + markup + "\n"
	if err := os.WriteFile(catalog, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	stack := apptest.New(t, "timezone=Europe/Amsterdam", "readings.keep=all", "readings.catalog.file="+catalog,
		"readings.types.power.meters=E-*", "readings.types.power.kind=register", "readings.types.power.unit=kWh",
		"readings.types.water.meters=W-*", "readings.types.water.kind=register", "readings.types.water.unit=m3",
		"readings.tariffs.week.bands.weekend=Sat-Sun")
	var records []string
	for day := range 31 {
		date := fmt.Sprintf("2025-%02d-%02d", 11+day/30, 1+day%30)
		read := func(site, meter, address, values string, args ...any) {
			records = append(records, fmt.Sprintf(`{"site":%q,"meter":%q,"address":%q,"time":%q,%s}`, site, meter, address, date, fmt.Sprintf(values, args...)))
		}
		// No double holds this meter's use. It is not read on 10 and 11 November.
		if day != 9 && day != 10 {
			read(korenaar, "E-1", "7 Stationsplein", `"value":"%d000000000000.%06d"`, day+1, day)
		}
		if day < 20 {
			read(korenaar, "W-1", "7 Stationsplein", `"value":%d`, 100+10*day)
		}
		// It is replaced on 15 November.
		read("Visser Bakery 1", "E-2", "", `"value":%d`, (9000+5*day)%9074)
		read("Visser Bakery 1", "E-3", "", `"value":%d`, 100+day)
		read("Visser Bakery 12", "E-4", "", `"values":{"peak":%d,"low":%d}`, 100+3*day, 100+2*day)
		read("Gym", "X-1", "", `"value":%d`, 4+day%2*2)
	}
	stack.Send(stack.Readings, 0, records...)
	return stack
}

func checkFleet(b *browser) {
	b.see(".subject h2", "November 2025")
	b.see(".upper .tile strong", "4", "0", "4", "8")
	b.see(billLines, markup+" · E-5", "–", "Missing", korenaar+" · W-1", "190 m3", "Partial",
		"Gym · X-1", "–", "No type", "Visser Bakery 1 · E-2", "145 kWh", "Doubtful")
	b.seePart(".listed", "The figure covers only 63.33% of the period.")
	b.seePart(".silent", "It has never reported")
	b.see(".largest td.used", "30,000,000,000,000.00003 kWh", "145 kWh", "90 kWh", "60 kWh", "30 kWh", "190 m3")
	b.await(`document.querySelector('img[src="x"]')`, "null")
	file := b.awaitDownload("#billing-csv", "consumption_2025-11-01_2025-11-30.csv", ",30000000000000.00003,1,complete,")
	if lines := strings.Count(file, "\n"); lines != 1+8 {
		b.t.Errorf("the billing run has %d lines: %s", lines, file)
	}

	b.press("#group-southkWh", kb.Enter)
	b.see(".upper .tile strong", "1", "0", "3", "4")
	b.see(".totals td.used", "325 kWh")
	b.press("#all-labels", kb.Enter)
	b.press("#earlier", kb.Enter)
	b.see(".subject h2", "October 2025")
	b.seePart(".uncounted", "meters that began to report only after this period")
	// These meters began in November, so the list has them and the counts do not.
	b.open("readings?range=dates&from=2025-10-01&to=2025-10-31&label.region=south")
	b.seePart("#tile-attention", "See the list below")
	b.back()
	b.seePart(".subject p", "All meters")
	b.back()
	b.see(".subject h2", "November 2025")
}

func checkSiteSearch(b *browser) {
	// Two customers whose names begin alike are a choice, and are never added up.
	b.press("#search", "visser bakery 1 ")
	b.see(".sites b", "Visser Bakery 1", "Visser Bakery 12")
	b.see(".used")
	b.press("#site-0", kb.Enter)
	b.see(billLines, "E-2", "145 kWh", "Doubtful", "E-3", "30 kWh", "Complete", "Total in kWh", "175 kWh", "Doubtful")
	b.see(".plot .marked", "Reset")
	b.choose("#tariff", "week")
	b.see(".upper tr:nth-child(2) .band", "weekend 10 kWh", "other 20 kWh")
	b.back()
	b.back()
	b.see(".sites b", "Visser Bakery 1", "Visser Bakery 12")
	b.back()
	b.see(".subject h2", "November 2025")
	b.await(`document.querySelector('#search').value`, "")

	b.press("#search", "STATIONSPL")
	b.see(".sites b", korenaar)
	b.press("#site-0", kb.Enter)
	b.see(billLines, "E-1", "30,000,000,000,000.00003 kWh", "Complete", "W-1", "190 m3", "Partial")
}

func checkZoom(b *browser) {
	b.see(".plot .marked", "Estimated")
	b.hover("#use", 9.5/30)
	b.seePart(".tip", "Mon 10 Nov 2025\n1,000,000,000,000.000001 kWh\nNo reading falls on its start or end")
	b.press("#zoom-out", kb.Enter)
	b.see(".lead .label", "2025")
	b.see(".periods tr:nth-child(11) td.meter", "November 2025")
	b.press("#use", kb.ArrowLeft+kb.Enter)
	b.see(".lead .label", "November 2025")
	b.click("#use", 1)
	b.see(meterTotal, "28")
	b.see(".periods tr:nth-child(2) .number", "2,000,000,000,000.000001")
	b.await(`document.querySelectorAll('.plot .gap').length`, "1")

	// A part of a month is not called by the month's name.
	b.open("readings?range=dates&from=2025-11-27&to=2025-12-02&site=Visser+Bakery+1&meter=E-3&step=month")
	b.see(periods, "27 Nov to 30 Nov 2025", "1 Dec to 2 Dec 2025")
}

// checkFields looks at a meter that has only named values.
func checkFields(b *browser) {
	b.open(november + "&site=Visser+Bakery+12")
	b.see(".meter-panel h2, "+meterTotal, "Meter E-4 · low", "60 kWh")
	b.press(`.upper a[href$="field=peak"]`, kb.Enter)
	b.see(".meter-panel h2, "+meterTotal, "Meter E-4 · peak", "90 kWh")
	b.back()
	b.see(".upper [aria-current], .meter-panel h2, "+meterTotal, "E-4 · low", "Meter E-4 · low", "60 kWh")
	if file := b.awaitDownload("#meter-csv", "consumption_Visser-Bakery-12_E-4_low_2025-11-01_2025-11-30_by-day.csv", ",low,"); strings.Contains(file, "peak") {
		b.t.Errorf("the download has another field: %s", file)
	}
}

func checkMeterWithNoType(b *browser) {
	b.open(november + "&site=Gym")
	b.see(".question .tile:has(.badge) b", "An amount per interval")
	b.see(meterTotal + ", .plot")
	b.press("#kind-interval", kb.Enter)
	b.see(meterTotal, "150")
	b.seePart(".question pre", `{meters: ["X-1"], kind: interval, every: 1d, stamp: start}`)
}

func checkReleasedLinks(b *browser) {
	for _, link := range []struct{ rest, want string }{
		{"&site=Gym&agg=sum&step=month&pick=sum", "150"},
		{"&site=Visser&prefix=1&pick=site%3DVisser%2BBakery%2B12%26meter%3DE-4%26address%3D&field=peak&agg=delta", "90 kWh"},
		{"&meter=X-1&agg=avg&step=week", "5"},
		{"&site=Visser+Bakery+1&meter=E-3&step=none", "30"},
		// The meter's own type wins over the link's idea of it.
		{"&site=Visser+Bakery+1&meter=E-3&agg=sum", "30 kWh"},
	} {
		b.open(november + link.rest)
		b.see(meterTotal, link.want)
	}
	b.open("readings?site=Visser+Bakery+12&range=all&step=year")
	b.see(".periods tr:first-child td.used", "60 kWh")
}

func checkBillsOnAPhone(b *browser) {
	b.do(chromedp.EmulateViewport(360, 740))
	for _, view := range []string{"", "&q=bakery", "&site=De+Gouden+Korenaar", "&site=Gym&kind=interval"} {
		b.open(november + view)
		b.settle()
		b.await("innerWidth === 360 && document.documentElement.scrollWidth <= innerWidth", "true")
	}
}

// checkOldMetersWithNoType looks at an app with no types, whose only meter was last read on 1 February 2025.
func checkOldMetersWithNoType(b *browser) {
	b.open("readings")
	b.see(".subject h2", "January 2025")
	b.see(billLines, "S1 · A", "–", "No type")
	b.press("#kind-register", kb.Enter)
	b.see(".largest td.used", "31")
	b.awaitDownload("#billing-csv", "consumption_2025-01-01_2025-01-31.csv", ",31,1,complete,")

	// The answer goes along to the site, which says that its figures rest on it.
	b.press(".largest a", kb.Enter)
	b.see(billLines, "A", "31", "Complete")
	b.seePart(".upper .notice", "These figures take each reading as a running total")
	b.see(meterTotal, "31")

	b.open("readings?range=month")
	b.see("#last-month-read", "Show January 2025")
}
