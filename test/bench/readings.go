package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
)

const (
	// midList is the index of the year's first day when the year lies mid-list.
	midList = (listSlots - readingDays) / 2
	// offsetStride spares the OFFSET baseline most of its ten minutes. A page's
	// cost is linear in its offset, so evenly spaced pages give the whole's rate.
	offsetStride = 10
	queries      = 2000

	readingsRun = "readings backlog"
	backfillRun = "backfill"
)

func (b *bench) drainReadings(name string, r registers, l *backlog) sample {
	return b.repeatDrain(name, b.readingsDrain(r, l))
}

func (b *bench) readingsDrain(r registers, l *backlog) drain {
	return drain{"READINGS", l, func(c *consumer) {
		b.expectStored(r)
		r.expectBill(c)
	}}
}

func (b *bench) readings() {
	r := b.registers(readingSeries)
	l := b.produceReadings(r.inDayOrder)
	ours := b.drainReadings(readingsRun, r, l)
	lset := func(name string, first int) sample {
		return b.repeat(name, func() sample {
			b.createLongLists(r)
			s := b.runBaseline(l.records, "lset", b.kafka.Addr, b.server.Addr, l.topic, strconv.Itoa(l.records), strconv.Itoa(first))
			b.expectLongLists(r, first, r.count())
			return s
		})
	}
	mid := lset("LSET mid-list", midList)
	b.report.race("drain the readings backlog", ours, "pipelined LSET, mid-list", mid, atLeast(5))
	b.report.race("the same", ours, "the same at the list's start", lset("LSET at the start", 0), goal{})
}

// createLongLists fills an empty Redis with the baselines' lists, outside their time.
func (b *bench) createLongLists(r registers) {
	b.emptyRedis()
	check(b.redis.RPush(ctx, "empty", slices.Repeat([]any{""}, listSlots)...).Err())
	p := b.redis.Pipeline()
	for i := range r {
		s := seriesOf(i)
		p.Copy(ctx, "empty", longList(s.Site, s.Meter, s.Address), 0, false)
	}
	must(p.Exec(ctx))
}

// expectLongLists checks that the lists hold n readings, all of them right.
func (b *bench) expectLongLists(r registers, first, n int) {
	found := 0
	for i := range r {
		s := seriesOf(i)
		for day, value := range must(b.redis.LRange(ctx, longList(s.Site, s.Meter, s.Address), int64(first), int64(first+readingDays-1)).Result()) {
			if value != "" {
				expect("a list's element", value, hundredths(r[i][day]))
				found++
			}
		}
	}
	expect("readings in the lists", found, n)
}

func (b *bench) runBackfill(name string, r registers, table string) sample {
	return b.repeat(name, func() sample { return b.timeBackfill(table, r.count(), func() { b.expectStored(r) }) })
}

// timeBackfill times the whole process, its start-up and its sealing included.
func (b *bench) timeBackfill(table string, rows int, verify func()) sample {
	return b.timeBackfillBy("id", table, rows, verify)
}

// timeBackfillBy takes the job's columns.id, in YAML.
func (b *bench) timeBackfillBy(id, table string, rows int, verify func()) sample {
	file := filepath.Join(b.dir, table+".yaml")
	check(os.WriteFile(file, fmt.Appendf(nil, `backfill: {jobs: {history: {dsn: %q, table: %s,
  columns: {id: %s, time: read_at, site: site, meter: meter, address: address, value: kwh}}}}`, b.dsn, table, id), 0o600))
	b.emptyRedis()
	p := spawn(b.settings(), filepath.Join(b.Bin, "backfill"), "--config", file)
	s := b.startMeasuring(p.Pid()).until(p, rows, func() bool { return ended(p) })
	if p.Wait() != 0 {
		panic("the backfill failed:\n" + p.Output())
	}
	verify()
	return s
}

