package main

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	topDays, topKeys = 30, 100
	topFlow          = 10_000 // events a second while the top is asked for
)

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

// month gives every key a count on each of topDays days, the last of which holds the time last.
type month struct {
	keys int
	last time.Time
}

// each visits the counts, the oldest day last.
func (m month) each(visit func(at time.Time, key string, count int64)) {
	random, names := rand.New(rand.NewPCG(4, 4)), make([]string, m.keys)
	for i := range names {
		names[i] = usageKey(i)
	}
	for day := range topDays {
		at := m.last.AddDate(0, 0, -day)
		for i, key := range names {
			visit(at, key, 1+random.Int64N(int64(1+1_000_000/(i+1))))
		}
	}
}

func (b *bench) produceMonth(m month, counts map[string]int64) *backlog {
	log.Print("producing a month of counts")
	return b.produce(func(send func(key, value []byte)) {
		event, last := &schema.UsageEvent{Counts: map[string]uint64{}}, usageKey(m.keys-1)
		m.each(func(at time.Time, key string, count int64) {
			event.Counts[key] = uint64(count)
			counts[key] += count
			if len(event.Counts) == 1000 || key == last {
				event.Time = timestamppb.New(at)
				send(nil, must(schema.Marshal(event)))
				clear(event.Counts)
			}
		})
	})
}

// top times the top 100 and the unused report, at 100,000 keys and at a million.
func (b *bench) top() {
	normal, _ := b.topAndReport(usageKeys, "100,000")
	large, peakMiB := b.topAndReport(10*usageKeys, "a million")
	b.report.ratio("the unused report over a million keys", inMillis(large), "over 100,000: "+inMillis(normal), large/normal, atMost(12, "×"))
	b.report.figure("the consumer's peak memory for that report", fmt.Sprintf("%.0f MiB", peakMiB), "", peakMiB, atMost(400, " MiB"))
}

func (b *bench) topAndReport(keys int, inWords string) (reportMillis, peakMiB float64) {
	b.emptyRedis()
	// The days end an hour from now, so that none expires if midnight passes during the run.
	m, counts := month{keys / b.Shrink, time.Now().Add(time.Hour).UTC()}, map[string]int64{}
	from, to := m.last.AddDate(0, 0, 1-topDays).Format(time.DateOnly), m.last.Format(time.DateOnly)
	l := b.produceMonth(m, counts)
	peer := b.startClickHouse()
	askClickHouse := topInClickHouse(peer, m, from, to, topOf(counts))
	atRest := b.takeTurns(askClickHouse)[0]
	c := b.startConsumer("USAGE", l.topic)
	await(c.Process, pollEvery, c.applied(l))
	// ClickHouse stores none of these events, but shares the cores with them as Tallymeter's queries do.
	stop := b.flow(l, topFlow, counts)
	time.Sleep(10 * time.Second) // for Kafka's JVM to compile its path of small batches
	theirs := b.takeTurns(askClickHouse)[0]
	stop()
	peer.stop()

	ask := func() (top []keyCount, millis float64) {
		var reply totalsReply
		began := time.Now()
		c.get(fmt.Sprintf("/v1/usage/config/totals?from=%s&to=%s&limit=%d", from, to, topKeys), &reply)
		millis = millisSince(began)
		expect("caveats of the top", fmt.Sprint(reply.Caveats), "[]")
		return reply.Keys, millis
	}
	await(c.Process, pollEvery, c.applied(l))
	first, cold := ask()
	expect("the first top is right", slices.Equal(first, topOf(counts)), true)
	// An answer given while events flow has no one right value, so each run ends
	// with one more at rest, which must equal the model.
	ours := b.repeatTimed("top 100 of "+inWords+" keys", c.Pid(), func() []float64 {
		stop := b.flow(l, topFlow, counts)
		took := make([]float64, 7)
		var top, previous []keyCount
		for i := range took {
			time.Sleep(500 * time.Millisecond) // so that every ask follows a flush
			top, took[i] = ask()
			expect("the top is whole, and newer than the last", len(top) == topKeys && (i == 0 || top[0].Count > previous[0].Count), true)
			previous = top
		}
		stop()
		await(c.Process, pollEvery, c.applied(l))
		top, _ = ask()
		expect("the top is right", slices.Equal(top, topOf(counts)), true)
		return took
	})
	c.stop()
	b.report.ratio("top 100 of 30 days of "+inWords+" keys, under 10,000 events/s", inMillis(ours.p50)+"; with a cold cache and at rest "+inMillis(cold),
		"ClickHouse: "+inMillis(theirs)+"; at rest "+inMillis(atRest), ours.p50/theirs, atMost(1, "×"))

	// A new instance, so that the drain does not set its peak.
	c = b.startConsumer("USAGE", l.topic)
	defer c.stop()
	measurement := b.startMeasuring(c.Pid())
	reportMillis = b.takeTurns(func() float64 {
		var reply struct {
			Matched, Active int
			Keys            []keyCount
		}
		began := time.Now()
		c.get("/v1/usage/config/report?limit=100", &reply)
		millis := millisSince(began)
		expect("the report's keys, active keys and rows", [3]int{reply.Matched, reply.Active, len(reply.Keys)}, [3]int{len(counts), len(counts), 100})
		for _, k := range reply.Keys {
			expect("the count of "+k.Key, k.Count, counts[k.Key])
		}
		return millis
	})[0]
	measurement.poll()
	return reportMillis, measurement.current.peakMiB
}

func topInClickHouse(c *clickHouse, m month, from, to string, top []keyCount) side {
	// ClickHouse's makers advise LowCardinality for up to about 100,000 different values.
	keyType := "String"
	if m.keys <= 100_000 {
		keyType = "LowCardinality(String)"
	}
	c.load("uses", "(key "+keyType+", day Date, count UInt64) ENGINE = SummingMergeTree ORDER BY (key, day)", func(out io.Writer) {
		m.each(func(at time.Time, key string, count int64) {
			must(fmt.Fprintf(out, "%s,%s,%d\n", key, at.Format(time.DateOnly), count))
		})
	})
	want := figures{}
	for _, k := range top {
		want[k.Key] = fmt.Sprint(k.Count)
	}
	query := fmt.Sprintf("SELECT key, sum(count) AS total FROM uses WHERE day BETWEEN '%s' AND '%s' GROUP BY key ORDER BY total DESC, key LIMIT %d", from, to, topKeys)
	return checked("ClickHouse's top", want, false, func() (figures, float64) { return c.run(query) })
}
