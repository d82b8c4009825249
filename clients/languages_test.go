package clients_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/internal/testenv/proxy"
	"github.com/tallymeter/tallymeter/schema"
)

const partitions = 7

type name struct{ category, key string }

// outcome is what a producer's topics hold.
type outcome struct {
	sums     map[name]uint64
	gauges   map[name]float64
	readers  map[[2]string]bool // each record's service and env
	readings map[string]string  // by Kafka key: each record's partition and content, in order
}

func newOutcome() outcome {
	return outcome{map[name]uint64{}, map[name]float64{}, map[[2]string]bool{}, map[string]string{}}
}

func (o outcome) addReading(key string, partition int, r reading) {
	o.readings[key] += fmt.Sprintf("partition %d: %q %q %q %d %q %q %q %t\n", partition,
		r.Site, r.Meter, r.Address, r.Time.UnixMilli(), r.Value, r.Values, r.Attributes, r.Erase)
}

func TestAllLanguagesPublishTheSameThroughALostAcknowledgement(t *testing.T) {
	testenv.RequireReal(t)
	addr := testenv.FreeAddr(t)
	wire, err := proxy.Start(addr)
	if err != nil {
		t.Fatal(err)
	}
	defer wire.Close()
	broker := testenv.PrivateKafka(t, local.KafkaConfig{
		Addr: addr, Advertised: wire.Addr(),
		Properties: map[string]string{"auto.create.topics.enable": "true"},
	})

	s := awkwardScript()
	want, wantDropped := s.expected()
	wantAnswers := s.expectedAnswers()
	for language, publish := range publishers(t, s) {
		t.Run(language, func(t *testing.T) {
			to := target{wire.Addr(), broker.CreateTopic(t, partitions), broker.CreateTopic(t, partitions)}
			began := time.Now()
			lost := wire.DropReply(isProduceRequest)
			if dropped := publish(t, to); dropped != wantDropped {
				t.Errorf("dropped = %d, want %d", dropped, wantDropped)
			}
			select {
			case <-lost:
			default:
				t.Error("no acknowledgement was lost")
			}
			// Before decode, whose end markers the consumer would reject.
			stack := apptest.NewOn(t, broker)
			stack.Set("redis.addrs="+testenv.Redis(t).Addr, "usage.topics="+to.usage, "readings.topics="+to.readings)
			// The topics could also hold another program's records, whose names differ.
			stack.Set("usage.fields.category=type", "usage.fields.key=subject", "usage.fields.time=at",
				"readings.fields.site=device", "readings.fields.time=at", "readings.fields.value=data.kwh")
			answered := ask(t, stack)
			wantEqual(t, "the API's count of", answered.sums, wantAnswers.sums)
			wantEqual(t, "the API's gauge", answered.gauges, wantAnswers.gauges)
			wantEqual(t, "the API's series", answered.series, wantAnswers.series)

			got := decode(t, broker, to, began)
			wantEqual(t, "sum", got.sums, want.sums)
			wantEqual(t, "gauge", got.gauges, want.gauges)
			wantEqual(t, "service and env", got.readers, want.readers)
			wantEqual(t, "series", got.readings, want.readings)
		})
		t.Run(language+" waits for a missing topic and does not create it", func(t *testing.T) {
			to := target{wire.Addr(), broker.CreateTopic(t, partitions), testenv.Name(t)}
			created := make(chan error, 1)
			// Once the broker has answered a question about the topic, creating it fails if that question did.
			asked := wire.DropReply(func(request []byte) bool { return bytes.Contains(request, []byte(to.readings)) })
			go func() {
				select {
				case <-asked:
					created <- local.Topics(broker.Local.Direct).Create(to.readings, partitions)
				case <-t.Context().Done():
				}
			}()
			if dropped := publish(t, to); dropped != wantDropped {
				t.Errorf("dropped = %d, want %d", dropped, wantDropped)
			}
			if err := <-created; err != nil {
				t.Errorf("creating the topic that the client waits for: %v", err)
			}
		})
	}
}

