package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/apptest"
)

const caveatCodes = "caveats.#.code"

func daysAgo(days int) time.Time { return time.Now().UTC().AddDate(0, 0, -days) }

func dateOf(days int) string { return daysAgo(days).Format(time.DateOnly) }

// useAt is a use whose only time is its Kafka timestamp.
func useAt(s *apptest.Stack, partition int32, key string, at time.Time) *kgo.Record {
	return &kgo.Record{Topic: s.Usage, Partition: partition, Value: fmt.Appendf(nil, `{"key":%q}`, key), Timestamp: at}
}

func totalsBetween(firstDaysAgo, lastDaysAgo int) string {
	return "/v1/usage/config/totals?from=" + dateOf(firstDaysAgo) + "&to=" + dateOf(lastDaysAgo)
}

func TestALossIsDatedByWhenItWasNoticed(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "timezone=UTC")
	s.Kafka.Produce(t, useAt(s, 0, "rare", daysAgo(20)))
	for day := range 8 {
		s.Kafka.Produce(t, useAt(s, 1, "daily", daysAgo(day)))
	}
	c := s.Start()
	c.CatchUp()
	c.Stop()

	s.Kafka.Produce(t, useAt(s, 0, "rare", daysAgo(0)), useAt(s, 0, "daily", daysAgo(15)))
	s.Kafka.DeleteRecords(t, s.Usage, 0, 2)
	c = s.Start()
	c.CatchUp()
	const report, verdict = "/v1/usage/config/report?days=6", `[keys.#(key=="rare").state,caveats.#.code]`
	c.Expect(report, verdict, `["unknown",["records_lost"]]`)
	c.Expect(totalsBetween(-1, -2), caveatCodes, "[]")
	c.Expect("/v1/series", caveatCodes, "[]")

	id := c.Get("/v1/caveats").Get("caveats.0.id").Str
	expectExit(t, s.StartProcess("--acknowledge", id), 0, s.Usage+" (partition 0, offsets 1 to 1)")
	c.Expect(report, verdict, `["unused",[]]`)
}
