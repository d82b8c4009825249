// Package ingest owns the path of a record from Kafka to the store. It guarantees that each
// committed record is applied to each shard exactly once, is rejected with a reason, or is
// reported as lost. That holds through crashes, lost replies, rebalances, and a Redis that
// goes back in time.
//
// The consumer group only shares out partitions. The ledger in Redis decides where to read,
// and refuses a flush from an owner that has been replaced.
//
// The parts, from the outside in:
//   - group.go joins the group, and spreads the assigned partitions over lanes.
//   - A lane is a goroutine that consumes some partitions into one batch.
//   - A session is a lane's work from one reading of the ledger to the next error.
//   - A cursor decodes one partition's records into the batch, or rejects them.
//   - A flush sends the batch and the new positions to the store.
//   - The EraseTopic is read beside the group, and before any session of readings.
package ingest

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

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/schema"
)

// Options are the settings and clients that Run needs.
type Options struct {
	Kafka                      kafka.Config
	UsageTopics, ReadingTopics []string
	Rules                      schema.Rules
	// MaxWait is the longest that a record waits in memory when there is no backlog.
	MaxWait time.Duration
	// Memory bounds all batches together, in bytes.
	Memory int64
	// AwaitStore, if set, returns once Redis answers and is fit for use. Run calls it before
	// it joins the group, and after it has registered the metrics that show the wait.
	AwaitStore func(context.Context) error

	Client    *kafka.Client
	Publisher *kafka.Publisher
	Store     *store.Store
	Monitor   *progress.Monitor
	// Erases is nil if the app has no erase topic. The caller runs it.
	Erases   *EraseTopic
	Registry prometheus.Registerer
	Logger   *slog.Logger
}

// topicPoll is how often Kafka is asked for new topics and partitions.
const topicPoll = time.Second

type consumer struct {
	Options
	topics      []string
	owned       ownedPartitions
	lastFetches lastFetches
	metrics     *metrics

	kafkaWait, groupWait, topicWait, throttleWait *waiting.Wait
	// awaitingStore is true until AwaitStore has returned.
	awaitingStore atomic.Bool
	// joined is false until the group has been joined once. Until then, a refusal from Kafka
	// means a wrong configuration, and ends Run. Later refusals may be temporary, and are
	// retried.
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
	c.Rules.OnUnknownField = unknownFieldLogger(o.Logger)
	c.awaitingStore.Store(o.AwaitStore != nil)
	c.metrics = newMetrics(c)
	if o.AwaitStore != nil {
		if err := o.AwaitStore(ctx); err != nil {
			return err
		}
		c.awaitingStore.Store(false)
	}
	if len(c.UsageTopics) > 0 && c.Rules.DedupeWindow == 0 {
		purging, stop := context.WithCancel(ctx)
		defer stop()
		go c.purgeUnusedIDs(purging)
	}
	if len(c.topics) == 0 {
		<-ctx.Done()
	}
	for ctx.Err() == nil {
		sizes, err := c.partitionCounts(ctx)
		if err == nil && !c.joined {
			err = c.checkPermissions(ctx)
		}
		switch {
		case !c.joined && (kafka.Refused(err) || errors.Is(err, kafka.ErrTooOld)):
			return err
		case len(sizes) == 0:
			waiting.Sleep(ctx, topicPoll/2)
		default:
			if err := c.runMember(ctx, sizes); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPermissions finds a missing ACL at the start. On a quiet topic it could otherwise go
// unnoticed for days.
func (c *consumer) checkPermissions(ctx context.Context) error {
	errs := []error{c.Client.CheckGroup(ctx, c.Kafka.Group), c.Client.CheckAccess(ctx, kafka.Read, c.topics...)}
	if topic := c.Kafka.DeadLetterTopic; topic != "" {
		errs = append(errs, c.Client.CheckAccess(ctx, kafka.Write, topic))
	}
	return kafka.Explain(errors.Join(slices.DeleteFunc(errs, func(err error) bool { return !kafka.Refused(err) })...))
}

// partitionCounts returns the number of partitions of each topic that exists. It also updates
// the log and the metrics about what the consumer is waiting for.
func (c *consumer) partitionCounts(ctx context.Context) (map[string]int, error) {
	c.reportThrottle()
	topics, err := c.Client.Metadata(ctx, c.topics)
	if err != nil {
		if ctx.Err() == nil {
			c.kafkaWait.Fail(kafka.Explain(err))
		}
		return nil, kafka.Explain(err)
	}
	c.kafkaWait.Succeed()
	c.saveLogChangesIfDeleted(ctx, topics)
	if len(topics.Missing) > 0 {
		c.topicWait.Fail(fmt.Errorf("%v not found: create it, or take it out of usage.topics or readings.topics", topics.Missing))
	} else {
		c.topicWait.Succeed()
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
		c.throttleWait.Succeed()
	}
}

// watchTopics returns when ctx ends, or when the topics are no longer as the
// group's assignment assumed.
func (c *consumer) watchTopics(ctx context.Context, assumed func() map[string]int) {
	for waiting.Sleep(ctx, topicPoll) {
		if sizes, err := c.partitionCounts(ctx); err == nil && !maps.Equal(sizes, assumed()) {
			c.Logger.Info("the topics have changed", "partitions", sizes)
			return
		}
	}
}

// unknownFieldLogger returns a function that logs each unknown field once, however many
// decoders meet it.
func unknownFieldLogger(log *slog.Logger) func(name string) {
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
