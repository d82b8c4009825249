package browser_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

const (
	token  = "a-token-for-the-page"
	markup = "<img src=x onerror=alert(1)>"
)

// The steps share a browser and build on each other, so they are not subtests.
func TestBrowserWalksUsageAndCaveats(t *testing.T) {
	testenv.RequireReal(t)
	t.Parallel()
	zone := zoneAtNoon(t)
	stack := apptest.New(t, "http.token="+token, "timezone="+zone.String())
	server := stack.Start()
	// Behind every other zone, so that a midnight converted to it falls on the day before.
	b := openBrowser(t, "Etc/GMT+12")
	today := time.Now().In(zone)

	b.do(chromedp.Navigate(server.URL))
	b.press("#token", "wrong"+kb.Enter)
	b.see("#refused", "The server refused that token.")
	b.press("#token", token+kb.Enter)
	b.see(".first-steps h2", "No use has been counted yet")

	sendUsage(stack, today)
	stack.Send(stack.Readings, 0, `{"site":"S1","meter":"A","time":"2025-01-01","value":1}`, `{"site":"S1","meter":"A","time":"2025-02-01","value":32}`)
	server.CatchUp()
	b.press("#refresh", kb.Enter)
	walkUsage(b, today)
	checkOldMetersWithNoType(b)
	checkCharts(b)

	b.press(`nav a[href="#health"]`, kb.Enter)
	b.see(".summary strong", "Nothing is wrong.")
	b.see(".causes p", "None. No fault is known that could make an answer wrong.")
	stack.Send(stack.Readings, 0, "not json")
	server.CatchUp()
	b.press("#refresh", kb.Enter)
	b.see(".tile strong", "0", "0", "1", "0")
	b.see("td .badge.bad", "malformed")
	b.see(".summary strong", "Some answers are flagged “records rejected”.")

	server.Stop()
	walkCaveats(b, loseRecords(b, stack))
}

// zoneAtNoon returns a zone for the app, whose day cannot end during the test.
func zoneAtNoon(t *testing.T) *time.Location {
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func sendUsage(stack *apptest.Stack, today time.Time) {
	use := func(key string, daysAgo int, count int64) string {
		return fmt.Sprintf(`{"key":%q,"time":%q,"count":%d}`, key, today.AddDate(0, 0, -daysAgo).Format(time.DateOnly), count)
	}
	records := []string{use(markup, 40, 1), use("=1+1", 35, 1), `{"gauges":{"heap":3817865216}}`}
	for daysAgo := range 41 {
		records = append(records, use("live", daysAgo, int64(1000+daysAgo)))
	}
	for i := range 30 {
		records = append(records, use(fmt.Sprintf("other.%02d", i), 0, 1))
	}
	stack.Send(stack.Usage, 0, records...)
}

func walkUsage(b *browser, today time.Time) {
	const keys = ".keys td.key a"
	b.see(".tile strong", "33", "2", "0", "31", "0", "0", "0")
	b.see(".notice")
	b.see(".gauges td.number", "3,817,865,216")

	// Next shows the top of the next page, and Back returns to where the user was.
	b.do(chromedp.EmulateViewport(1280, 500))
	b.click("#keys-next", 1)
	b.see(".keys .pager span", "26–33 of 33")
	b.await(`Math.abs(Math.round(document.querySelector('.keys').getBoundingClientRect().top))`, "0")
	b.back()
	b.see(".keys .pager span", "1–25 of 33")
	b.await(`Math.abs(document.querySelector('#keys-next').getBoundingClientRect().bottom - innerHeight) < 2`, "true")
	b.do(chromedp.EmulateViewport(1280, 900))

	b.press("#tile-unused", kb.Enter)
	b.see(keys, markup, "=1+1")
	b.await(`document.querySelector('img[src="x"]')`, "null")
	b.await("location.hash", "#usage?category=config&state=unused")
	b.do(chromedp.Reload())
	b.see(keys, markup, "=1+1")

	if file := b.awaitDownload("#report-csv", "config-report.csv", "\n'=1+1,,unused"); strings.Contains(file, "live") {
		b.t.Errorf("the download ignores the filter: %q", file)
	}

	// A window longer than the history must call nothing unused.
	b.choose("#days", "90")
	b.see(".notice li b", "Short history.")
	b.see(".tile strong", "33", "0", "0", "33", "0", "0", "0")
	b.see(".keys .empty strong", "No key matches")
	b.back()
	b.see(keys, markup, "=1+1")

	b.press("#tile-all", kb.Enter)
	b.press("#search", "LIV")
	b.see(keys, "live")
	b.press("#key-live", kb.Enter)
	b.seePart(".readers", "Its readers are not known")
	b.press("#history", kb.ArrowLeft)
	b.see("dialog .tip", today.AddDate(0, 0, -1).Format("Mon 2 Jan 2006")+" 1,001")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await("location.hash", "#usage?category=config&q=LIV")
}
