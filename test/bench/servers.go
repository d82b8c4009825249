package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

const partitions = 8

var ctx = context.Background()

// bench is the servers, and what has been measured on them.
type bench struct {
	options
	report report

	dir     string
	kafka   *local.Kafka
	server  *local.Redis
	redis   *redis.Client
	mariadb *local.Database
	db      *sql.DB
	dsn     string

	keep          string   // the apps' readings.keep
	extraSettings []string // of the consumers that start next
	names         int
	slowest       redis.SlowLog
	closers       []func()
}

func (b *bench) start() {
	log.Print("starting Kafka, Redis and MariaDB")
	b.dir = must(os.MkdirTemp("", "tallymeter-bench"))
	b.closers = append(b.closers, func() { _ = os.RemoveAll(b.dir) })
	b.kafka = must(local.StartKafka(local.KafkaConfig{
		JVMFlags: []string{"-Xms1g", "-Xmx1g"},
		// All of Kafka Streams' threads are in its group before its first record.
		Properties: map[string]string{"group.initial.rebalance.delay.ms": "1000"},
	}))
	b.closers = append(b.closers, b.kafka.Close)
	b.server = must(local.StartRedis("--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000"))
	b.closers = append(b.closers, b.server.Close)
	b.redis = redis.NewClient(&redis.Options{Addr: b.server.Addr, ReadTimeout: time.Minute})
	b.mariadb = must(local.StartMariaDB("--innodb-buffer-pool-size=4G", "--innodb-log-file-size=1G", "--local-infile=1"))
	b.closers = append(b.closers, b.mariadb.Close)
	b.dsn = must(local.CreateDatabase(ctx, b.mariadb.DSN, "bench"))
	b.db = must(local.Open(b.dsn))
}

func (b *bench) close() {
	for i := len(b.closers) - 1; i >= 0; i-- {
		b.closers[i]()
	}
}

// name returns a new name for a topic, an app or a group.
func (b *bench) name(kind string) string {
	b.names++
	return fmt.Sprint(kind, b.names)
}

func (b *bench) newTopic() string {
	topic := b.name("topic")
	check(local.Topics(b.kafka.Addr).Create(topic, partitions))
	return topic
}

// emptyRedis begins a run.
func (b *bench) emptyRedis() {
	check(b.redis.FlushAll(ctx).Err())
	b.forgetSlowLog()
}

// forgetSlowLog keeps the commands of a baseline out of the figures.
func (b *bench) forgetSlowLog() { check(b.redis.Do(ctx, "SLOWLOG", "RESET").Err()) }

// noteSlowLog counts the commands since the log was last emptied as Tallymeter's.
func (b *bench) noteSlowLog() {
	for _, entry := range must(b.redis.SlowLogGet(ctx, -1).Result()) {
		b.report.slowLog = append(b.report.slowLog, entry.Duration)
		if entry.Duration > b.slowest.Duration {
			b.slowest = entry
		}
	}
	b.forgetSlowLog()
}

func (b *bench) slowestCommand() (string, time.Duration) {
	if len(b.slowest.Args) == 0 {
		return "none over 1 ms", 0
	}
	log.Printf("the slowest command was %.200q", b.slowest.Args)
	return strings.ToUpper(b.slowest.Args[0]), b.slowest.Duration
}

// redisBytes is the memory that Redis has in use, less its clients' buffers.
func (b *bench) redisBytes() float64 {
	return b.redisMemory("used_memory") - b.redisMemory("mem_clients_normal")
}

func (b *bench) redisMemory(figure string) float64 {
	return must(strconv.ParseFloat(must(b.redis.InfoMap(ctx, "memory").Result())["Memory"][figure], 64))
}
