package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strconv"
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

	redisAddr     string   // that Tallymeter is given
	keep          string   // the apps' readings.keep
	extraSettings []string // of the consumers that start next
	names         int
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
	b.server = must(local.StartRedis())
	b.closers = append(b.closers, b.server.Close)
	b.redisAddr = b.server.Addr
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
func (b *bench) emptyRedis() { check(b.redis.FlushAll(ctx).Err()) }

// redisBytes is the memory that Redis has in use, less its clients' buffers.
func (b *bench) redisBytes() float64 {
	return b.redisMemory("used_memory") - b.redisMemory("mem_clients_normal")
}

func (b *bench) redisMemory(figure string) float64 {
	return must(strconv.ParseFloat(must(b.redis.InfoMap(ctx, "memory").Result())["Memory"][figure], 64))
}
