package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/internal/testenv/proxy"
)

const (
	usageTopic, readingsTopic = "usage", "readings"
	partitions                = 4
	shards                    = 16
	sessionTimeout            = 3 * time.Second
)

// Small pages, batches and buckets make light traffic take the paths of heavy
// traffic: many flushes in a run, and several calls in a flush.
const configuration = `app: chaos
timezone: %[1]s
kafka: {brokers: [%[2]s], session_timeout: %[3]s, dead_letter_topic: dead-letters}
redis: {mode: cluster, addrs: [%[4]s], shards: %[5]d}
usage: {topics: [usage], retention_days: 60}
readings: {topics: [readings], bucket_slots: 32}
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

// world is the product, its servers, and what it should answer.
type world struct {
	options
	dir   string
	data  calendar
	model *model
	// acknowledged counts the records in the model.
	acknowledged atomic.Int64

	kafka      *local.Kafka
	kafkaProxy *proxy.Proxy
	cluster    *local.RedisCluster
	proxies    map[*local.Redis]*proxy.Proxy
	db         *sql.DB
	consumers  [3]*consumer
	jobs       [2]*job

	// Faults overlap, unless they need the same one of these.
	broker, topology, network sync.Mutex

	faults, effects, load, compared tally
	closers                         []func()
}

func (w *world) configFile() string { return filepath.Join(w.dir, "tallymeter.yaml") }

func (w *world) close() {
	for _, closer := range slices.Backward(w.closers) {
		closer()
	}
}

func (w *world) start(ctx context.Context) error {
	var starting errgroup.Group
	var kafkaClosers, redisClosers []func()
	starting.Go(func() error { return w.startKafka(&kafkaClosers) })
	starting.Go(func() error { return w.startRedis(&redisClosers) })
	err := starting.Wait()
	w.closers = append(kafkaClosers, redisClosers...)
	if err != nil {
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
	text := fmt.Sprintf(configuration, zoneName, w.kafka.Addr, sessionTimeout, strings.Join(addrs, ", "), shards,
		database, w.data.day(streamDays-1).Format(time.RFC3339))
	if err := os.WriteFile(w.configFile(), []byte(text), 0o600); err != nil {
		return err
	}
	w.jobs = [2]*job{{name: "readings"}, {name: "usage"}}
	for i := range w.consumers {
		c := &consumer{name: fmt.Sprint("consumer-", i+1)}
		if c.addr, err = local.FreeAddr(); err != nil {
			return err
		}
		if err := w.startConsumer(ctx, c); err != nil {
			return err
		}
		w.consumers[i] = c
		w.closers = append(w.closers, func() { c.process.Kill() })
	}
	return nil
}

func (w *world) startKafka(closers *[]func()) error {
	addr, err := local.FreeAddr()
	if err != nil {
		return err
	}
	if w.kafkaProxy, err = proxy.Start(addr); err != nil {
		return err
	}
	*closers = append(*closers, w.kafkaProxy.Close)
	if w.kafka, err = local.StartKafka(local.KafkaConfig{Addr: addr, Advertised: w.kafkaProxy.Addr()}); err != nil {
		return err
	}
	*closers = append(*closers, w.kafka.Close)
	topics := local.Topics(w.kafka.Direct)
	return errors.Join(topics.Create(usageTopic, partitions), topics.Create(readingsTopic, partitions), topics.Create(lettersTopic, 1))
}

func (w *world) startRedis(closers *[]func()) (err error) {
	if w.cluster, err = local.StartRedisCluster(3, 1); err != nil {
		return err
	}
	*closers = append(*closers, w.cluster.Close)
	w.proxies = map[*local.Redis]*proxy.Proxy{}
	for _, node := range slices.Concat(w.cluster.Masters, w.cluster.Replicas) {
		if w.proxies[node], err = proxy.Start(node.Addr); err != nil {
			return err
		}
		*closers = append(*closers, w.proxies[node].Close)
	}
	return w.cluster.Announce(func(node *local.Redis) string { return w.proxies[node].Addr() })
}
