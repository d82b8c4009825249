package main

import (
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	usageEvents = 10_000_000
	usageKeys   = 100_000
	// loopEvents is the part of the backlog that the ZINCRBY loop gets.
	loopEvents = 300_000
)

func usageKey(i int) string { return fmt.Sprintf("service-%d.setting.%d", i%200, i) }

func zipf(keys int) func() int {
	z := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, uint64(keys-1))
	return func() int { return int(z.Uint64()) }
}

func uniform(keys int) func() int {
	r := rand.New(rand.NewPCG(1, 1))
	return func() int { return r.IntN(keys) }
}

func protobufEvent(key string, at time.Time) []byte {
	return must(schema.Marshal(&schema.UsageEvent{Key: key, Time: timestamppb.New(at)}))
}

func jsonEvent(key string, at time.Time) []byte {
	return []byte(`{"key":"` + key + `","time":"` + at.Format(time.RFC3339Nano) + `"}`)
}

// usageBacklog is yesterday's events, and the right counts for them.
type usageBacklog struct {
	*backlog
	counts map[string]int64
}

// produceUsage keys each record by its usage key, which spares Kafka Streams a
// repartitioning.
func (b *bench) produceUsage(events int, pick func() int, encode func(string, time.Time) []byte) usageBacklog {
	events /= b.Shrink
	log.Printf("producing %d usage events", events)
	counts := map[string]int64{}
	yesterday := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -1)
	return usageBacklog{b.produce(func(send func(key, value []byte)) {
		for i := range events {
			key := usageKey(pick())
			counts[key]++
			send([]byte(key), encode(key, yesterday.Add(time.Duration(i)*8*time.Millisecond)))
		}
	}), counts}
}

type totalsReply struct {
	Keys    []keyCount
	Caveats []struct{ Code string }
}

type keyCount struct {
	Key   string
	Count int64
}

func (b *bench) drainUsage(name string, l usageBacklog) sample {
	return b.repeatDrain(name, l.drain())
}

func (l usageBacklog) drain() drain {
	return drain{"USAGE", l.backlog, func(c *consumer) {
		var reply totalsReply
		c.get("/v1/usage/config/totals?limit=0", &reply)
		expect("keys", len(reply.Keys), len(l.counts))
		for _, k := range reply.Keys {
			expect(k.Key, k.Count, l.counts[k.Key])
		}
	}}
}

const usageRun = "usage backlog"

func (b *bench) usage() {
	l := b.produceUsage(usageEvents, zipf(usageKeys), protobufEvent)
	ours := b.drainUsage(usageRun, l)
	loop := b.zincrbyLoop("one ZINCRBY per event", b.produceUsage(loopEvents, zipf(usageKeys), protobufEvent))
	b.report.race("drain the usage backlog", ours, "one ZINCRBY per event", loop, atLeast(30))
	b.report.race("the same", ours, "Kafka Streams, exactly once", b.kafkaStreams(l), atLeast(2))

	inJSON := b.drainUsage("usage backlog, JSON", b.produceUsage(usageEvents, zipf(usageKeys), jsonEvent))
	b.report.race("the same in JSON", inJSON, "the ZINCRBY loop above", loop, goal{})
	even := b.drainUsage("usage backlog, uniform keys", b.produceUsage(usageEvents, uniform(usageKeys), protobufEvent))
	b.report.race("the same with uniform keys", even, "the ZINCRBY loop above", loop, goal{})

	small := b.drainUsage("a tenth of the usage backlog", b.produceUsage(usageEvents/10, zipf(usageKeys), protobufEvent))
	b.report.figure("peak memory on the usage backlog", fmt.Sprintf("%.0f MiB", ours.peakMiB),
		fmt.Sprintf("on a tenth of it: %.0f MiB", small.peakMiB), ours.peakMiB, atMost(min(1024, float64(int(small.peakMiB)+256)), " MiB"))

	consumerMicros, redisMicros := 1e6*ours.cpu[cpuSelf]/ours.records, 1e6*ours.cpu[cpuRedis]/ours.records
	b.report.figure("CPU per event on that backlog", fmt.Sprintf("consumer %.2f µs, Redis %.2f µs", consumerMicros, redisMicros),
		fmt.Sprintf("the ZINCRBY loop: %.1f µs and %.1f µs", 1e6*loop.cpu[cpuSelf]/loop.records, 1e6*loop.cpu[cpuRedis]/loop.records),
		consumerMicros+redisMicros, atMost(1, " µs together"))
}

func (b *bench) zincrbyLoop(name string, l usageBacklog) sample {
	return b.repeat(name, func() sample {
		b.emptyRedis()
		s := b.runBaseline(l.records, "zincrby", b.kafka.Addr, b.server.Addr, l.topic, strconv.Itoa(l.records))
		got := map[string]int64{}
		for _, day := range must(b.redis.Keys(ctx, "*").Result()) {
			for _, z := range must(b.redis.ZRangeWithScores(ctx, day, 0, -1).Result()) {
				got[z.Member.(string)] += int64(z.Score)
			}
		}
		expect("the loop's counts are right", maps.Equal(got, l.counts), true)
		return s
	})
}

func (b *bench) kafkaStreams(l usageBacklog) sample {
	source := filepath.Join(b.dir, "CountByDay.java")
	check(os.WriteFile(source, streamsSource, 0o600))
	return b.repeat("Kafka Streams", func() sample {
		id := b.name("streams")
		p := spawn(nil, "java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", filepath.Join(local.CacheDir(), "kafka", "*"), source,
			b.kafka.Addr, l.topic, id, filepath.Join(b.dir, id), strconv.Itoa(l.records))
		s := b.measureBaseline(p, l.records)
		got := map[string]int64{}
		for line := range strings.Lines(p.Stdout()) {
			if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "count" {
				got[fields[1]] += must(strconv.ParseInt(fields[2], 10, 64))
			}
		}
		expect("Kafka Streams' counts are right", maps.Equal(got, l.counts), true)
		return s
	})
}
