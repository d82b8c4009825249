package main

import (
	"context"
	"math/rand/v2"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func (w *world) someTopic(dice *rand.Rand) string {
	return []string{w.topics.usage, w.topics.readings}[dice.IntN(2)]
}

func (w *world) killLeader(_ context.Context, dice *rand.Rand) error {
	return w.restartLeader(dice, (*local.Kafka).Kill)
}

func (w *world) stopLeader(_ context.Context, dice *rand.Rand) error {
	return w.restartLeader(dice, (*local.Kafka).Stop)
}

// restartLeader ends the leader of a partition, waits until its follower leads,
// and hands the partition back once the broker has returned.
func (w *world) restartLeader(dice *rand.Rand, end func(*local.Kafka)) error {
	w.broker.Lock()
	defer w.broker.Unlock()
	topic, partition := w.someTopic(dice), dice.Int32N(partitions)
	before, err := w.kafka.Topics().AwaitInSync(topic, partition)
	if err != nil {
		return err
	}
	leader := w.kafka.Brokers[before.Leader]
	end(leader)
	// On a busy machine the follower may just have fallen out of sync. Then nobody leads for a while.
	after, err := w.kafka.Topics().AwaitPlacement(topic, partition, func(p local.Placement) bool { return p.Leader != leader.ID })
	if err != nil {
		return err
	}
	if after.Leader != local.NoLeader {
		w.report.effects.add("leaders replaced by a follower", 1)
	}
	if err := leader.Start(); err != nil {
		return err
	}
	return w.kafka.Topics().ElectPreferred(topic, partition)
}

// reassignPartitions moves a partition of each topic off its leader, to the broker that has no copy.
func (w *world) reassignPartitions(_ context.Context, dice *rand.Rand) error {
	w.broker.Lock()
	defer w.broker.Unlock()
	for _, topic := range []string{w.topics.usage, w.topics.readings} {
		partition := dice.Int32N(partitions)
		p, err := w.kafka.Topics().AwaitInSync(topic, partition)
		if err != nil {
			return err
		}
		follower := followerOf(p)
		if err := w.kafka.Topics().Reassign(topic, partition, thirdBroker(p.Leader, follower), follower); err != nil {
			return err
		}
		w.report.effects.add("partitions moved to another broker", 1)
	}
	return nil
}

func followerOf(p local.Placement) int32 {
	if p.Replicas[0] == p.Leader {
		return p.Replicas[1]
	}
	return p.Replicas[0]
}

// thirdBroker returns the one of the IDs 0, 1 and 2 that is neither a nor b.
func thirdBroker(a, b int32) int32 { return 0 + 1 + 2 - a - b }
