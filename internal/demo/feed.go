package demo

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const liveInterval = 2 * time.Second

// feed stands in for the services and meters that write to Kafka.
type feed struct {
	publisher *kafka.Publisher
	keys      []key
	meters    []meter
	random    *rand.Rand
	pending   []*kgo.Record
}

type object = map[string]any

func newFeed(cfg kafka.Config, keys []key, meters []meter) (*feed, error) {
	publisher, err := kafka.NewPublisher(cfg)
	if err != nil {
		return nil, err
	}
	return &feed{publisher: publisher, keys: keys, meters: meters, random: rand.New(rand.NewPCG(2, 2))}, nil
}

func (f *feed) close() { f.publisher.Close() }

// publishHistory publishes all usage up to now, and the readings that the table lacks.
func (f *feed) publishHistory(ctx context.Context, now time.Time) error {
	for day := midnight(now).AddDate(0, 0, -usageDays); day.Before(now); day = day.AddDate(0, 0, 1) {
		f.addUsage(day, min(24*time.Hour, now.Sub(day)), now)
	}
	// Mistakes that producers make, so that the answers about the category API show a caveat.
	f.add(usageTopic, "search", object{"category": "API", "key": "/v2/search", "count": -1})
	f.add(usageTopic, "notify", object{"category": "API", "name": "/v2/notify"})
	f.addGauges(now)
	for _, m := range f.meters {
		for t := range m.readingTimes(m.streamFrom, now) {
			f.addReading(m, t, now)
		}
	}
	return f.send(ctx)
}

// publishLive publishes new records every few seconds, until ctx ends.
func (f *feed) publishLive(ctx context.Context) error {
	for waiting.Sleep(ctx, liveInterval) {
		now := time.Now().UTC()
		f.addUsage(now.Add(-liveInterval), liveInterval, now)
		f.addGauges(now)
		// Nobody would wait for the next reading, so the fastest meter keeps revising its latest one.
		for _, m := range f.meters {
			if m.every == quarterHour {
				f.addReading(m, now.Truncate(m.every), now)
			}
		}
		if err := f.send(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// addUsage adds one record for each service, as a client that sums in memory would.
func (f *feed) addUsage(start time.Time, span time.Duration, now time.Time) {
	type sender struct {
		category string
		service  service
	}
	counts := map[sender]map[string]int64{}
	for _, k := range f.keys {
		for _, reader := range k.readers {
			if uses := k.uses(f.random, reader, start, span); uses > 0 && !reader.isSilent(start, now) {
				from := sender{k.category, reader}
				if counts[from] == nil {
					counts[from] = map[string]int64{}
				}
				counts[from][k.name] = uses
			}
		}
	}
	for from, uses := range counts {
		f.add(usageTopic, from.category+from.service.name, object{
			"category": from.category, "service": from.service.name, "env": from.service.env, "counts": uses, "time": start.Add(span * 3 / 4),
		})
	}
}

func (f *feed) addGauges(now time.Time) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	f.add(usageTopic, "gauges", object{"category": "SYSTEM_INFO", "time": now, "gauges": object{
		"CPUS": runtime.NumCPU(), "GOROUTINES": runtime.NumGoroutine(), "HEAP_BYTES": memory.HeapAlloc,
	}})
	f.add(usageTopic, "gauges", object{"category": "config", "time": now, "gauges": object{
		"clients.connected": 140 + f.random.IntN(12), "cache.hit_ratio": float64(970+f.random.IntN(25)) / 1000,
	}})
}

func (f *feed) addReading(m meter, dated, now time.Time) {
	record := object{"site": m.site.name, "meter": m.name, "address": m.site.address, "time": dated}
	if value := m.shows(dated, now); m.twoRates {
		record["values"] = object{"peak": decimal(0.7 * value), "low": decimal(0.3 * value)}
	} else {
		record["value"] = decimal(value)
	}
	f.add(readingsTopic, m.name, record)
}

func (f *feed) add(topic, key string, record object) {
	value, _ := json.Marshal(record) // strings, times and finite numbers always encode
	f.pending = append(f.pending, &kgo.Record{Topic: topic, Key: []byte(key), Value: value})
}

func (f *feed) send(ctx context.Context) error {
	records := f.pending
	f.pending = nil
	return f.publisher.Publish(ctx, records)
}
