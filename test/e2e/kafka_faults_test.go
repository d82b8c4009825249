package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func produce(t *testing.T, client *kgo.Client, topic string, values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Value: []byte(value)}
	}
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

// readAll returns the records of a topic's first partition, up to an offset.
func readAll(t *testing.T, k *testenv.KafkaServer, topic string, last int64) (records []*kgo.Record) {
	t.Helper()
	client := k.Client(t, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for len(records) == 0 || records[len(records)-1].Offset < last {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatal(err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestOnlyCommittedRecordsCount(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	client := s.Kafka.Client(t, kgo.TransactionalID(testenv.Name(t)))
	transact := func(n int, end kgo.TransactionEndTry, meanwhile func()) {
		if err := client.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		produce(t, client, s.Usage, uses(n, 1)...)
		meanwhile()
		if err := client.EndTransaction(t.Context(), end); err != nil {
			t.Fatal(err)
		}
	}
	transact(3, kgo.TryCommit, func() {})
	transact(5, kgo.TryAbort, func() {})
	c := s.Start()
	c.Await(status, `partitions.#(applied>0)#.[applied,lag]`, "[[10,0]]")
	awaitUsesPerKey(c, 1, 3)
	c.Expect(status, "[lag,lost]", "[0,[]]")
	c.Expect("/v1/rejects", "rejects", "[]")
	c.Expect("/v1/caveats", "caveats", "[]")

	// An open transaction is neither counted nor lag.
	transact(4, kgo.TryCommit, func() { awaitUsesPerKey(c, 1, 3) })
	c.Await(totals, "total", "7")
}

func TestACompactedTopicCountsWhatRemains(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	topic := s.Kafka.CreateTopic(t, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	s.Set("usage.topics="+topic, "kafka.compacted_topics="+topic)
	var last int64
	// Each call is a new producer, whose last batch Kafka keeps even when emptied.
	send := func(keys ...string) {
		client := s.Kafka.Client(t)
		defer client.Close()
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(`{"key":"` + key + `"}`)})
		}
		if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		last = records[len(records)-1].Offset
	}
	send("a", "b", "c", "d")
	send("b", "d")
	send("d", "b")
	testenv.Eventually(t, func() error {
		if send("filler"); s.Kafka.Fake != nil {
			s.Kafka.Fake.Compact()
		}
		if left := readAll(t, s.Kafka, topic, last); left[1].Offset != 2 || left[2].Offset != 6 {
			time.Sleep(100 * time.Millisecond) // lets the segment age
			return errors.New("the topic is not compacted yet")
		}
		return nil
	})
	c := s.Start()
	c.CatchUp()
	c.Expect(totals, `keys.#(key!="filler")#.[key,count]`, `[["a",1],["b",1],["c",1],["d",1]]`)
	c.Expect(status, "[lag,lost]", "[0,[]]")
}

func TestARecreatedTopicIsANewLog(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	c := s.Start()
	s.Send(s.Usage, 0, uses(10, 1)...)
	awaitUsesPerKey(c, 1, 10)
	recreate := func(records int) {
		s.Kafka.DeleteTopic(t, s.Usage)
		s.Kafka.CreateNamedTopic(t, s.Usage, apptest.Partitions)
		produce(t, s.Kafka.Client(t), s.Usage, uses(records, 1)...)
	}
	recreate(4)
	awaitUsesPerKey(c, 1, 14)

	// With no consumer watching, and a new log that is longer than the old one.
	c.Stop()
	recreate(30)
	c = s.Start()
	awaitUsesPerKey(c, 1, 44)
	c.Expect(status, "lost", "[]")
}

func TestDroppedRecordsAreReportedLost(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Usage, 0, uses(100, 10)...)
	c := s.Start()
	awaitUsesPerKey(c, 10, 10)
	c.Stop()

	s.Send(s.Usage, 0, uses(150, 10)...)
	s.Kafka.DeleteRecords(t, s.Usage, 0, 200)
	c = s.Start()
	awaitUsesPerKey(c, 10, 15)
	c.Expect(status, "lost.#.[partition,from,records]", "[[0,100,100]]")
	c.AwaitMetric(100, "tallymeter_lost_records_total")
	c.Expect("/v1/usage/config/report", `caveats.#(code=="records_lost").code`, `"records_lost"`)
}

func TestRecordsGoneBeforeTheFirstStartAreNoLoss(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Usage, 0, uses(100, 10)...)
	s.Kafka.DeleteRecords(t, s.Usage, 0, 60)
	c := s.Start()
	awaitUsesPerKey(c, 10, 4)
	c.Expect(status, "lost", "[]")
}

func TestFlushallAfterRetentionIsALoss(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			t.Parallel()
			s := apptest.New(t)
			s.Send(s.Usage, 0, uses(100, 10)...)
			c := s.Start()
			awaitUsesPerKey(c, 10, 10)
			s.Kafka.DeleteRecords(t, s.Usage, 0, 30)
			if restart {
				c.Stop()
			}
			s.Redis.Client().FlushAll(t.Context())
			if restart {
				c = s.Start()
			}
			awaitUsesPerKey(c, 10, 7)
			c.Expect(status, "lost.#.[from,records]", "[[0,30]]")
		})
	}
}

func TestEveryCodecIsRead(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for _, codec := range codecs {
		produce(t, s.Kafka.Client(t, kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(time.Second)), s.Usage, uses(200, 2)...)
	}
	stored := map[uint8]bool{}
	for _, r := range readAll(t, s.Kafka, s.Usage, 799) {
		stored[r.Attrs.CompressionType()] = true
	}
	if !stored[1] || !stored[2] || !stored[3] || !stored[4] {
		t.Fatalf("the topic holds the codecs %v", stored)
	}
	awaitUsesPerKey(s.Start(), 2, 400)
}

