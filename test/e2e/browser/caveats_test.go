package browser_test

import (
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// loseRecords has Kafka drop two records of each topic while no consumer runs, and starts another.
func loseRecords(b *browser, stack *apptest.Stack) *apptest.Instance {
	for topic, record := range map[string]string{
		stack.Usage:    `{"key":"=1+1"}`,
		stack.Readings: `{"site":"S1","meter":"A","time":"2025-01-03","value":1}`,
	} {
		stack.Send(topic, 1, record, record)
		stack.Kafka.DeleteRecords(b.t, topic, 1, 2)
	}
	server := stack.Start()
	server.Await("/v1/caveats", `caveats.#(code=="records_lost")#.kind`, `["usage","readings"]`)
	server.CatchUp()
	return server
}

// seeCaveats waits until the notice that matches shows the caveats that the API gives for path, word for word.
func (b *browser) seeCaveats(notice string, server *apptest.Instance, path string) {
	b.t.Helper()
	var want []string
	for _, caveat := range server.Get(path).Get("caveats").Array() {
		code := strings.ReplaceAll(caveat.Get("code").Str, "_", " ")
		want = append(want, fmt.Sprintf("%s%s. %s", strings.ToUpper(code[:1]), code[1:], caveat.Get("message").Str))
	}
	if len(want) == 0 {
		b.t.Fatalf("%s has no caveat", path)
	}
	b.see(notice+" li", want...)
}

func walkCaveats(b *browser, server *apptest.Instance) {
	b.do(chromedp.Navigate(server.URL))
	b.press("#token", token+kb.Enter)
	b.see(".report > .notice > strong", "Do not delete the 2 keys marked Unknown: some uses may not have been counted")
	b.seeCaveats(".report > .notice", server, "/v1/usage/config/report?days=30")
	b.see("summary",
		"A category may be missing from the list: records lost",
		"Uses may be missing from these days: records lost",
		"Gauges may be missing or out of date: records lost")
	for notice, path := range map[string]string{
		".categories": "/v1/usage",
		".daily":      "/v1/usage/config/daily?days=30",
		".gauges":     "/v1/usage/config/gauges",
	} {
		b.press(notice+" .notice summary", kb.Enter)
		b.seeCaveats(notice+" .notice", server, path)
	}
	// A refresh replaces the table of gauges, and leaves the notices unfolded.
	b.await(`document.querySelector('.gauges table').id = 'stale'`, "stale")
	b.press("#refresh", kb.Enter)
	b.see("#stale")
	b.await(`document.querySelectorAll('details[open]').length`, "3")
	b.awaitDownload("#report-csv", "config-report.csv", "records_lost: ")
	b.awaitDownload("#gauges-csv", "config-gauges.csv", "records_lost: ")

	// This key's only recent use was lost.
	b.open("usage?key=%3D1%2B1")
	b.see("dialog .empty strong", "No use on these days")
	b.see(".answer strong", "Do not delete it yet.")
	b.press(".verdict summary", kb.Enter)
	b.seeCaveats(".verdict .notice", server, "/v1/usage/config/key?days=30&key=%3D1%2B1")
	b.seeCaveats(".history .notice", server, "/v1/usage/config/daily?days=30&key=%3D1%2B1")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await("location.hash", "#usage?category=config")
	b.press("#tab-services", kb.Enter)
	b.seeCaveats(".services .notice", server, "/v1/usage/config/services?days=30")

	const answer, january = ".upper > .notice.warn", "from=2025-01-01&to=2025-01-31"
	b.open("readings?range=dates&" + january)
	b.seeCaveats(answer, server, "/v1/consumption?"+january)
	b.open("readings?range=dates&site=S1&tab=readings&" + january)
	b.seeCaveats(answer, server, "/v1/consumption?site=S1&"+january)
	b.press(".meter-panel summary", kb.Enter)
	b.seeCaveats(".meter-panel .notice", server, "/v1/readings?site=S1&"+january)
	b.awaitDownload("#readings-csv", "readings_S1_A_2025-01-01_2025-01-31.csv", "records_lost: ")

	b.open("readings?q=absent")
	b.see(".empty strong", "No site or meter matches")
	b.seeCaveats(answer, server, "/v1/series?q=absent")

	b.open("health")
	var messages, ids []string
	for _, cause := range server.Get("/v1/caveats").Get("caveats").Array() {
		messages, ids = append(messages, cause.Get("message").Str), append(ids, cause.Get("id").Str)
	}
	b.see(".causes td:nth-child(3)", messages...)
	b.see(".causes td:nth-child(4)", ids...)
}
