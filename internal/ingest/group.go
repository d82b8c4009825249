package ingest

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const (
	// Members learn of a rebalance from their heartbeats, so this is most of the
	// time that a takeover needs beyond the session timeout.
	heartbeat   = 500 * time.Millisecond
	joinBackoff = 500 * time.Millisecond
	leaveWait   = 2 * time.Second
	commitEvery = time.Second
	maxLanes    = 8 // of each kind
)

// runMember joins the group, and stays until ctx ends, the topics change or a broker does not
// answer. It subscribes only to topics that exist, because a missing one would empty every
// member's assignment.
func (c *consumer) runMember(ctx context.Context, sizes map[string]int) error {
	dialer, err := c.Kafka.Dialer()
	if err != nil {
		return err
	}
	assigner := &balancer{}
	assigner.sizes.Store(&sizes)
	group, err := kafkago.NewConsumerGroup(kafkago.ConsumerGroupConfig{
		ID:                c.Kafka.Group,
		Brokers:           slices.Concat(c.Kafka.Brokers[c.firstBroker:], c.Kafka.Brokers[:c.firstBroker]),
		Dialer:            dialer,
		Topics:            slices.Sorted(maps.Keys(sizes)),
		GroupBalancers:    []kafkago.GroupBalancer{assigner},
		SessionTimeout:    c.Kafka.SessionTimeout,
		HeartbeatInterval: min(heartbeat, c.Kafka.SessionTimeout/4),
		JoinGroupBackoff:  joinBackoff,
	})
	if err != nil {
		return err
	}
	defer leave(group)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		c.watchTopics(ctx, func() map[string]int { return *assigner.sizes.Load() })
		cancel()
	}()
	for {
		generation, err := group.Next(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, kafkago.InvalidSessionTimeout):
			return kafka.SessionTimeoutError(c.Kafka.SessionTimeout)
		case err != nil:
			c.groupWait.Fail(kafka.Explain(err))
			// kafka-go asks only the first broker that takes a connection, even if that one never answers.
			if _, answered := errors.AsType[kafkago.Error](err); !answered && len(c.Kafka.Brokers) > 1 {
				c.firstBroker = (c.firstBroker + 1) % len(c.Kafka.Brokers)
				waiting.Sleep(ctx, joinBackoff)
				return nil
			}
		default:
			c.joined = true
			c.groupWait.Succeed()
			if err := c.consumeGeneration(ctx, generation); err != nil {
				return err
			}
		}
	}
}

// leave leaves the group. It gives up after leaveWait, in case the group is stuck in a join or
// a dial.
func leave(group *kafkago.ConsumerGroup) {
	left, done := context.WithCancel(context.Background())
	go func() {
		_ = group.Close() // always nil
		done()
	}()
	waiting.Sleep(left, leaveWait)
}

// balancer assigns partitions round-robin, and remembers how many each topic had. The group's
// leader may assign from older metadata than ours, and watchTopics then makes the group
// rebalance.
type balancer struct {
	kafkago.RoundRobinGroupBalancer
	sizes atomic.Pointer[map[string]int]
}

func (b *balancer) AssignGroups(members []kafkago.GroupMember, partitions []kafkago.Partition) kafkago.GroupMemberAssignments {
	counted := map[string]int{}
	for topic := range *b.sizes.Load() {
		counted[topic] = 0
	}
	for _, p := range partitions {
		if _, ours := counted[p.Topic]; ours {
			counted[p.Topic]++
		}
	}
	b.sizes.Store(&counted)
	return b.RoundRobinGroupBalancer.AssignGroups(members, partitions)
}

// consumeGeneration consumes the assigned partitions until the generation or ctx ends. The
// rebalance waits until the last batches have been flushed.
func (c *consumer) consumeGeneration(ctx context.Context, generation *kafkago.Generation) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished := make(chan struct{})
	defer close(finished)
	generation.Start(func(alive context.Context) {
		select {
		case <-alive.Done():
			cancel()
			<-finished
		case <-finished:
		}
	})

	ids := c.owned.assign(generation.Assignments)
	defer c.owned.release()
	c.Logger.Info("joined the group", "generation", generation.ID, "partitions", ids)
	lanes, err := c.newLanes(ids)
	if err != nil {
		return err
	}
	c.metrics.watch(lanes)
	defer c.metrics.watch(nil)
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range lanes {
		group.Go(func() error { return l.run(ctx) })
	}

	// Offsets are committed for Kafka's lag tools. They never decide where a session reads.
	var committed map[kafka.ID]int64
	commit := func() {
		if applied := c.owned.offsets(); !maps.Equal(applied, committed) && commitOffsets(generation, applied) == nil {
			committed = applied
		}
	}
	for waiting.Sleep(ctx, commitEvery) {
		commit()
	}
	err = group.Wait()
	commit()
	return err
}

func commitOffsets(generation *kafkago.Generation, applied map[kafka.ID]int64) error {
	offsets := map[string]map[int]int64{}
	for id, offset := range applied {
		if offsets[id.Topic] == nil {
			offsets[id.Topic] = map[int]int64{}
		}
		offsets[id.Topic][int(id.Number)] = offset
	}
	return generation.CommitOffsets(offsets)
}

// newLanes spreads the usage partitions over one lane per core, and does the same for
// readings. More lanes would merge fewer repeats and decode no faster. Usage and readings
// never share a lane, so that a backlog in one does not delay the other.
func (c *consumer) newLanes(ids []kafka.ID) ([]*lane, error) {
	var lanes []*lane
	for _, usage := range []bool{true, false} {
		ofKind := slices.DeleteFunc(slices.Clone(ids), func(id kafka.ID) bool {
			return slices.Contains(c.UsageTopics, id.Topic) != usage
		})
		n := min(len(ofKind), runtime.GOMAXPROCS(0), maxLanes)
		for i := range n {
			l, err := newLane(c, usage, ofKind[i*len(ofKind)/n:(i+1)*len(ofKind)/n])
			if err != nil {
				return nil, err
			}
			lanes = append(lanes, l)
		}
	}
	for _, l := range lanes {
		l.batchBytes = c.Memory / int64(2*len(lanes)) // one fills while one is flushed
	}
	return lanes, nil
}
