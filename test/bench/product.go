package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// backlog is a topic and where its partitions end.
type backlog struct {
	topic   string
	records int
	ends    [partitions]int64
}

// produce writes what fill sends to a new topic, in batches of 64 KiB with snappy.
func (b *bench) produce(fill func(send func(key, value []byte))) *backlog {
	l := &backlog{topic: b.newTopic()}
	b.produceMore(l, fill)
	return l
}

func (b *bench) produceMore(l *backlog, fill func(send func(key, value []byte))) {
	client := must(kgo.NewClient(kgo.SeedBrokers(b.kafka.Addr), kgo.DefaultProduceTopic(l.topic),
		kgo.ProducerBatchMaxBytes(64<<10), kgo.ProducerLinger(5*time.Millisecond), kgo.MaxBufferedRecords(200_000)))
	defer client.Close()
	written := func(r *kgo.Record, err error) {
		check(err)
		l.records++
		l.ends[r.Partition] = r.Offset + 1
	}
	fill(func(key, value []byte) { client.Produce(ctx, &kgo.Record{Key: key, Value: value}, written) })
	check(client.Flush(ctx))
}

// consumer is a running bin/consumer, at its defaults but for addresses, names and readings.keep.
type consumer struct {
	*local.Process
	url   string
	store *store.Store
}

// keepSetting is one that the first release does not know.
const keepSetting = "TALLYMETER_READINGS_KEEP="

// settings are the environment of a new app with no topics.
func (b *bench) settings() []string {
	return []string{
		"TALLYMETER_APP=tallymeter", "TALLYMETER_KAFKA_GROUP=" + b.name("group"),
		"TALLYMETER_KAFKA_BROKERS=" + b.kafka.Addr, "TALLYMETER_REDIS_ADDRS=" + b.redisAddr, keepSetting + b.keep,
	}
}

// startConsumer returns once it has joined its group. half is USAGE or READINGS.
func (b *bench) startConsumer(half, topic string) *consumer {
	return b.startConsumerFrom(b.Bin, half, topic)
}

func (b *bench) startConsumerFrom(bin, half, topic string) *consumer {
	addr := must(local.FreeAddr())
	topics := map[string]string{half: topic}
	env := append(b.settings(), "TALLYMETER_HTTP_LISTEN="+addr,
		"TALLYMETER_USAGE_TOPICS="+topics["USAGE"], "TALLYMETER_READINGS_TOPICS="+topics["READINGS"])
	if bin != b.Bin && bin != b.Beside {
		env = slices.DeleteFunc(env, func(setting string) bool { return strings.HasPrefix(setting, keepSetting) })
	}
	env = append(env, b.extraSettings...)
	c := &consumer{url: "http://" + addr, store: must(app.NewStore(must(config.Load("", env))))}
	c.Process = spawn(env, filepath.Join(bin, "consumer"))
	if topic == "" {
		await(c.Process, time.Millisecond, says(c.Process, "serving"))
	} else {
		await(c.Process, time.Millisecond, says(c.Process, "joined the group"))
	}
	return c
}

func (c *consumer) stop() {
	check(c.Signal(syscall.SIGTERM))
	expect("the consumer's exit status", c.Wait(), 0)
	check(c.store.Close())
}

// applied returns a check that every shard has all of a backlog. It reads the
// ledgers itself, since /v1/status would take CPU from the side being measured.
func (c *consumer) applied(l *backlog) func() bool {
	return func() bool {
		for partition, end := range l.ends {
			for _, position := range must(c.store.Ledger.Positions(ctx, fmt.Sprint(l.topic, "/", partition)))[0] {
				if fields := strings.Fields(position); len(fields) < 3 || fields[2] != fmt.Sprint(end) {
					return false
				}
			}
		}
		return true
	}
}

// atRest is applied, and also waits until no bucket is left to seal.
func (c *consumer) atRest(l *backlog) func() bool {
	applied := c.applied(l)
	return func() bool { return applied() && must(c.store.Readings.Sealed(ctx, time.Now())) }
}

func (c *consumer) body(path string) []byte { return fetch(c.url + path) }

func fetch(url string) []byte {
	reply := must(http.Get(url))
	defer func() { _ = reply.Body.Close() }()
	body := must(io.ReadAll(reply.Body))
	if reply.StatusCode != http.StatusOK {
		panic(fmt.Sprintf("GET %s: %s: %s", url, reply.Status, body))
	}
	return body
}

func (c *consumer) get(path string, into any) { check(json.Unmarshal(c.body(path), into)) }

// drain is a backlog, and a check of a consumer that has applied it.
type drain struct {
	half    string // USAGE or READINGS
	backlog *backlog
	verify  func(*consumer)
}

// timeDrain times a new consumer from the folder bin, from its joining the group
// until Redis has everything and it is sealed, and then checks its answers.
func (b *bench) timeDrain(bin string, d drain) sample {
	b.emptyRedis()
	before := b.redisBytes()
	c := b.startConsumerFrom(bin, d.half, d.backlog.topic)
	s := b.startMeasuring(c.Pid()).until(c.Process, d.backlog.records, c.atRest(d.backlog))
	d.verify(c)
	c.stop()
	s.stored = b.redisBytes() - before
	return s
}

func (b *bench) repeatDrain(name string, d drain) sample {
	return b.repeat(name, func() sample { return b.timeDrain(b.Bin, d) })
}
