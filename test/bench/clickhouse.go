package main

import (
	"bufio"
	_ "embed"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

//go:embed clickhouse.py
var clickHouseScript string

// clickHouse is ClickHouse's own in-process build. Its times include no HTTP.
type clickHouse struct {
	process    *exec.Cmd
	dir        string
	statements io.WriteCloser
	results    *json.Decoder
}

// peerProgram returns the path of a program that scripts/install-peers installs.
func peerProgram(path string) string {
	program := filepath.Join(local.CacheDir(), path)
	if _, err := os.Stat(program); err != nil {
		panic(fmt.Sprintf("%v: run scripts/install-peers", err))
	}
	return program
}

func (b *bench) startClickHouse() *clickHouse {
	c := &clickHouse{dir: must(os.MkdirTemp(b.dir, "clickhouse"))}
	c.process = exec.Command(peerProgram("chdb/bin/python"), "-c", clickHouseScript, filepath.Join(c.dir, "data"))
	c.process.Stderr = os.Stderr
	c.statements, c.results = must(c.process.StdinPipe()), json.NewDecoder(must(c.process.StdoutPipe()))
	check(c.process.Start())
	c.run("SET use_query_cache = 0, use_query_condition_cache = 0, session_timezone = 'UTC'")
	return c
}

func (c *clickHouse) stop() {
	check(c.statements.Close())
	check(c.process.Wait())
	check(os.RemoveAll(c.dir))
}

// run returns a statement's rows, each of a name and a value, and how long it took.
func (c *clickHouse) run(statement string) (figures, float64) {
	must(fmt.Fprintln(c.statements, strings.Join(strings.Fields(statement), " ")))
	var result struct {
		Millis float64
		CSV    string
	}
	check(c.results.Decode(&result))
	got := figures{}
	for _, row := range must(csv.NewReader(strings.NewReader(result.CSV)).ReadAll()) {
		got[row[0]] = row[1]
	}
	return got, result.Millis
}

// load creates a table, fills it with the lines of CSV that write gives, and merges it into one part.
func (c *clickHouse) load(table, definition string, write func(io.Writer)) {
	file := must(os.Create(filepath.Join(c.dir, table+".csv")))
	out := bufio.NewWriter(file)
	write(out)
	check(out.Flush())
	check(file.Close())
	c.run("CREATE TABLE " + table + " " + definition)
	c.run("INSERT INTO " + table + " FROM INFILE '" + file.Name() + "' FORMAT CSV")
	c.run("OPTIMIZE TABLE " + table + " FINAL")
}

func (c *clickHouse) loadReadings(data dataSet, decimalPlaces int) {
	definition := fmt.Sprintf(`(site LowCardinality(String), meter LowCardinality(String), address LowCardinality(String),
		time DateTime('UTC') CODEC(Delta, LZ4), value Decimal64(%d) CODEC(Delta, LZ4))
		ENGINE = MergeTree ORDER BY (site, meter, address, time)`, decimalPlaces)
	c.load("reading", definition, func(out io.Writer) {
		data(func(s buckets.Series, at time.Time, value string) {
			must(fmt.Fprintf(out, "%s,%s,%s,%d,%s\n", s.Site, s.Meter, s.Address, at.Unix(), value))
		})
	})
}
