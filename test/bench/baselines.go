package main

import (
	"database/sql"
	_ "embed" // the Kafka Streams baseline
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/schema"
)

//go:embed CountByDay.java
var streamsSource []byte

// A baseline is this program run again, so that it has its own CPU time and
// memory. It prints "begun" and "finished" around the work that counts.
const baselineCommand = "baseline"

const (
	listSlots    = 10_000
	pipelineSize = 5000
	selectRows   = "SELECT id, site, meter, address, read_at, kwh FROM "
)

func (b *bench) runBaseline(records int, args ...string) sample {
	return b.measureBaseline(spawn(nil, must(os.Executable()), append([]string{baselineCommand}, args...)...), records)
}

func (b *bench) measureBaseline(p *local.Process, records int) sample {
	await(p, time.Millisecond, says(p, "begun"))
	s := b.startMeasuring(p.Pid()).until(p, records, says(p, "finished"))
	if p.Wait() != 0 {
		panic("a baseline failed:\n" + p.Output())
	}
	return s
}

func runBaseline(name string, args []string) {
	number := func(i int) int { return must(strconv.Atoi(args[i])) }
	switch name {
	case "zincrby":
		zincrbyPerEvent(args[0], args[1], args[2], number(3))
	case "lset":
		lsetFromKafka(args[0], args[1], args[2], number(3), number(4))
	case "offset":
		lsetFromOffsetPages(args[0], args[1], args[2], number(3), number(4))
	case "read":
		onlyRead(args[0], args[1], number(2))
	case "csv":
		onlyParse(args[0], number(1), args[2] == "values")
	}
	fmt.Println("finished")
	time.Sleep(5 * pollEvery) // stays in /proc for the last measurement
}

// consume hands over the first n records of a topic, a fetch at a time.
func consume(broker, topic string, n int, handle func([]*kgo.Record)) {
	client := must(kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic)))
	for seen := 0; seen < n; {
		fetches := client.PollRecords(ctx, pipelineSize)
		check(fetches.Err())
		if seen == 0 {
			fmt.Println("begun")
		}
		handle(fetches.Records())
		seen += fetches.NumRecords()
	}
}

func zincrbyPerEvent(broker, redisAddr, topic string, n int) {
	client := redis.NewClient(&redis.Options{Addr: redisAddr})
	var event schema.UsageEvent
	consume(broker, topic, n, func(records []*kgo.Record) {
		for _, r := range records {
			check(schema.Unmarshal(r.Value, &event))
			check(client.ZIncrBy(ctx, event.Time.AsTime().Format(time.DateOnly), 1, event.Key).Err())
		}
	})
}

// longList names the one list that the baselines keep for a series.
func longList(site, meter, address string) string { return site + ":" + meter + ":" + address }

// lsetFromKafka writes the year's first day at index first.
func lsetFromKafka(broker, redisAddr, topic string, n, first int) {
	p := redis.NewClient(&redis.Options{Addr: redisAddr}).Pipeline()
	var reading schema.MeterReading
	consume(broker, topic, n, func(records []*kgo.Record) {
		for _, r := range records {
			check(schema.Unmarshal(r.Value, &reading))
			p.LSet(ctx, longList(reading.Site, reading.Meter, reading.Address), int64(first+dayOf(reading.Time.AsTime())), reading.Value)
		}
		must(p.Exec(ctx))
	})
}

// row is one row of the table, as the driver gives it without copying.
type row struct {
	id                              int64
	site, meter, address, time, kwh sql.RawBytes
}

func eachRow(db *sql.DB, query string, handle func(*row)) {
	rows, err := db.Query(query)
	check(err)
	defer func() { _ = rows.Close() }()
	var r row
	into := []any{&r.id, &r.site, &r.meter, &r.address, &r.time, &r.kwh}
	for rows.Next() {
		check(rows.Scan(into...))
		handle(&r)
	}
	check(rows.Err())
}

// lsetFromOffsetPages loads the middle page of every stride pages.
func lsetFromOffsetPages(dsn, redisAddr, table string, rows, stride int) {
	db, p := must(local.Open(dsn)), redis.NewClient(&redis.Options{Addr: redisAddr}).Pipeline()
	check(db.Ping())
	fmt.Println("begun")
	for offset := range pageOffsets(rows, stride) {
		eachRow(db, fmt.Sprintf("%s%s ORDER BY id LIMIT %d OFFSET %d", selectRows, table, pipelineSize, offset), func(r *row) {
			day := dayOf(must(time.Parse(time.DateTime, string(r.time))))
			p.LSet(ctx, longList(string(r.site), string(r.meter), string(r.address)), int64(midList+day), string(r.kwh))
		})
		must(p.Exec(ctx))
	}
}

func pageOffsets(rows, stride int) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for offset := stride / 2 * pipelineSize; offset+pipelineSize <= rows && yield(offset); offset += stride * pipelineSize {
		}
	}
}

// onlyRead streams the table in one query, which no paged reader can beat.
func onlyRead(dsn, table string, rows int) {
	db := must(local.Open(dsn))
	check(db.Ping())
	fmt.Println("begun")
	var sum int64
	eachRow(db, selectRows+table+" ORDER BY id", func(r *row) { sum += r.id })
	expect("the sum of the IDs", sum, int64(rows)*int64(rows+1)/2)
}