func TestNewTopicsAndPartitionsAreReadFromTheStart(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	late := testenv.Name(t)
	s.Set("usage.topics=" + late)
	c := s.Start()
	c.AwaitLog(late + "] not found")
	// The topic that exists is served meanwhile.
	s.Send(s.Readings, 0, `{"site":"s","time":"2024-01-01","value":1}`)
	c.Await("/v1/series", "series.#", "1")

	s.Kafka.CreateNamedTopic(t, late, 1)
	s.Send(late, 0, uses(5, 1)...)
	awaitUsesPerKey(c, 1, 5)
	s.Kafka.AddPartitions(t, late, 3)
	produceTo := s.Kafka.Client(t) // one that has not cached the old partitions
	if err := produceTo.ProduceSync(t.Context(), &kgo.Record{Topic: late, Partition: 2, Value: []byte(`{"key":"k0"}`)}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	awaitUsesPerKey(c, 1, 6)

	s.Kafka.DeleteTopic(t, late)
	testenv.Eventually(t, func() error {
		if _, series, err := c.Metric("tallymeter_consumer_lag_records"); series != apptest.Partitions {
			return fmt.Errorf("lag has %d series: %w", series, err)
		}
		return nil
	})
}

func TestInstancesShareThePartitions(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "batch.memory=64KiB")
	instances := []*apptest.Instance{s.Start(), s.Start()}
	testenv.Eventually(t, func() error {
		_, first, _ := instances[0].Metric("tallymeter_consumer_lag_records")
		_, second, _ := instances[1].Metric("tallymeter_consumer_lag_records")
		if first == 0 || second == 0 || first+second != 2*apptest.Partitions {
			return fmt.Errorf("the instances own %d and %d partitions", first, second)
		}
		return nil
	})
	for partition := range int32(apptest.Partitions) {
		s.Send(s.Usage, partition, uses(1000, 500)...)
		if partition == 1 {
			instances[0].Stop()
		}
	}
	awaitUsesPerKey(instances[1], 500, 6)
}

func TestDeadLettersCarryTheRecordAndItsReason(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	letters := testenv.Name(t)
	s.Set("kafka.dead_letter_topic=" + letters)
	c := s.Start()

	// While the topic is missing, the failure is counted and good records go on.
	s.Send(s.Usage, 0, "early", `{"key":"k0"}`)
	awaitUsesPerKey(c, 1, 1)
	c.AwaitMetric(1, "tallymeter_dead_letter_errors_total")
	c.Stop()

	s.Kafka.CreateNamedTopic(t, letters, 1)
	s.Kafka.Produce(t, &kgo.Record{
		Topic: s.Usage, Key: []byte("key"), Value: []byte(`{"count":2}`), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t1")}},
	})
	s.Start().AwaitMetric(1, "tallymeter_dead_letters_total")
	letter := readAll(t, s.Kafka, letters, 0)[0]
	got := string(letter.Key) + " " + string(letter.Value)
	for _, h := range letter.Headers {
		got += " " + h.Key + "=" + string(h.Value)
	}
	want := `key {"count":2} trace=t1 tallymeter-source=` + s.Usage + " tallymeter-partition=0 tallymeter-offset=2"
	if !strings.HasPrefix(got, want) || !strings.Contains(got, "tallymeter-reason=missing_field") {
		t.Errorf("the dead letter is %s", got)
	}
}

func TestAHangingTransactionIsACaveat(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	client := s.Kafka.Client(t, kgo.TransactionalID(testenv.Name(t)))
	if err := client.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	open := &kgo.Record{Topic: s.Usage, Value: []byte(`{"key":"k0"}`), Timestamp: time.Now().Add(-time.Hour)}
	if err := client.ProduceSync(t.Context(), open).FirstErr(); err != nil {
		t.Fatal(err)
	}
	s.Send(s.Usage, 0, uses(2, 1)...)
	c := s.Start()
	c.CatchUp()
	const report, lagging = "/v1/usage/config/report", `caveats.#(message%"*transaction*holds back 3 records*")#.code`
	c.Expect(report, lagging, `["lagging"]`)
	if err := client.EndTransaction(t.Context(), kgo.TryAbort); err != nil {
		t.Fatal(err)
	}
	c.Await(totals, "total", "2")
	c.Await(report, lagging, "[]")
}

func TestOneTopicsBacklogDoesNotStarveAnother(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "batch.memory=1MiB")
	quiet := s.Usage + "-quiet" // the last of the lane
	s.Kafka.CreateNamedTopic(t, quiet, 1)
	s.Set("usage.topics=" + s.Usage + "," + quiet)
	big := func(gauge string, value int) string {
		return fmt.Sprintf(`{"gauges":{%q:%d},"time":"2024-01-01","padding":%q}`, gauge, value, strings.Repeat("x", 900_000))
	}
	plain := s.Kafka.Client(t, kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range 10 {
		produce(t, plain, s.Usage, big("busy", i))
	}
	produce(t, plain, s.Usage, `{"key":"a","busy_done":1}`)
	produce(t, plain, quiet, strings.Replace(big("quiet", 1), `{`, `{"quiet_done":1,`, 1))
	c := s.Start()
	c.CatchUp()
	// Unknown fields are logged as they are decoded.
	if before, _, _ := strings.Cut(c.Log(), "busy_done"); !strings.Contains(before, "quiet_done") {
		t.Error("the quiet topic was not read until the busy one had drained")
	}
}