func (b *bench) backfill() {
	r := b.registers(readingSeries)
	table, rows := b.loadTable(r.inDayOrder, 2), strconv.Itoa(r.count())
	stride := max(1, offsetStride/b.Shrink)
	part := pipelineSize * len(slices.Collect(pageOffsets(r.count(), stride)))
	paged := b.repeat("OFFSET pages, every tenth", func() sample {
		b.createLongLists(r)
		s := b.runBaseline(part, "offset", b.dsn, b.server.Addr, table, rows, strconv.Itoa(stride))
		b.expectLongLists(r, midList, part)
		return s
	})
	read := b.repeat("only reading the rows", func() sample { return b.runBaseline(r.count(), "read", b.dsn, table, rows) })
	ours := b.runBackfill(backfillRun, r, table)
	b.report.race("backfill from MariaDB", ours, "OFFSET pages into those lists, every tenth timed", paged, atLeast(20))
	b.report.race("the same", ours, "only reading the rows", read, atLeast(0.6))

	finder := b.queryFinder("365 days through Finder", r)
	for _, index := range []struct {
		name, columns string
		goal          goal
	}{
		{"an index on series and time", "site, meter, address, read_at", atLeast(5)},
		{"a covering index", "site, meter, address, read_at, kwh", goal{}},
	} {
		must(b.db.Exec("CREATE OR REPLACE INDEX by_series ON " + table + " (" + index.columns + ")"))
		must(b.db.Exec("ANALYZE TABLE " + table))
		theirs := b.querySQL("365 days with "+index.name, r, table)
		b.report.ratio("one series' 365 days through `Finder`", finder.String(), "MariaDB, "+index.name+": "+theirs.String(), theirs.p50/finder.p50, index.goal)
		var bytes float64
		check(b.db.QueryRow("SELECT data_length + index_length FROM information_schema.tables WHERE table_name = ?", table).Scan(&bytes))
		b.report.notes = append(b.report.notes, fmt.Sprintf("MariaDB's table with %s takes %.0f bytes a reading.", index.name, bytes/float64(r.count())))
	}
}

// timeQueries asks for random series. ask returns a check of its answer, which
// runs outside the time.
func (b *bench) timeQueries(name string, r registers, ask func(i int, s buckets.Series) func()) timing {
	random := rand.New(rand.NewPCG(3, 3))
	return b.repeatTimed(name, os.Getpid(), func() []float64 {
		took := make([]float64, queries)
		for n := range took {
			i := random.IntN(len(r))
			s, began := seriesOf(i), time.Now()
			verify := ask(i, s)
			took[n] = millisSince(began)
			verify()
		}
		return took
	})
}

func (b *bench) queryFinder(name string, r registers) timing {
	finder := must(buckets.Open(ctx, b.redis, "tallymeter"))
	return b.timeQueries(name, r, func(i int, s buckets.Series) func() {
		points := must(finder.Points(ctx, s, yearStart, yearStart.AddDate(1, 0, 0)))
		return func() { r.expectPoints(i, points) }
	})
}

// querySQL uses a prepared statement, and leaves times and values as text.
func (b *bench) querySQL(name string, r registers, table string) timing {
	statement := must(b.db.Prepare("SELECT read_at, kwh FROM " + table + ` WHERE site = ? AND meter = ? AND address = ?
		AND read_at >= '2025-01-01' AND read_at < '2026-01-01' ORDER BY read_at`))
	defer func() { _ = statement.Close() }()
	return b.timeQueries(name, r, func(i int, s buckets.Series) func() {
		rows, err := statement.Query(s.Site, s.Meter, s.Address)
		check(err)
		defer func() { _ = rows.Close() }()
		values := make([]string, 0, readingDays)
		var at, value sql.RawBytes
		for rows.Next() {
			check(rows.Scan(&at, &value))
			values = append(values, string(value))
		}
		check(rows.Err())
		return func() {
			expect("rows", len(values), readingDays)
			for day, value := range values {
				expect("a row's value", value, hundredths(r[i][day]))
			}
		}
	})
}
