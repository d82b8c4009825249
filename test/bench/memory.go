package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/schema"
)

// dataSet visits readings in the order in which they are sent. Each call gives the same ones.
type dataSet func(visit func(s buckets.Series, at time.Time, value string))

// memory measures Redis's bytes for each reading at rest, and its peak during a replay.
func (b *bench) memory() {
	daily := b.registers(readingSeries)
	b.bytesPerReading("daily registers", daily.inDayOrder, daily.count(), 4.5)
	if london, count := b.london(); count > 0 {
		b.bytesPerReading("London's half-hours", london, count, 1.6)
	}
	// The memory of the 15-minute meters is counted against the monthly ones.
	monthly := risingMeters(0, readingSeries/b.Shrink, 60, 900_00, func(n int) time.Time { return yearStart.AddDate(-4, n, 0) })
	quarterly := risingMeters(readingSeries, 10, 31*96, 50, func(n int) time.Time { return yearStart.Add(time.Duration(n) * 15 * time.Minute) })
	b.bytesPerReading("monthly meters beside 15-minute ones", func(visit func(buckets.Series, time.Time, string)) {
		monthly(visit)
		quarterly(visit)
	}, 60*readingSeries/b.Shrink, 50)
	b.peakDuringReplay()
}

// risingMeters returns registers in time order, which rise by up to so many hundredths each time.
func risingMeters(first, meters, readings int, rise int32, timeOf func(n int) time.Time) dataSet {
	return func(visit func(buckets.Series, time.Time, string)) {
		random, names, values := rand.New(rand.NewPCG(4, 4)), make([]buckets.Series, meters), make([]int32, meters)
		for i := range names {
			names[i], values[i] = seriesOf(first+i), random.Int32N(90_000_00)
		}
		for n := range readings {
			at := timeOf(n)
			for i := range names {
				values[i] += random.Int32N(rise)
				visit(names[i], at, hundredths(values[i]))
			}
		}
	}
}

func readRecords(path string) (data dataSet, count int) {
	type record struct {
		buckets.Series
		Time  time.Time
		Value json.Number
	}
	file := must(os.Open(path))
	defer func() { _ = file.Close() }()
	var records []record
	for lines := json.NewDecoder(must(gzip.NewReader(file))); lines.More(); {
		records = append(records, record{})
		check(lines.Decode(&records[len(records)-1]))
	}
	return func(visit func(buckets.Series, time.Time, string)) {
		for _, r := range records {
			visit(r.Series, r.Time, r.Value.String())
		}
	}, len(records)
}

func (b *bench) bytesPerReading(name string, data dataSet, count int, limit float64) {
	stream := b.timeDrain(b.Bin, drain{"READINGS", b.produceReadings(data), func(*consumer) { b.expectData(data) }})
	fromStream := b.freeData() / float64(count)
	backfill := b.timeBackfill(b.loadTable(data, 7), count, func() { b.expectData(data) })
	fromTable := b.freeData() / float64(count)
	log.Printf("%s: %+v, %+v", name, stream, backfill)
	b.report.figure("Redis's bytes per reading: "+name, fmt.Sprintf("%.2f through the stream", fromStream),
		fmt.Sprintf("%.2f through backfill", fromTable), max(fromStream, fromTable), atMost(limit, " bytes"))
}

// freeData empties Redis, and returns the bytes that this frees. Two figures that are taken so
// close together leave out the buffers of earlier clients, which Redis frees slowly.
func (b *bench) freeData() float64 {
	before := b.redisMemory("used_memory")
	b.emptyRedis()
	return before - b.redisMemory("used_memory")
}

// peakDuringReplay runs once, because it is long. Its memory includes the clients' buffers.
func (b *bench) peakDuringReplay() {
	data := risingMeters(0, readingSeries/b.Shrink, 365*24, 2_00, func(n int) time.Time { return yearStart.Add(time.Duration(n) * time.Hour) })
	l := b.produceReadings(data)
	b.emptyRedis()
	before, peak := b.redisMemory("used_memory"), 0.0
	c := b.startConsumer("READINGS", l.topic)
	atRest := c.atRest(l)
	s := b.startMeasuring(c.Pid()).until(c.Process, l.records, func() bool {
		peak = max(peak, b.redisMemory("used_memory")-before)
		return atRest()
	})
	c.stop()
	b.expectData(data)
	rest := b.freeData()
	b.record("a year of hourly readings", []sample{s})
	b.report.ratio("Redis's peak while a year of hourly readings is replayed", fmt.Sprintf("%.0f MiB", peak/(1<<20)),
		fmt.Sprintf("at rest: %.0f MiB, %.2f bytes each", rest/(1<<20), rest/s.records), peak/rest, atMost(3, "×"))
}

// expectData compares each series' readings with the data, through a hash of its times and values.
func (b *bench) expectData(data dataSet) {
	add := func(hash uint64, at time.Time, value schema.Decimal) uint64 {
		const prime = 1099511628211
		hash = (hash ^ uint64(at.UnixMilli())) * prime
		for _, digit := range []byte(value.String()) {
			hash = (hash ^ uint64(digit)) * prime
		}
		return hash
	}
	want := map[buckets.Series]uint64{}
	data(func(s buckets.Series, at time.Time, value string) {
		want[s] = add(want[s], at, must(schema.ParseDecimal(value)))
	})
	finder := must(buckets.Open(ctx, b.redis, "tallymeter"))
	for s, hash := range want {
		var got uint64
		for _, p := range must(finder.Points(ctx, s, time.Time{}, time.Time{})) {
			got = add(got, p.Time, p.Value)
		}
		expect("the hash of the readings of "+s.Site, got, hash)
	}
}
