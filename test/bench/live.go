package main

import (
	"cmp"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	topDays, topKeys = 30, 100
	topFlow          = 10_000 // events a second while the top is asked for
	latencyFlow      = 50_000
	latencySeconds   = 15
	flowTick         = 5 * time.Millisecond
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

func topOf(counts map[string]int64) []keyCount {
	top := make([]keyCount, 0, topKeys+1)
	for key, count := range counts {
		k := keyCount{key, count}
		at, _ := slices.BinarySearchFunc(top, k, func(a, b keyCount) int {
			return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key))
		})
		if at < topKeys {
			top = slices.Insert(top, at, k)[:min(len(top)+1, topKeys)]
		}
	}
	return top
}

// produceMonth gives every key a count on each of topDays days. They end an hour
// from now, so that none expires if midnight passes during the run.
func (b *bench) produceMonth(counts map[string]int64) *backlog {
	log.Print("producing a month of counts")
	random, keys := rand.New(rand.NewPCG(4, 4)), usageKeys/b.Shrink
	return b.produce(func(send func(key, value []byte)) {
		soon := time.Now().Add(time.Hour)
		for day := range topDays {
			at := soon.AddDate(0, 0, -day)
			for first := 0; first < keys; first += 1000 {
				event := &schema.UsageEvent{Time: timestamppb.New(at), Counts: map[string]uint64{}}
				for i := first; i < min(first+1000, keys); i++ {
					n := 1 + random.Int64N(int64(1+1_000_000/(i+1)))
					event.Counts[usageKey(i)] = uint64(n)
					counts[usageKey(i)] += n
				}
				send(nil, must(schema.Marshal(event)))
			}
		}
	})
}

func (b *bench) top() {
	b.emptyRedis()
	counts := map[string]int64{}
	l := b.produceMonth(counts)
	c := b.startConsumer("USAGE", l.topic)
	defer c.stop()
	await(c.Process, pollEvery, c.applied(l))

	last := time.Now().Add(time.Hour).UTC()
	days := make([]string, topDays)
	for i := range days {
		days[i] = last.AddDate(0, 0, -i).Format(time.DateOnly)
	}
	viaAPI := func() []keyCount {
		var reply totalsReply
		c.get(fmt.Sprintf("/v1/usage/config/totals?from=%s&to=%s&limit=%d", days[topDays-1], days[0], topKeys), &reply)
		return reply.Keys
	}
	viaZRange := func() []keyCount {
		sums := make(map[string]int64, usageKeys)
		for _, day := range days {
			p := b.redis.Pipeline()
			for shard := range c.store.Layout.Shards {
				p.ZRangeWithScores(ctx, c.store.Layout.Prefix(shard)+day+":config", 0, -1)
			}
			for _, cmd := range must(p.Exec(ctx)) {
				for _, z := range cmd.(*redis.ZSliceCmd).Val() {
					sums[z.Member.(string)] += int64(z.Score)
				}
			}
		}
		return topOf(sums)
	}
	// An answer given while events flow has no one right value, so each run ends
	// with one more at rest, which must equal the model.
	side := func(name string, pid, asks int, ask func() []keyCount) timing {
		return b.repeatTimed(name, pid, func() []float64 {
			stop := b.flow(l, topFlow, counts)
			took := make([]float64, asks)
			var first int64
			for i := range took {
				time.Sleep(500 * time.Millisecond) // so that every ask follows a flush
				began := time.Now()
				top := ask()
				took[i] = millisSince(began)
				expect("the top is whole, and newer than the last", len(top) == topKeys && top[0].Count > first, true)
				first = top[0].Count
			}
			stop()
			await(c.Process, pollEvery, c.applied(l))
			expect("the top is right", slices.Equal(ask(), topOf(counts)), true)
			return took
		})
	}
	began := time.Now()
	viaAPI()
	b.report.notes = append(b.report.notes, fmt.Sprintf("An instance's first top 100, which fills its cache, takes %.1f s.", time.Since(began).Seconds()))
	ours := side("top 100 through the API", c.Pid(), 11, viaAPI)
	c.body("/v1/usage/config/report?limit=100")
	b.noteSlowLog()
	theirs := side("top 100 by ZRANGE", os.Getpid(), 3, viaZRange)
	b.forgetSlowLog()
	b.report.ratio("top 100 of 30 days of 100,000 keys, under 10,000 events/s", fmt.Sprintf("p50 %.0f ms", ours.p50),
		fmt.Sprintf("pipelined ZRANGE, merged in the client: p50 %.0f ms", theirs.p50), theirs.p50/ours.p50, atLeast(20))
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
	b.noteSlowLog()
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
