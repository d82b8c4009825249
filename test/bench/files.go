package main

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/buckets"
)

// fileSeries gives a file of 36.5 million readings.
const fileSeries = 100_000

func (b *bench) files() {
	r := b.registers(fileSeries)
	path, rows := b.writeCSV(r), strconv.Itoa(r.count())
	defer func() { check(os.Remove(path)) }()
	parsed := b.repeat("only parsing the file", func() sample { return b.runBaseline(r.count(), "csv", path, rows, "values") })
	split := b.repeat("only splitting the file", func() sample { return b.runBaseline(r.count(), "csv", path, rows, "cells") })
	ours := b.repeat("backfill from a file", func() sample {
		b.emptyRedis()
		p := spawn(b.settings(), filepath.Join(b.Bin, "backfill"), "--file", path)
		s := b.startMeasuring(p.Pid()).until(p, r.count(), func() bool { return ended(p) })
		if p.Wait() != 0 {
			panic("the backfill failed:\n" + p.Output())
		}
		b.expectStored(r)
		return s
	})
	b.report.race(fmt.Sprintf("backfill from a CSV file of %.3g million readings", float64(r.count())/1e6), ours,
		"only parsing its cells, times and numbers with the standard library", parsed, atLeast(0.6))
	b.report.race("the same", ours, "only splitting it into cells", split, goal{})
	memory := float64(backfill.DefaultConfig().Memory >> 20)
	b.report.figure("its peak memory", fmt.Sprintf("%.0f MiB", ours.peakMiB), fmt.Sprintf("`backfill.memory`: %.0f MiB", memory), ours.peakMiB, atMost(memory, " MiB"))
}

func (b *bench) writeCSV(r registers) (path string) {
	file := must(os.Create(filepath.Join(b.dir, "readings.csv")))
	w := bufio.NewWriterSize(file, 1<<20)
	must(w.WriteString("site,meter,address,time,value\n"))
	r.inDayOrder(func(s buckets.Series, at time.Time, value string) {
		must(w.WriteString(s.Site + "," + s.Meter + "," + s.Address + "," + at.Format(time.DateTime) + "," + value + "\n"))
	})
	check(errors.Join(w.Flush(), file.Close()))
	return file.Name()
}

// onlyParse reads a file with encoding/csv, and stores nothing. With values, it also parses each time and number.
func onlyParse(path string, rows int, values bool) {
	reader := csv.NewReader(bufio.NewReaderSize(must(os.Open(path)), 1<<20))
	reader.ReuseRecord = true
	fmt.Println("begun")
	must(reader.Read())
	for seen := 0; ; seen++ {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			expect("rows", seen, rows)
			return
		}
		check(err)
		if values {
			must(time.Parse(time.DateTime, cells[3]))
			must(strconv.ParseFloat(cells[4], 64))
		}
	}
}