// isProduceRequest reads the API key that follows a request's length.
func isProduceRequest(request []byte) bool {
	return len(request) >= 6 && binary.BigEndian.Uint16(request[4:]) == 0
}

// expected shares no code with a producer: its partitions come from a fourth client library.
func (s script) expected() (want outcome, dropped uint64) {
	want = newOutcome()
	want.readers[[2]string{s.Service, s.Env}] = true
	for _, c := range slices.Concat(s.Counts, s.Holds) {
		if c.invalid {
			dropped += uint64(c.N)
		} else {
			want.sums[name{cmp.Or(c.Category, "config"), c.Key}] += uint64(c.N)
		}
	}
	for _, c := range s.Gauges {
		want.gauges[name{c.Category, c.Key}] = c.Value
	}
	for _, r := range s.Readings {
		key := fmt.Sprintf("%d:%s%d:%s%d:%s", len(r.Site), r.Site, len(r.Meter), r.Meter, len(r.Address), r.Address)
		want.addReading(key, kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: []byte(key)}, 0, 1, 2, 3, 4, 5, 6), r)
	}
	return want, dropped
}

// decode reads both topics as the consumer would.
func decode(t *testing.T, broker *testenv.KafkaServer, from target, began time.Time) outcome {
	decoder, err := schema.NewDecoder(schema.Rules{MaxFuture: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	got, now := newOutcome(), time.Now().UnixMilli()
	for _, record := range readAll(t, broker, from.usage, from.readings) {
		stamp := record.Timestamp.UnixMilli()
		if stamp < began.UnixMilli() || stamp > now {
			t.Errorf("a record is stamped %s, not with the time of sending", record.Timestamp)
		}
		if record.Topic == from.readings {
			r, err := decoder.Reading(record.Value, stamp, now)
			if err != nil {
				t.Fatalf("%.300q: %v", record.Value, err)
			}
			m := r.Message()
			got.addReading(string(record.Key), int(record.Partition),
				reading{m.Site, m.Meter, m.Address, m.Time.AsTime(), m.Value, m.Values, m.Attributes, m.Erase})
			continue
		}
		usage, err := decoder.Usage(record.Value, stamp, now)
		if err != nil {
			t.Fatalf("%.300q: %v", record.Value, err)
		}
		if usage.Time < began.Truncate(time.Minute).UnixMilli() {
			t.Errorf("a use is dated %s, before the run", time.UnixMilli(usage.Time))
		}
		got.readers[[2]string{string(usage.Service), string(usage.Env)}] = true
		for _, use := range usage.Uses {
			got.sums[name{string(usage.Category), string(use.Key)}] += use.Count
		}
		for _, gauge := range usage.Gauges {
			got.gauges[name{string(usage.Category), string(gauge.Key)}] = gauge.Value
		}
	}
	return got
}

// readAll finds each partition's end by appending an empty record to it.
func readAll(t *testing.T, broker *testenv.KafkaServer, topics ...string) (records []*kgo.Record) {
	var ends []*kgo.Record
	for _, topic := range topics {
		for partition := range int32(partitions) {
			ends = append(ends, &kgo.Record{Topic: topic, Partition: partition})
		}
	}
	broker.Produce(t, ends...)
	client := broker.Client(t, kgo.ConsumeTopics(topics...))
	for open := len(ends); open > 0; {
		fetches := client.PollFetches(t.Context())
		if err := fetches.Err(); err != nil {
			t.Fatal(err)
		}
		for _, record := range fetches.Records() {
			if record.Value == nil {
				open--
			} else {
				records = append(records, record)
			}
		}
	}
	return records
}

func wantEqual[K, V comparable](t *testing.T, what string, got, want map[K]V) {
	t.Helper()
	for key, value := range want {
		if found, ok := got[key]; !ok || found != value {
			t.Errorf("%s %#v = %v (present: %t), want %v", what, key, found, ok, value)
			return
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s: %d entries, want %d", what, len(got), len(want))
	}
}
