package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

const (
	listedKeys = ".keys td.key a"
	// longKey has no place at which a line would break by itself.
	longKey = "shop.recommendations_fallback_provider_connection_timeout_milliseconds"
)

// The steps share a browser and a fleet of services, so they are not subtests.
func TestBrowserSaysWhetherAKeyCanBeDeleted(t *testing.T) {
	testenv.RequireReal(t)
	t.Parallel()
	today := time.Now().In(zoneAtNoon(t))
	stack := newFleet(t, today)
	server := stack.Start()
	server.CatchUp()
	front := newSlowFront(t, server.URL)
	b := openBrowser(t, "Etc/GMT+12")

	b.do(chromedp.Navigate(front.URL))
	b.await("location.hash", "#usage?category=config")
	checkGroupsAndSearch(b)
	checkKeyDialog(b, today)
	checkEnvironments(b)
	checkServices(b, today)
	checkPhone(b)
	checkSlowReplies(b, front, stack, server)
	checkRedisOutage(b, stack)
	checkFailedBackfill(b, stack)

	// A key that no catalog has is in no group.
	stack.Send(stack.Usage, 0, `{"key":"stray"}`)
	server.CatchUp()
	b.open("usage?category=config")
	b.choose("#group", "none")
	b.see(listedKeys, "stray")

	// This category has a catalog, and no use.
	b.choose("#category", "flags")
	b.see(".keys td:is(.key, .state) > :first-child", "dark_mode", "Unknown")
}

