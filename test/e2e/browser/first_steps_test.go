package browser_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestBrowserLeadsAnEmptyInstallationToItsFirstRecords(t *testing.T) {
	testenv.RequireReal(t)
	t.Parallel()
	topic := testenv.Name(t)
	stack := apptest.New(t, "usage.topics="+topic, "timezone="+zoneAtNoon(t).String())
	server := stack.Start()
	b := openBrowser(t, "UTC")

	b.do(chromedp.Navigate(server.URL))
	b.seePart(".first-steps", "Kafka has no topic "+topic)
	b.open("health")
	b.see(".tile .badge", "Topic missing")
	b.see(".summary strong", "Kafka has no topic "+topic+".")

	stack.Kafka.CreateNamedTopic(b.t, topic, 1)
	stack.Send(topic, 0, `{"name":"a"}`)
	server.Await("/v1/rejects", "rejects.#", "1")
	b.open("usage")
	b.seePart(".first-steps .rejected", "A record in "+topic+" was rejected")
	sendSample(b, server)
	b.see(listedKeys, "my.first.key")

	b.open("readings")
	b.seePart(".first-steps", "The consumer reads "+stack.Readings)
	sendSample(b, server)
	b.press("#kind-register", kb.Enter)
	b.see(".largest td.used", "12.5")
}

// sendSample makes the request of the curl command that the page shows.
func sendSample(b *browser, server *apptest.Instance) {
	b.t.Helper()
	command := b.text(".first-steps pre")
	words := regexp.MustCompile(`^curl '([^']+)' -d '([^']+)'$`).FindStringSubmatch(command)
	if words == nil || !strings.HasPrefix(words[1], server.URL) {
		b.t.Fatalf("the page's command is %q", command)
	}
	if status, body, err := server.Do(http.MethodPost, strings.TrimPrefix(words[1], server.URL), words[2]); err != nil || status/100 != 2 {
		b.t.Fatalf("%s: status %d, %v: %s", command, status, err, body)
	}
	server.CatchUp()
	b.press("#refresh", kb.Enter)
}
