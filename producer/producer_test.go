package producer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/proxy"
	"github.com/tallymeter/tallymeter/producer"
	"github.com/tallymeter/tallymeter/schema"
)

var good = producer.Reading{Site: "S1", Time: time.Date(2026, 3, 8, 0, 0, 0, 0, time.UTC), Value: "0"}

// fixture is a producer that reaches a topic of one partition through a proxy.
type fixture struct {
	*producer.Producer
	proxy *proxy.Proxy
	kafka *testenv.KafkaServer
	topic string
}

func newFixture(t *testing.T, interval time.Duration) *fixture {
	r := &fixture{kafka: testenv.Kafka(t)}
	r.topic = r.kafka.CreateTopic(t, 1)
	var err error
	if r.proxy, err = proxy.Start(r.kafka.Brokers[0]); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.proxy.Close)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, r.proxy.Addr())
	}
	r.Producer, err = producer.New(producer.Config{
		Brokers: r.kafka.Brokers, UsageTopic: r.topic, ReadingsTopic: r.topic, Interval: interval, Timeout: time.Minute,
		Kafka: []kgo.Opt{kgo.Dialer(dial), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(50 * time.Millisecond)},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// total sums the uses that the topic holds now, up to a marker that it appends.
func (r *fixture) total(t *testing.T) (total uint64) {
	marker := &kgo.Record{Topic: r.topic}
	r.kafka.Produce(t, marker)
	client := r.kafka.Client(t, kgo.ConsumeTopics(r.topic))
	defer client.Close()
	for {
		fetches := client.PollFetches(t.Context())
		if err := fetches.Err(); err != nil {
			t.Fatal(err)
		}
		for _, record := range fetches.Records() {
			if record.Offset == marker.Offset {
				return total
			}
			var event schema.UsageEvent
			if err := schema.Unmarshal(record.Value, &event); err != nil {
				t.Fatal(err)
			}
			for _, n := range event.Counts {
				total += n
			}
		}
	}
}

func TestALostAcknowledgementCountsOnce(t *testing.T) {
	r := newFixture(t, time.Hour)
	for range 3 {
		lost := r.proxy.DropReply(func(request []byte) bool { return bytes.Contains(request, []byte("the-key")) })
		r.Count("config", "the-key", 7)
		if err := r.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		select {
		case <-lost:
		default:
			t.Fatal("no reply was lost")
		}
	}
	if total := r.total(t); total != 21 || r.Dropped() != 0 {
		t.Errorf("total = %d and dropped = %d, want 21 and 0", total, r.Dropped())
	}
}

func TestUsesOutlastAnOutage(t *testing.T) {
	r := newFixture(t, time.Hour)
	r.proxy.Refuse(true)
	for range 3 {
		r.Count("config", "a", 2)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := r.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush = %v, want a timeout", err)
		}
		cancel()
	}
	r.proxy.Refuse(false)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if total := r.total(t); total != 6 || r.Dropped() != 0 {
		t.Errorf("total = %d and dropped = %d, want 6 and 0", total, r.Dropped())
	}
}

func TestGoroutinesCountWhileTheBackgroundSends(t *testing.T) {
	r := newFixture(t, time.Millisecond)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for i := range 5000 {
				r.Count("config", fmt.Sprint(i%10), 1)
			}
		})
	}
	group.Wait()
	testenv.Eventually(t, func() error {
		if total := r.total(t); total != 20_000 {
			return fmt.Errorf("total = %d, want 20000", total)
		}
		return nil
	})
}

func TestCountingSurvivesKafkaBeingDownAndClose(t *testing.T) {
	var log bytes.Buffer
	p, err := producer.New(producer.Config{
		Brokers: []string{testenv.FreeAddr(t)}, Timeout: 50 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	p.Count("c", "a", 3)
	wantError(t, p.Flush(t.Context()), "config-usage")
	wantError(t, p.Reading(t.Context(), good), "meter-readings")
	p.Count("c", "a", 4)
	wantError(t, p.Close(), "did not confirm")
	p.Count("c", "a", 5)
	wantError(t, p.Reading(t.Context(), good), "closed")
	if p.Dropped() != 12 || !strings.Contains(log.String(), "total=7") {
		t.Errorf("dropped = %d, want 12; the log says %q", p.Dropped(), &log)
	}
}

func TestABadReadingStopsTheWholeCall(t *testing.T) {
	r := newFixture(t, time.Hour)
	for cause, bad := range map[string]producer.Reading{
		"bad_value: value":    {Site: "s", Time: good.Time, Value: "1,5"},
		"missing_field: time": {Site: "s", Value: "1"},
		"missing_field: site": {Time: good.Time, Value: "1"},
		"too_large: site":     {Site: strings.Repeat("字", 86), Time: good.Time, Value: "1"},
	} {
		wantError(t, r.Reading(t.Context(), good, bad), "reading 2: "+cause)
	}
	r.Count("c", "a", 1)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	next := &kgo.Record{Topic: r.topic}
	if r.kafka.Produce(t, next); next.Offset != 1 {
		t.Errorf("the topic has %d records, want the one use", next.Offset)
	}
}

func TestIdempotenceCannotBeWeakened(t *testing.T) {
	for _, option := range []kgo.Opt{kgo.DisableIdempotentWrite(), kgo.AllowIdempotentProduceCancellation()} {
		_, err := producer.New(producer.Config{Brokers: []string{testenv.FreeAddr(t)}, Kafka: []kgo.Opt{option}})
		wantError(t, err, "could count twice")
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}
