package browser_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// slowFront stands between the browser and the app, and can hold back the API's replies.
type slowFront struct {
	URL  string
	gate atomic.Pointer[chan struct{}] // nil unless requests are held
}

func newSlowFront(t *testing.T, target string) *slowFront {
	address, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	front, proxy := &slowFront{}, httputil.NewSingleHostReverseProxy(address)
	// The page cancels the requests that it no longer needs, which is not worth a log line.
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gate := front.gate.Load(); gate != nil && strings.HasPrefix(r.URL.Path, "/v1/") {
			select {
			case <-*gate:
			case <-r.Context().Done():
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	front.URL = server.URL
	return front
}

// hold keeps requests waiting until release is called.
func (f *slowFront) hold() (release func()) {
	gate := make(chan struct{})
	f.gate.Store(&gate)
	return func() {
		f.gate.Store(nil)
		close(gate)
	}
}

func checkSlowReplies(b *browser, front *slowFront, stack *apptest.Stack, server *apptest.Instance) {
	// While one key loads, nothing of the key before it is shown or can be downloaded.
	b.open("usage?category=config&key=shop.live")
	b.see("#history-csv", "Download CSV")
	b.see(".answer .badge", "Active")
	b.click("#close", 1)
	b.await("location.hash", "#usage?category=config")
	b.settle()
	release := front.hold()
	b.click(`[id="key-shop.old"]`, 1)
	b.see("#key-name, dialog .region > *", "shop.old", "Loading…", "Loading…")
	release()
	b.see(".answer .badge", "Unused")

	// An answer that took 20 seconds is asked for again, though not as soon as a quick one.
	b.open("usage?category=config&state=unused&group=shop")
	b.see(listedKeys, longKey, "shop.old")
	b.settle()
	release = front.hold()
	b.click("#refresh", 1)
	b.skip(20 * time.Second)
	release()
	b.settle()
	b.await(`/^As of \d\d:\d\d:\d\d$/.test(document.querySelector('.top .as-of').innerText)`, "true")
	b.await(`/Refreshed every [345] min/.test(document.querySelector('.top .as-of').title)`, "true")
	stack.Send(stack.Usage, 0, `{"key":"shop.old","service":"shop","env":"prod"}`)
	server.CatchUp()
	b.skip(5 * time.Minute)
	b.see(listedKeys, longKey)

	// While a refresh hangs, the answer on the screen is marked as old.
	b.open("health")
	b.see(".tile .badge.good", "Caught up")
	b.settle()
	release = front.hold()
	b.skip(2 * time.Minute)
	b.seePart(".top .as-of", "Out of date")
	b.see(".late .tile .badge.good", "Caught up")
	release()
	b.see(".late")
}

// checkFailedBackfill runs a job whose table has lost a column since its last run.
func checkFailedBackfill(b *browser, stack *apptest.Stack) {
	const job = "backfill.jobs.history."
	db := testenv.SQLite(b.t)
	stack.Set(job+"dsn="+db.DSN, job+"table=reading",
		job+"columns.id=id", job+"columns.time=read_at", job+"columns.meter=meter", job+"columns.value=kwh")
	run := app.Backfill{Config: stack.Config(), Logger: slog.New(slog.DiscardHandler), Out: io.Discard}
	for i, change := range []string{"CREATE TABLE reading (id INTEGER PRIMARY KEY, read_at, meter, kwh)", "ALTER TABLE reading DROP COLUMN kwh"} {
		if _, err := db.DB.Exec(change); err != nil {
			b.t.Fatal(err)
		}
		if err := run.Run(b.ctx, backfill.RunOptions{}); (err == nil) != (i == 0) {
			b.t.Fatalf("the run after %s ended with %v", change, err)
		}
	}
	b.open("health")
	b.seePart(".summary.bad > strong", "The backfill history has failed.")
	b.seePart(".summary li", `no column "kwh"`)
}

func checkRedisOutage(b *browser, stack *apptest.Stack) {
	b.do(chromedp.Reload())
	b.see(".tile .badge.good", "Caught up")
	b.settle()
	stack.Redis.Save()
	stack.Redis.Stop()

	// The old figures must not stay to pass for present ones.
	b.skip(time.Minute)
	b.see(".tile")
	outage := "Redis at " + stack.Redis.Addr + " cannot answer"
	b.see(".notice strong", outage+".")
	b.open("usage?category=config&state=unused&group=shop")
	b.see(".report", "This could not be loaded.")
	b.see(".trouble strong", "Some answers could not be loaded. The page keeps trying.")
	b.settle()
	b.click(".retry", 2)
	b.settle()
	// The second click cancels the first one's requests, which is no failure.
	b.await(`[...document.querySelectorAll('.trouble li')].map((item) => item.innerText.split(': ')[0])`, outage)

	stack.Redis.Start()
	testenv.Eventually(b.t, func() error {
		b.skip(time.Minute)
		return b.check(`document.querySelectorAll('.unavailable, .trouble .notice').length`, "0")
	})
	b.seePart(".keys", longKey)
}