// newFleet has three services. shop reports every day, in two environments. A service with markup
// for a name stopped 20 days ago, and so did cron, which is retired.
func newFleet(t *testing.T, today time.Time) *apptest.Stack {
	dir := t.TempDir()
	for name, keys := range map[string]string{
		"shop.properties":   "shop.live shop.old shop.staged shop.invoice shop.standby " + longKey,
		"search.properties": "search.live search.old",
		"flags.csv":         "key dark_mode",
	} {
		end := map[string]string{".properties": "=1\n", ".csv": "\n"}[filepath.Ext(name)]
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(keys+" ", " ", end)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	stack := apptest.New(t, "timezone="+today.Location().String(),
		"usage.catalogs.config.files="+filepath.Join(dir, "*.properties"), "usage.catalogs.config.group={file}",
		"usage.catalogs.flags.files="+filepath.Join(dir, "flags.csv"),
		"usage.rules.config.keep.*standby=Needed in a failover "+markup, "usage.rules.config.retired=cron")

	var records []string
	read := func(service, env, key string, from, until int) {
		for daysAgo := from; daysAgo >= until; daysAgo-- {
			records = append(records, fmt.Sprintf(`{"service":%q,"env":%q,"key":%q,"time":"%sT09:30:00"}`,
				service, env, key, today.AddDate(0, 0, -daysAgo).Format(time.DateOnly)))
		}
	}
	read("shop", "prod", "shop.live", 50, 0)
	read("shop", "prod", "search.live", 50, 0)
	read("shop", "prod", "shop.old", 40, 40)
	read("cron", "prod", "shop.old", 45, 45)
	read("cron", "prod", "shop.live", 50, 20)
	read("shop", "staging", "shop.staged", 50, 12)
	read("shop", "staging", "shop.staged", 9, 0)
	read(markup, "prod", "shop.live", 50, 20)
	read(markup, "prod", "shop.invoice", 35, 35)
	stack.Send(stack.Usage, 0, records...)
	return stack
}

// seeTiles waits for the numbers of all, unused, unknown, active, kept, new and unlisted keys.
func (b *browser) seeTiles(numbers string) {
	b.t.Helper()
	b.see(".tile strong", strings.Fields(numbers)...)
}

func checkGroupsAndSearch(b *browser) {
	b.seeTiles("8 3 1 3 1 0 0")
	b.choose("#group", "=shop")
	b.seeTiles("6 2 1 2 1 0 0")
	b.click("#tile-unused", 1)
	b.see(listedKeys, longKey, "shop.old")
	b.seePart(".keys .reason", "Check this first. Its file gives no creation time")
	b.seeTiles("6 2 1 2 1 0 0")
	if file := b.awaitDownload("#report-csv", "config-report.csv", "\nshop.old,shop,unused"); strings.Count(file, "\n") != 3 {
		b.t.Errorf("the download does not have a header and the table's two keys: %q", file)
	}

	b.press("#search", "search.li")
	b.await("location.hash", "#usage?category=config&group=shop&state=unused&q=search.li")
	b.press("#search", "ve ")
	b.await("location.hash", "#usage?category=config&group=shop&state=unused&q=search.live")
	b.see(".keys .empty strong", "The filter on the state Unused and the group shop hides 1 key with this text")
	b.click("#widen", 1)
	b.see(listedKeys, "search.live")

	// One step back restores the filters, and a second undoes all the typing.
	b.back()
	b.see("#widen", "Search all keys")
	b.back()
	b.see(listedKeys, longKey, "shop.old")
	b.await(`document.querySelector('#search').value`, "")

	b.click("#tile-kept", 1)
	b.see(".keys td.key", "shop.standby Needed in a failover "+markup)
}

func date(today time.Time, daysAgo int) string {
	return today.AddDate(0, 0, -daysAgo).Format("2 Jan 2006")
}

func checkKeyDialog(b *browser, today time.Time) {
	readAt := func(daysAgo int) string {
		return date(today, daysAgo) + ", 09:30 " + strings.Replace(today.Format("Z07:00"), "Z", "UTC", 1)
	}
	b.click("#tile-unused", 1)
	b.click(`[id="key-shop.old"]`, 1)
	b.see(".answer > p:first-child > *", "Unused", "You can delete it, unless it is read less often than once in 30 days.")
	b.see(".facts div:first-child dd", date(today, 40)+", 40 days ago")
	b.see(".note") // its use shows that it is older than the window
	b.see(".readers tbody tr", "shop prod Reporting "+readAt(40), "cron prod Retired "+readAt(45))

	// The link opens the same key in a fresh page, without the filters of the list.
	b.await(`void (navigator.clipboard.writeText = async (text) => { window.copied = new URL(text).hash; })`, "undefined")
	b.click("#copy-link", 1)
	b.await("window.copied", "#usage?category=config&key=shop.old")
	b.click("#close", 1)
	b.await("location.hash + document.activeElement.id", "#usage?category=config&group=shop&state=unused"+"key-shop.old")
	b.open("usage?category=config&key=shop.invoice")
	b.do(chromedp.Reload())
	b.see(".answer > p:first-child > *", "Unknown", "Do not delete it yet.")
	b.seePart(".answer .why", markup)
	b.see(".readers tbody tr", markup+" prod Silent "+readAt(35))
	b.await(`document.querySelector('img[src="x"]')`, "null")

	b.open("usage?category=config&key=search.old")
	b.seePart(".note", "Check this first. Its file gives no creation time")

	b.open("usage?category=config&key=never_heard_of")
	b.see(".readers p", "No service has ever reported a use of it.")
	b.see(".answer .badge", "Unknown")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await("location.hash", "#usage?category=config")
}

func checkEnvironments(b *browser) {
	b.choose("#env", "prod")
	b.seeTiles("8 4 1 2 1 0 0")
	b.awaitDownload("#report-csv", "config-report.csv", "\nshop.staged,shop,unused")
	b.click(`[id="key-shop.staged"]`, 1)
	b.seePart(".answer", "You can delete it in prod,")
	b.see(".elsewhere strong", "It is in use outside prod.")
	b.see(".readers td.env", "staging")
	b.back()
	b.see("dialog")
	b.choose("#env", "")
}

func checkServices(b *browser, today time.Time) {
	b.click("#tab-services", 1)
	b.see(".services h2", "1 silent, 2 reporting, 1 retired")
	b.see(".services td:is(.name, .env, .state)", markup, "prod", "Silent", "shop", "prod", "Reporting", "shop", "staging", "Reporting", "cron", "prod", "Retired")
	b.see(".services td.time", date(today, 20)+", 20 days ago", "Today", "Today", date(today, 20)+", 20 days ago")
	b.seePart(".services tr:nth-child(3) td.days", "Nothing on 2 days")
	// The two days without a report, 11 and 10 days ago, are the window's 19th and 20th.
	b.await(`((band) => [band.offsetLeft, band.offsetWidth].map((pixels) => Math.round(30 * pixels / band.parentElement.offsetWidth)))(
		document.querySelector('.services tr:nth-child(3) .missed'))`, "18,2")
	b.choose("#env", "staging")
	b.see(".services td.env", "staging")
	b.awaitDownload("#services-csv", "config-services.csv", "\nshop,staging,")
}

func checkPhone(b *browser) {
	b.do(chromedp.EmulateViewport(360, 740))
	// Nothing needs scrolling sideways, and each name has most of the screen's width.
	for fragment, names := range map[string]string{
		"usage?category=config":              ".keys td:is(.key, .group), #search, #group",
		"usage?category=config&tab=services": ".services td.name",
		"usage?category=config&key=shop.old": "#key-name, .readers td.name",
		"readings":                           "#search",
	} {
		b.open(fragment)
		b.await(fmt.Sprintf(`((names) => names.length > 0 && names.every((e) => e.offsetWidth > 290))([...document.querySelectorAll(%q)])`, names), "true")
		b.settle()
		b.await(`[...document.querySelectorAll('html, .scroll, dialog')].filter((e) => e.scrollWidth > e.clientWidth).length`, "0")
	}
	b.do(chromedp.EmulateViewport(1280, 900))
}
