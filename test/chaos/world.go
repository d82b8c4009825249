package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

const (
	partitions     = 4
	shards         = 16
	bucketDays     = 32
	sessionTimeout = 3 * time.Second
	usualMaxWait   = 200 * time.Millisecond
)

// Small pages, batches and buckets make light traffic take the paths of heavy
// traffic: many flushes in a run, and several calls in a flush.
const configuration = `app: %[8]s
timezone: %[1]s
kafka: {brokers: [%[2]s], session_timeout: %[3]s, dead_letter_topic: %[11]s}
redis: {mode: cluster, addrs: [%[4]s], shards: %[5]d, format: %[13]d}
usage: {topics: [%[9]s], retention_days: 60, dedupe_window: %[15]s}
readings: {topics: [%[10]s], bucket_slots: %[16]d, keep: %[14]s}
batch: {max_wait: %[12]s}
backfill:
  memory: 64KiB
  jobs:
    readings:
      dsn: sqlite://%[6]s
      table: reading
      columns: {time: at, site: site, meter: meter, value: value, attributes: [quality]}
      page_size: 100
      overlap_rows: 300
      max_rows_per_second: 500
    usage:
      kind: usage
      dsn: sqlite://%[6]s
      table: use
      columns: {time: at, category: category, key: name, count: uses}
      before: %[7]q
      page_size: 100
      max_rows_per_second: 500
`

// topics are an app's topics.
type topics struct{ usage, readings, letters string }

// setup is what differs between the apps of a run.
type setup struct {
	// name is the app's, and that of the folder with its logs.
	name string
	seed uint64
	// firstRows is the size of each table at the start.
	firstRows int
	// badShare is how many records in a hundred must be rejected.
	badShare int
	// maxWait is the consumers' batch.max_wait.
	maxWait time.Duration
	// keepsAll sets readings.keep to all, and not to latest.
	keepsAll bool
	// upgrades creates the app in format 1.
	upgrades bool
}

func (s setup) keep() string {
	if s.keepsAll {
		return "all"
	}
	return "latest"
}

func (s setup) firstFormat() int {
	if s.upgrades {
		return 1
	}
	return 2
}

// world is one app with its topics, tables and programs, and what it should answer.
type world struct {
	*servers
	setup
	report   *report
	bin, dir string

	data  calendar
	model *model
	// acknowledged counts the records in the model.
	acknowledged atomic.Int64

	topics    topics
	db        *sql.DB
	consumers [3]*consumer
	jobs      [2]*job
	closers   closers
}

func (w *world) configFile() string { return filepath.Join(w.dir, "tallymeter.yaml") }

// start begins a new app on an empty Redis.
func (w *world) start(ctx context.Context) (err error) {
	w.data, w.model = calendarOf(time.Now()), newModel(w.keepsAll)
	w.topics = topics{w.name + "-usage", w.name + "-readings", w.name + "-letters"}
	if err := os.Mkdir(w.dir, 0o700); err != nil {
		return err
	}
	if err := w.emptyRedis(); err != nil {
		return err
	}
	if err := w.createTopics(w.topics.usage, w.topics.readings, w.topics.letters); err != nil {
		return err
	}
	database := filepath.Join(w.dir, "history.db")
	if err := w.createTables(database); err != nil {
		return err
	}
	var addrs []string
	for _, p := range w.proxies {
		addrs = append(addrs, p.Addr())
	}
	text := fmt.Sprintf(configuration, zoneName, strings.Join(w.kafka.Addrs, ", "), sessionTimeout, strings.Join(addrs, ", "), shards,
		database, w.data.day(streamDays-1).Format(time.RFC3339), w.name, w.topics.usage, w.topics.readings, w.topics.letters, w.maxWait,
		w.firstFormat(), w.keep(), idWindow, bucketDays)
	if err := os.WriteFile(w.configFile(), []byte(text), 0o600); err != nil {
		return err
	}
	w.jobs = [2]*job{{name: "readings"}, {name: "usage"}}
	for i := range w.consumers {
		c := &consumer{name: fmt.Sprint("consumer-", i+1)}
		if c.addr, err = local.FreeAddr(); err != nil {
			return err
		}
		w.consumers[i] = c
		w.closers = append(w.closers, func() {
			if c.process != nil {
				c.process.Kill()
			}
		})
	}
	return w.eachConsumer(ctx, w.startConsumer)
}

// eachConsumer does something for all consumers at once.
func (w *world) eachConsumer(ctx context.Context, do func(context.Context, *consumer) error) error {
	var group errgroup.Group
	for _, c := range w.consumers {
		group.Go(func() error { return do(ctx, c) })
	}
	return group.Wait()
}
