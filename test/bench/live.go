package main

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	latencyFlow    = 50_000
	latencySeconds = 15
	flowTick       = 5 * time.Millisecond
)

// flow sends Zipf events at a steady rate until the returned function is called.
// It counts them in counts, which is the caller's again after that.
func (b *bench) flow(l *backlog, perSecond int, counts map[string]int64) (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		b.produceMore(l, func(send func(key, value []byte)) {
			pick, began := zipf(usageKeys/b.Shrink), time.Now()
			for sent := 0; !stopped.Load(); time.Sleep(flowTick) {
				for now := time.Now(); sent < int(now.Sub(began).Seconds()*float64(perSecond)); sent++ {
					key := usageKey(pick())
					counts[key]++
					send([]byte(key), protobufEvent(key, now))
				}
			}
		})
	})
	return func() { stopped.Store(true); wg.Wait() }
}

func (b *bench) latency() {
	b.emptyRedis()
	l, counts := &backlog{topic: b.newTopic()}, map[string]int64{}
	c := b.startConsumer("USAGE", l.topic)
	defer c.stop()
	const name = "publish to queryable"
	rate, duration := latencyFlow/b.Shrink, max(2*time.Second, latencySeconds*time.Second/time.Duration(b.Shrink))
	took := b.repeatTimed(name, c.Pid(), func() []float64 {
		before, began := l.records, time.Now()
		stop := b.flow(l, rate, counts)
		delays := b.probe(c, l.topic, duration)
		stop()
		expect("the flow kept its rate", float64(l.records-before) > 0.95*float64(rate)*time.Since(began).Seconds(), true)
		await(c.Process, pollEvery, func() bool {
			var reply struct{ Total int }
			c.get("/v1/usage/config/totals?limit=1", &reply)
			return reply.Total == l.records
		})
		return delays
	})
	b.report.figure("from publish to queryable at 50,000 events/s", took.String(), "", took.p99, atMost(500, " ms at p99"))
	run, _ := b.report.find(name)
	consumer, redis := 1e6*run.cpu[cpuSelf]*float64(b.Runs)/float64(l.records), 1e6*run.cpu[cpuRedis]*float64(b.Runs)/float64(l.records)
	b.report.figure("CPU per event at that rate, the polling included", fmt.Sprintf("consumer %.1f µs, Redis %.1f µs", consumer, redis),
		"", consumer+redis, atMost(10, " µs together"))
}

// probe publishes a use of one key per partition in turn, polls the API for
// those keys, and returns how long each use took to show. Publishing keeps its
// own time, so that a slow answer hides no delay.
func (b *bench) probe(c *consumer, topic string, duration time.Duration) (delays []float64) {
	client := must(kgo.NewClient(kgo.SeedBrokers(b.kafka.Addr), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0)))
	defer client.Close()
	category, probes, began := b.name("probe"), int(duration/pollEvery), time.Now()
	due := func(n int) time.Time { return began.Add(time.Duration(n) * pollEvery) }
	go func() {
		for n := range probes {
			time.Sleep(time.Until(due(n)))
			value := must(schema.Marshal(&schema.UsageEvent{Category: category, Key: strconv.Itoa(n % partitions)}))
			client.Produce(ctx, &kgo.Record{Partition: int32(n % partitions), Value: value}, func(_ *kgo.Record, err error) { check(err) })
		}
	}()
	path := "/v1/usage/" + category + "/totals?days=2"
	for partition := range partitions {
		path += fmt.Sprint("&key=", partition)
	}
	var seen [partitions]int
	await(c.Process, pollEvery, func() bool {
		var reply totalsReply
		c.get(path, &reply)
		for _, k := range reply.Keys {
			for p := must(strconv.Atoi(k.Key)); seen[p] < int(k.Count); seen[p]++ {
				delays = append(delays, millisSince(due(seen[p]*partitions+p)))
			}
		}
		return len(delays) == probes
	})
	return delays
}
