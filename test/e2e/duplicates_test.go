package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestAnIDOnTwoPartitionsCountsOnceAlsoAfterRedisLosesItsData(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "usage.dedupe_window=1h")
	var records []string
	for i := range 20 {
		records = append(records, fmt.Sprintf(`{"id":%d,"counts":{"a":1,"b":1,"c":1,"d":1}}`, i))
	}
	s.Send(s.Usage, 0, records...)
	s.Send(s.Usage, 1, records[:15]...)
	c := s.Start()
	awaitUsesPerKey(c, 4, 20)
	s.Send(s.Usage, 1, records[10:]...)
	c.AwaitMetric(25, "tallymeter_duplicate_records_total")
	c.AwaitMetric(20, "tallymeter_records_total")
	awaitUsesPerKey(c, 4, 20)
	c.Expect(status, "duplicate", "25")

	if err := s.Redis.Client().FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	c.Await(status, "duplicate", "25")
	awaitUsesPerKey(c, 4, 20)
}

func TestIDsAreJudgedByKafkasTimestampsAndThenForgotten(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "usage.dedupe_window=200ms", "redis.shards=1")
	first := time.Now().Add(-time.Minute)
	for _, after := range []time.Duration{0, 200 * time.Millisecond, 201 * time.Millisecond} {
		s.Kafka.Produce(t, &kgo.Record{Topic: s.Usage, Value: []byte(`{"key":"a","id":"x"}`), Timestamp: first.Add(after)})
	}
	c := s.Start()
	awaitUsesPerKey(c, 1, 2)
	c.Expect(status, "duplicate", "1")
	client := s.Redis.Client()
	testenv.Eventually(t, func() error {
		if n, err := client.Exists(t.Context(), s.Config().App+":#id-queue").Result(); n != 0 || err != nil {
			return fmt.Errorf("the IDs are still queued (%w)", err)
		}
		return nil
	})
}
