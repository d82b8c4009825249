package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/schema"
)

const stalledDownloads = 20

// fleet asks about 10,000 registers, and then about ten times as many.
func (b *bench) fleet() {
	few, many := b.registers(readingSeries), b.registers(10*readingSeries)
	timeAll := func(c *consumer, r registers) []float64 {
		var sides []side
		for _, q := range r.fleetQuestions() {
			sides = append(sides, c.side(q, q.readings))
		}
		return b.takeTurns(sides...)
	}
	c := b.serveReadings(few.inDayOrder)
	normal := timeAll(c, few)
	b.besideStalledDownloads(c, few)
	c.stop()

	l := b.produceReadings(many.inDayOrder)
	c = b.serveBacklog(l)
	for i, took := range timeAll(c, many) {
		b.report.ratio(few.fleetQuestions()[i].name+" among 100,000 series", inMillis(took), "among 10,000: "+inMillis(normal[i]), took/normal[i], atMost(12, "×"))
	}
	b.search(c, many)
	bill := b.bill(c, many)
	c.stop()

	b.emptyRedis()
	c = b.startConsumerFrom(must(local.BuildRelease()), "READINGS", l.topic)
	defer c.stop()
	await(c.Process, pollEvery, c.applied(l))
	released := b.takeTurns(c.side(many.june(), many.june().readings))[0]
	b.report.ratio("that bill again", inMillis(bill), "the first release's `agg=delta`: "+inMillis(released), bill/released, atMost(1, "×"))
}

func (b *bench) besideStalledDownloads(c *consumer, r registers) {
	questions := []question{r.oneYear(), r.june()}
	sides := []side{c.side(questions[0], questions[0].readings), c.side(questions[1], questions[1].readings)}
	alone := b.takeTurns(sides...)
	var conns []net.Conn
	for range stalledDownloads {
		conn := must(net.Dial("tcp", strings.TrimPrefix(c.url, "http://")))
		defer func() { _ = conn.Close() }()
		must(io.WriteString(conn, "GET /v1/readings?from=2025-01-01&to=2025-12-31&format=csv HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		status := make([]byte, len("HTTP/1.1 200"))
		must(io.ReadFull(conn, status))
		expect("a download's status", string(status), "HTTP/1.1 200")
		conns = append(conns, conn)
	}
	time.Sleep(2 * time.Second) // for the sockets' buffers to fill
	for i, took := range b.takeTurns(sides...) {
		b.report.ratio(questions[i].name+" beside 20 downloads that have stalled", inMillis(took), "alone: "+inMillis(alone[i]), took/alone[i], atMost(2, "×"))
	}
	// No socket holds this much, so the server has kept each download open.
	for _, conn := range conns {
		must(io.CopyN(io.Discard, conn, int64(32<<20/b.Shrink)))
	}
}

// search types the digits of a site, as the page's search box would send them.
func (b *bench) search(c *consumer, r registers) {
	site := seriesOf(len(r) - 7).Site
	ask := func(text string) (float64, []struct{ Site string }) {
		var reply struct{ Series []struct{ Site string } }
		began := time.Now()
		c.get("/v1/series?limit=50&q="+text, &reply)
		return millisSince(began), reply.Series
	}
	first, _ := ask(site[:1])
	var took []float64
	for typed := 2; typed <= len(site); typed++ {
		time.Sleep(250 * time.Millisecond)
		millis, found := ask(strings.ToLower(site[:typed]))
		expect("the first site found", strings.HasPrefix(found[0].Site, site[:typed]), true)
		took = append(took, millis)
	}
	b.report.figure("search among 100,000 series, as a name is typed", fmt.Sprintf("p50 %s, at most %s", inMillis(quantile(took, 0.5)), inMillis(quantile(took, 0.99))),
		"an instance's first search: "+inMillis(first), 0, goal{})
}

func (b *bench) bill(c *consumer, r registers) (millis float64) {
	q := r.june()
	took := b.takeTurns(c.side(q, q.consumption), c.side(q, q.readings), b.fetchJune(c, r))
	const work = "a month's bill for 100,000 daily registers"
	b.report.ratio(work, inMillis(took[0]), "`agg=delta`: "+inMillis(took[1]), took[0]/took[1], goal{})
	b.report.ratio("the same", inMillis(took[0]), "only fetching their blocks: "+inMillis(took[2]), took[0]/took[2], atMost(3, "×"))

	var want int64
	for i := range r {
		want += int64(r[i][firstOfJuly] - r[i][firstOfJune])
	}
	// A new instance for each file, so that no earlier work sets its peak.
	peak := func(step string, periods int) float64 {
		c := b.startConsumer("READINGS", "")
		defer c.stop()
		m := b.startMeasuring(c.Pid())
		reply := must(http.Get(c.url + q.consumption + "&format=csv&step=" + step))
		defer func() { _ = reply.Body.Close() }()
		rows, total := addUpValues(reply.Body)
		expect("rows of the bill", rows, periods*len(r))
		expect("the bill's total", total.Cmp(schema.NewDecimal(want, -2)), 0)
		m.poll()
		return m.current.peakMiB
	}
	whole, daily := peak("all", 1), peak("day", firstOfJuly-firstOfJune)
	b.report.figure("the consumer's peak memory for that bill as CSV, by day", fmt.Sprintf("%.0f MiB", daily), fmt.Sprintf("with a thirtieth of the rows: %.0f MiB", whole), 0, goal{})
	return took[0]
}

// addUpValues returns the number of rows in a CSV file, and the sum of its column "value".
func addUpValues(file io.Reader) (rows int, total schema.Decimal) {
	reader := csv.NewReader(file)
	for column := slices.Index(must(reader.Read()), "value"); ; rows++ {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, total
		}
		check(err)
		total = total.Add(must(schema.ParseDecimal(cells[column])))
	}
}

// fetchJune gets the blocks that hold June, by keys that it knows beforehand, and decodes nothing.
func (b *bench) fetchJune(c *consumer, r registers) side {
	l := c.store.Layout
	var keys []string
	for i := range r {
		s := seriesOf(i)
		name := format.AppendName(nil, []byte(s.Site), []byte(s.Meter), []byte(s.Address))
		for bucket := l.BucketOf(yearStart.AddDate(0, 5, 0).UnixMilli()); bucket <= l.BucketOf(yearStart.AddDate(0, 6, 0).UnixMilli()); bucket++ {
			keys = append(keys, fmt.Sprintf("%s#r:%s:%d", l.Prefix(l.ShardOf(name)), name, bucket))
		}
	}
	return func() float64 {
		began := time.Now()
		for rest := keys; len(rest) > 0; {
			p := b.redis.Pipeline()
			for ; len(rest) > 0 && p.Len() < 10; rest = rest[min(500, len(rest)):] {
				p.MGet(ctx, rest[:min(500, len(rest))]...)
			}
			for _, cmd := range must(p.Exec(ctx)) {
				for _, block := range cmd.(*redis.SliceCmd).Val() {
					expect("a block is there", block != nil, true)
				}
			}
		}
		return millisSince(began)
	}
}
