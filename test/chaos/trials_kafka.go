package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// cleaner makes Kafka drop some of the events from the trial's topic. If it sends
// records itself, it calls afterSending before Kafka can drop those too.
type cleaner func(ctx context.Context, events []event, afterSending func(context.Context) error) error

// dropUnread has Kafka drop records that no consumer has seen.
func (t *trialRun) dropUnread(ctx context.Context, clean cleaner, away absence) error {
	if err := away(ctx, func() error {
		unread, err := t.sendStep(ctx)
		if err != nil {
			return err
		}
		return clean(ctx, unread, func(context.Context) error { return nil })
	}); err != nil {
		return err
	}
	return t.judgeLoss(ctx)
}

// dropApplied has Kafka drop records that Redis has, which loses nothing until Redis is emptied.
func (t *trialRun) dropApplied(ctx context.Context, clean cleaner) error {
	if err := clean(ctx, t.first, t.catchUp); err != nil {
		return err
	}
	if _, err := t.judge(ctx, harm{}); err != nil {
		return err
	}
	if err := t.emptyRedis(); err != nil {
		return err
	}
	// Both kinds of answer lack the tables' rows until the jobs have run again.
	if _, err := t.sendStep(ctx); err != nil {
		return err
	}
	if _, err := t.judge(ctx, t.lossOfRows()); err != nil {
		return err
	}
	if err := t.completeBackfills(ctx); err != nil {
		return err
	}
	return t.judgeLoss(ctx)
}

// expire shortens the topic's retention until it has passed the events.
func (t *trialRun) expire(ctx context.Context, events []event, _ func(context.Context) error) error {
	if err := t.kafka.Topics().Configure(t.topic, "retention.ms", "1"); err != nil {
		return err
	}
	if err := local.Await(ctx, func(ctx context.Context) error { return t.checkDropped(ctx, events) }); err != nil {
		return err
	}
	return t.kafka.Topics().Configure(t.topic, "retention.ms", "-1")
}

// compact turns compaction on. Kafka leaves the latest segment alone, so it sends
// a few records at a time, which begin new segments.
func (t *trialRun) compact(ctx context.Context, events []event, afterSending func(context.Context) error) error {
	for _, config := range [][2]string{{"segment.ms", "1"}, {"min.cleanable.dirty.ratio", "0"}, {"cleanup.policy", "compact"}} {
		if err := t.kafka.Topics().Configure(t.topic, config[0], config[1]); err != nil {
			return err
		}
	}
	var dropped error
	for range 100 {
		if err := errors.Join(t.sendDirectly(ctx, t.generator.events(50)), afterSending(ctx), ctx.Err()); err != nil {
			return err
		}
		if dropped = t.checkDropped(ctx, events); dropped == nil {
			break
		}
		sleep(ctx, 3*tick)
	}
	return dropped
}

// checkDropped fails unless each partition of the trial's topic lacks some of the events.
func (t *trialRun) checkDropped(ctx context.Context, events []event) error {
	missing := map[place]bool{}
	for _, e := range events {
		if e.record.Topic == t.topic {
			missing[placeOf(e.record)] = true
		}
	}
	if err := t.readAll(ctx, func(r *kgo.Record) { delete(missing, placeOf(r)) }, t.topic); err != nil {
		return err
	}
	harmed := map[int64]bool{}
	for at := range missing {
		harmed[at.partition] = true
	}
	if len(harmed) < partitions {
		return fmt.Errorf("only %d partitions of %s have dropped records", len(harmed), t.topic)
	}
	t.report.effects.add("records that Kafka dropped", int64(len(missing)))
	return nil
}

// electUnclean lets a leader take records alone, and then elects its follower.
// The consumers have applied some of those records, which is how they can know
// of the truncation, and never see the rest.
func (t *trialRun) electUnclean(ctx context.Context, away absence) error {
	partition := t.dice.Int32N(partitions)
	p, err := t.kafka.Topics().AwaitInSync(t.topic, partition)
	if err != nil {
		return err
	}
	leader, follower := p.Leader, followerOf(p)
	if err := t.freeze(follower); err != nil {
		return err
	}
	if _, err := t.kafka.Topics().AwaitPlacement(t.topic, partition, func(p local.Placement) bool {
		return p.Leader == leader && slices.Equal(p.InSync, []int32{leader})
	}); err != nil {
		return err
	}
	if _, err := t.sendStep(ctx); err != nil {
		return err
	}
	if err := t.catchUp(ctx); err != nil {
		return err
	}
	if err := away(ctx, func() error {
		if _, err := t.sendStep(ctx); err != nil {
			return err
		}
		if err := t.kafka.Brokers[leader].Pause(); err != nil {
			return err
		}
		// A signal takes time to act, and a follower that woke too early would copy the records.
		if _, err := t.kafka.Topics().AwaitPlacement(t.topic, partition, func(p local.Placement) bool { return p.Leader == local.NoLeader }); err != nil {
			return err
		}
		if err := t.kafka.Brokers[follower].Resume(); err != nil {
			return err
		}
		if err := errors.Join(t.kafka.Topics().ElectUnclean(t.topic, partition), t.kafka.Brokers[leader].Resume()); err != nil {
			return err
		}
		t.model.truncations++
		_, err := t.kafka.Topics().AwaitInSync(t.topic, partition)
		t.kafkaProxies[follower].Refuse(false)
		return err
	}); err != nil {
		return err
	}
	return t.judgeLoss(ctx)
}

// freeze makes a broker look dead to its cluster and to the consumers. Its return costs no start of a JVM.
func (t *trialRun) freeze(id int32) error {
	t.kafkaProxies[id].Refuse(true)
	return t.kafka.Brokers[id].Pause()
}
