package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-sql-driver/mysql"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	readingSeries = 10_000
	readingDays   = 365
)

var yearStart = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func dayOf(t time.Time) int { return int(t.Sub(yearStart) / (24 * time.Hour)) }

// registers is a year of readings in hundredths, by series and day. Each
// register starts below 90,000 and rises by up to 30 a day.
type registers [][readingDays]int32

func (b *bench) registers(series int) registers {
	random := rand.New(rand.NewPCG(2, 2))
	all := make(registers, series/b.Shrink)
	for i := range all {
		value := random.Int32N(90_000_00)
		for day := range all[i] {
			value += random.Int32N(30_00)
			all[i][day] = value
		}
	}
	return all
}

func (r registers) count() int { return len(r) * readingDays }

func seriesOf(i int) buckets.Series {
	return buckets.Series{Site: fmt.Sprintf("S%06d", i), Meter: fmt.Sprintf("M%07d", i*7), Address: strconv.Itoa(310000 + i%500)}
}

func hundredths(value int32) string { return fmt.Sprintf("%d.%02d", value/100, value%100) }

// inDayOrder visits every series' reading of one day, then of the next.
func (r registers) inDayOrder(visit func(s buckets.Series, at time.Time, value string)) {
	names := make([]buckets.Series, len(r))
	for i := range names {
		names[i] = seriesOf(i)
	}
	for day := range readingDays {
		at := yearStart.AddDate(0, 0, day)
		for i := range r {
			visit(names[i], at, hundredths(r[i][day]))
		}
	}
}

func (b *bench) produceReadings(data dataSet) *backlog {
	log.Print("producing readings")
	return b.produce(func(send func(key, value []byte)) {
		data(func(s buckets.Series, at time.Time, value string) {
			send(schema.SeriesKey(s.Site, s.Meter, s.Address), must(schema.Marshal(&schema.MeterReading{
				Site: s.Site, Meter: s.Meter, Address: s.Address, Time: timestamppb.New(at), Value: value,
			})))
		})
	})
}

// loadTable puts the readings in a new table, and returns its name.
func (b *bench) loadTable(data dataSet, decimalPlaces int) string {
	log.Print("inserting rows")
	table := b.name("reading")
	must(b.db.Exec("CREATE TABLE " + table + ` (id BIGINT PRIMARY KEY, site VARCHAR(16) NOT NULL, meter VARCHAR(16) NOT NULL,
		address VARCHAR(16) NOT NULL, read_at DATETIME NOT NULL, kwh DECIMAL(` + fmt.Sprint(10+decimalPlaces, ",", decimalPlaces) + `) NOT NULL)`))
	reader, writer := io.Pipe()
	mysql.RegisterReaderHandler(table, func() io.Reader { return reader })
	go func() {
		out, id := bufio.NewWriter(writer), 0
		data(func(s buckets.Series, at time.Time, value string) {
			id++
			_, _ = fmt.Fprintf(out, "%d\t%s\t%s\t%s\t%s\t%s\n", id, s.Site, s.Meter, s.Address, at.Format(time.DateTime), value)
		})
		writer.CloseWithError(out.Flush())
	}()
	must(b.db.Exec("SET STATEMENT unique_checks=0, foreign_key_checks=0 FOR LOAD DATA LOCAL INFILE 'Reader::" + table + "' INTO TABLE " + table))
	return table
}

// expectPoints holds one series' points to the model.
func (r registers) expectPoints(i int, points []buckets.Point) {
	expect("points", len(points), readingDays)
	for day, p := range points {
		if dayOf(p.Time) != day || p.Value.Cmp(schema.NewDecimal(int64(r[i][day]), -2)) != 0 {
			panic(fmt.Sprintf("series %d, day %d: got %v at %v, want %s", i, day, p.Value, p.Time, hundredths(r[i][day])))
		}
	}
}

// expectStored holds every reading in Redis to the model.
func (b *bench) expectStored(r registers) {
	finder := must(buckets.Open(ctx, b.redis, "tallymeter"))
	for i := range r {
		r.expectPoints(i, must(finder.Points(ctx, seriesOf(i), yearStart, yearStart.AddDate(1, 0, 0))))
	}
}

// expectBill asks for June's consumption of every site, as a report would.
func (r registers) expectBill(c *consumer) {
	rows := must(csv.NewReader(bytes.NewReader(c.body("/v1/readings?from=2025-06-01&to=2025-06-30&step=month&agg=delta&format=csv"))).ReadAll())
	expect("rows of the bill", len(rows)-1, len(r))
	value := 0
	for rows[0][value] != "value" {
		value++
	}
	for i, row := range rows[1:] {
		expect("a site's bill", row[value], schema.NewDecimal(int64(r[i][firstOfJuly]-r[i][firstOfJune]), -2).String())
	}
}
