package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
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

	// In one batch, the record that survives would carry today's timestamp in its header.
	s.Kafka.Produce(t, useAt(s, 0, "rare", daysAgo(0)))
	s.Kafka.Produce(t, useAt(s, 0, "daily", daysAgo(15)))
	s.Kafka.DeleteRecords(t, s.Usage, 0, 2)
	c = s.Start()
	c.CatchUp()
	const report, stateAndCodes = "/v1/usage/config/report?days=6", `[keys.#(key=="rare").state,caveats.#.code]`
	c.Expect(report, stateAndCodes, `["unknown",["records_lost"]]`)
	c.Expect(totalsBetween(-1, -2), caveatCodes, "[]")
	c.Expect("/v1/series", caveatCodes, "[]")

	id := c.Get("/v1/caveats").Get("caveats.0.id").Str
	expectExit(t, s.StartProcess("--acknowledge", id), 0, s.Usage+" (partition 0, offsets 1 to 1)")
	c.Expect(report, stateAndCodes, `["unused",[]]`)
}

func TestCompactionFlagsAnswersOnlyOnceItHasTakenUnreadRecords(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "timezone=UTC")
	topic := s.Kafka.CreateTopic(t, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	s.Set("readings.topics=" + topic)
	expectExit(t, s.StartProcess("--check"), 0, "WARNING topic "+topic+" is compacted")
	c := s.Start()
	c.AwaitLog("joined the group")

	var records []*kgo.Record
	reading := func(key, site string, day int) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte(key), Value: fmt.Appendf(nil, `{"site":%q,"time":"2024-01-%02d","value":10}`, site, day)}
	}
	for day := range 21 {
		records = append(records, reading("S", "S", 1+day))
	}
	// The cleaner spares the newest segment, so these are read before it can take them.
	s.Kafka.Produce(t, records...)
	const january, points = "/v1/readings?site=S&from=2024-01-01&to=2024-02-01", "[series.0.points.#,caveats.#.code]"
	c.Await(january, points, "[21,[]]")

	fillers := 0
	testenv.Eventually(t, func() error {
		fillers++
		if s.Kafka.Produce(t, reading(fmt.Sprint(fillers), "filler", 1)); s.Kafka.Fake != nil {
			s.Kafka.Fake.Compact()
		}
		if readAll(t, s.Kafka, topic, 20)[0].Offset != 20 {
			time.Sleep(100 * time.Millisecond) // lets the segment age
			return errors.New("the topic is not compacted yet")
		}
		return nil
	})
	c.CatchUp()
	c.Expect(january, points, "[21,[]]")

	s.Redis.Client().FlushAll(t.Context())
	c.Await(january, points, `[1,["records_lost"]]`)
	c.CatchUp()
	c.Expect(status, "lost.#.[from,to,records]", "[[0,20,20]]")
	c.AwaitMetric(20, "tallymeter_lost_records_total")
	c.Expect(totalsBetween(1, 0), caveatCodes, "[]")
	c.Stop()

	s.Set("kafka.compacted_topics=" + topic)
	s.Start().Await(january, points, "[1,[]]")
	check := s.StartProcess("--check")
	if expectExit(t, check, 0); strings.Contains(check.Log(), "cleanup.policy") {
		t.Errorf("--check still speaks of compaction:\n%s", check.Log())
	}
}

func TestANewAppKnowsHowFarBackEveryPartitionReached(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "timezone=UTC")
	s.Kafka.Produce(t, useAt(s, 0, "rare", daysAgo(20)))
	for day := 8; day >= 0; day-- {
		s.Kafka.Produce(t, useAt(s, 0, "daily", daysAgo(day)))
	}
	s.Kafka.Produce(t, useAt(s, 1, "rare", daysAgo(3)), useAt(s, 1, "daily", daysAgo(2)), useAt(s, 1, "daily", daysAgo(0)))
	s.Kafka.DeleteRecords(t, s.Usage, 1, 1)
	s.Send(s.Readings, 0, `{"site":"S","time":"2024-01-01","value":1}`)
	c := s.Start()
	c.CatchUp()

	const stateAndCodes = `[keys.#(key=="rare").state,caveats.#.code]`
	c.Expect("/v1/usage/config/report?days=6", stateAndCodes, `["unknown",["short_history"]]`)
	c.Expect("/v1/usage/config/report?days=2", stateAndCodes, `["unused",[]]`)
	c.Expect(totalsBetween(3, 0), caveatCodes, `["short_history"]`)
	c.Expect(totalsBetween(1, 0), caveatCodes, "[]")
	c.Expect("/v1/readings?site=S", caveatCodes, "[]")
	c.Expect(status, "lost", "[]")

	// A replay finds the same, since the consumer remembers where the app began.
	s.Redis.Client().FlushAll(t.Context())
	c.Await("/v1/usage/config/report?days=6", stateAndCodes, `["unknown",["short_history"]]`)
	c.CatchUp()
	c.Await(totalsBetween(1, 0), caveatCodes, "[]")

	expectExit(t, s.StartProcess("--acknowledge", "short_history"), 0, "partition 1 began at offset 1")
	c.Expect("/v1/usage/config/report?days=6", stateAndCodes, `["unused",[]]`)
}

func TestTheReleaseReadsTheLossesThatThisBuildStores(t *testing.T) {
	t.Parallel()
	release := testenv.Release(t, "consumer")
	s := apptest.New(t, "redis.format=1")
	s.Send(s.Usage, 0, uses(10, 1)...)
	s.Kafka.DeleteRecords(t, s.Usage, 0, 4)
	c := s.Start()
	awaitUsesPerKey(c, 1, 6)
	c.Stop()
	s.Send(s.Usage, 0, uses(10, 1)...)
	s.Kafka.DeleteRecords(t, s.Usage, 0, 15)
	c = s.Start()
	awaitUsesPerKey(c, 1, 11)
	c.Stop()

	// What was gone before the app began must not look like a lost range.
	delete(s.Settings, "redis.format") // the release refuses a key that it does not know
	c = s.StartProgram(release)
	c.Await(status, "lost.#.[from,to]", "[[10,15]]")
}
