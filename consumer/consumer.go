// Package consumer applies Kafka's records to Redis, exactly once.
//
// The consumer group only shares out partitions. Where to read is decided by
// the ledger in Redis, which also refuses an owner that has been replaced.
//
// The package serves Tallymeter's own commands: its Options cannot be filled
// from outside this module.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/waiting"
	"github.com/tallymeter/tallymeter/schema"
)

// Options are what Run works with.
type Options struct {
	Kafka                      kafka.Config
	UsageTopics, ReadingTopics []string
	Rules                      schema.Rules
	// MaxWait is the longest that a record waits in memory when there is no backlog.
	MaxWait time.Duration
	// Memory bounds all batches together, in bytes.
	Memory int64
	// AwaitStore, if set, returns once Redis answers and is fit for use. Run calls
	// it before it joins the group, when the metrics can already tell of the wait.
	AwaitStore func(context.Context) error

	Client    *kafka.Client
	Publisher *kafka.Publisher
	Store     *store.Store
	Monitor   *progress.Monitor
	Registry  prometheus.Registerer
	Logger    *slog.Logger
}

// topicPoll is how often Kafka is asked for new topics and partitions.
const topicPoll = time.Second

type consumer struct {
	Options
	topics    []string
	owned     owned
	sightings sightings
	metrics   *metrics

	kafkaWait, groupWait, topicWait, throttleWait *waiting.Wait
	// awaitingStore is true until AwaitStore has returned.
	awaitingStore atomic.Bool
	// joined is false until the first generation. Till then a refusal that the
	// Client has confirmed is a wrong configuration. Later it may be a passing one.
	joined bool
	// firstBroker is the index of the broker that is asked first for the group's coordinator.
	firstBroker int
}

// Run consumes until ctx ends, then flushes and returns nil. It waits out
// missing topics and servers that are down. It fails only if Kafka refuses it at
// the start, if AwaitStore fails, or if Redis holds the app under other settings.
func Run(ctx context.Context, o Options) error {
	c := &consumer{
		Options:      o,
		topics:       slices.Concat(o.UsageTopics, o.ReadingTopics),
		kafkaWait:    waiting.For(o.Logger, "Kafka"),
		groupWait:    waiting.For(o.Logger, "the consumer group "+o.Kafka.Group),
		topicWait:    waiting.For(o.Logger, "a topic"),
		throttleWait: waiting.For(o.Logger, "a Kafka quota"),
	}
	c.Rules.OnUnknownField = logOnce(o.Logger)
	c.awaitingStore.Store(o.AwaitStore != nil)
	c.metrics = newMetrics(c)
	if o.AwaitStore != nil {
		if err := o.AwaitStore(ctx); err != nil {
			return err
		}
		c.awaitingStore.Store(false)
	}
	if len(c.topics) == 0 {
		<-ctx.Done()
	}
	for ctx.Err() == nil {
		sizes, err := c.topicSizes(ctx)
		if err == nil && !c.joined {
			err = c.permitted(ctx)
		}
		switch {
		case !c.joined && (kafka.Refused(err) || errors.Is(err, kafka.ErrTooOld)):
			return err
		case len(sizes) == 0:
			waiting.Sleep(ctx, topicPoll/2)
		default:
			if err := c.takePart(ctx, sizes); err != nil {
				return err
			}
		}
	}
	return nil
}

// permitted finds a missing ACL now, which a quiet topic could hide for days.
func (c *consumer) permitted(ctx context.Context) error {
	errs := []error{c.Client.CheckGroup(ctx, c.Kafka.Group), c.Client.CheckAccess(ctx, kafka.Read, c.topics...)}
	if topic := c.Kafka.DeadLetterTopic; topic != "" {
		errs = append(errs, c.Client.CheckAccess(ctx, kafka.Write, topic))
	}
	return kafka.Explain(errors.Join(slices.DeleteFunc(errs, func(err error) bool { return !kafka.Refused(err) })...))
}

// topicSizes returns the number of partitions of each topic that exists, and
// says what is out of reach.
func (c *consumer) topicSizes(ctx context.Context) (map[string]int, error) {
	c.reportThrottle()
	topics, err := c.Client.Metadata(ctx, c.topics)
	if err != nil {
		if ctx.Err() == nil {
			c.kafkaWait.Fail(kafka.Explain(err))
		}
		return nil, kafka.Explain(err)
	}
	c.kafkaWait.Over()
	c.surveyIfGone(ctx, topics)
	if len(topics.Missing) > 0 {
		c.topicWait.Fail(fmt.Errorf("%v not found: create it, or take it out of usage.topics or readings.topics", topics.Missing))
	} else {
		c.topicWait.Over()
	}
	sizes := map[string]int{}
	for _, p := range topics.Partitions {
		sizes[p.Topic]++
	}
	return sizes, nil
}

// reportThrottle names a quota in the log and the metrics. The clients wait it out by themselves.
func (c *consumer) reportThrottle() {
	if cause := cmp.Or(c.Client.Throttled(), c.Publisher.Throttled()); cause != nil {
		c.throttleWait.Fail(cause)
	} else {
		c.throttleWait.Over()
	}
}

// watchTopics returns when ctx ends, or when the topics are no longer as the
// group's assignment assumed.
func (c *consumer) watchTopics(ctx context.Context, assumed func() map[string]int) {
	for waiting.Sleep(ctx, topicPoll) {
		if sizes, err := c.topicSizes(ctx); err == nil && !maps.Equal(sizes, assumed()) {
			c.Logger.Info("the topics have changed", "partitions", sizes)
			return
		}
	}
}

// logOnce tells of each unknown field once, however many decoders meet it.
func logOnce(log *slog.Logger) func(name string) {
	const most = 1000 // a producer may make up names without end
	var mu sync.Mutex
	seen := map[string]bool{}
	return func(name string) {
		mu.Lock()
		defer mu.Unlock()
		if !seen[name] && len(seen) < most {
			seen[name] = true
			log.Warn("ignoring an unknown field", "field", name)
		}
	}
}
