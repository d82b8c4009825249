package producer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/schema"
)

// Config holds a producer's settings. Only Brokers is required.
type Config struct {
	// Brokers are Kafka's addresses, each "host:port".
	Brokers []string
	// UsageTopic is "config-usage" by default.
	UsageTopic string
	// ReadingsTopic is "meter-readings" by default.
	ReadingsTopic string
	// Interval is how often uses are sent. A crash loses the uses since the last send. The
	// default is 5s.
	Interval time.Duration
	// Timeout is the longest that Reading, Flush and Close wait for Kafka. The default is 10s.
	Timeout time.Duration
	// BufferBytes limits the memory of the sums that have not been sent yet. Each sum takes
	// the length of its category and key, plus 128 bytes. The default is 16 MiB.
	BufferBytes int
	// Logger gets a warning when uses are dropped, at most once in each Interval. The default
	// is [slog.Default].
	Logger *slog.Logger
	// Kafka holds further options for the client, such as kgo.DialTLSConfig and
	// kgo.SASL. They cannot change partitioning or turn idempotence off.
	Kafka []kgo.Opt
	// Service names the program that uses the keys, such as "billing". Give all of its
	// instances the same name. It is at most 256 bytes of UTF-8, and empty by default.
	Service string
	// Env names the environment in which the program runs, such as "prod". It is at most 256
	// bytes of UTF-8, and empty by default.
	Env string
}

func (c Config) withDefaults() (Config, error) {
	if len(c.Brokers) == 0 {
		return c, errors.New("producer: Brokers is empty")
	}
	if c.Interval < 0 || c.Timeout < 0 || c.BufferBytes < 0 {
		return c, errors.New("producer: Interval, Timeout and BufferBytes must not be negative")
	}
	if err := errors.Join(checkLabel("Service", c.Service, schema.MaxServiceBytes), checkLabel("Env", c.Env, schema.MaxEnvBytes)); err != nil {
		return c, err
	}
	c.UsageTopic = cmp.Or(c.UsageTopic, "config-usage")
	c.ReadingsTopic = cmp.Or(c.ReadingsTopic, "meter-readings")
	c.Interval = cmp.Or(c.Interval, 5*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.BufferBytes = cmp.Or(c.BufferBytes, 16<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}

// checkLabel refuses a name that the consumer would ignore.
func checkLabel(setting, name string, limit int) error {
	if len(name) > limit || !utf8.ValidString(name) {
		return fmt.Errorf("producer: %s must be at most %d bytes of UTF-8", setting, limit)
	}
	return nil
}

func (c Config) newClient() (*kgo.Client, error) {
	defaults := []kgo.Opt{
		kgo.UnknownTopicRetries(-1),           // a missing topic is waited for, like a broker that is down
		kgo.MaxBufferedRecords(math.MaxInt32), // bounded by bytes alone
		kgo.MaxBufferedBytes(128 << 20),
	}
	fixed := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), // Java's murmur2
	}
	client, err := kgo.NewClient(slices.Concat(defaults, c.Kafka, fixed)...)
	if err != nil {
		return nil, fmt.Errorf("producer: %w", err)
	}
	for name, option := range map[string]any{
		"DisableIdempotentWrite":             kgo.DisableIdempotentWrite,
		"AllowIdempotentProduceCancellation": kgo.AllowIdempotentProduceCancellation,
	} {
		if client.OptValue(option) == true {
			client.Close()
			return nil, fmt.Errorf("producer: with kgo.%s a use could count twice", name)
		}
	}
	return client, nil
}
