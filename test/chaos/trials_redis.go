package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// replayMaxWait keeps replayed records in a consumer's memory for long enough to ask about them.
const replayMaxWait = 2 * time.Second

// watchReplay takes Redis back in time. From the moment when a consumer has seen
// that, no answer may be wrong without a caveat, and in the end none may have one.
func (t *trialRun) watchReplay(ctx context.Context, promote func(local.Pair) error) error {
	// On a busy machine, a replay can be over before a question gets through.
	for range 5 {
		wrong, err := t.replayOnce(ctx, promote)
		if err != nil {
			return err
		}
		if err := t.recoverFromRollback(ctx); err != nil {
			return err
		}
		if _, err := t.judge(ctx, harm{}); err != nil || wrong > 0 {
			return err
		}
	}
	return errors.New("no answer was wrong during a replay, so the fault proved nothing")
}

// replayOnce returns how many answers were wrong during the replay.
func (t *trialRun) replayOnce(ctx context.Context, promote func(local.Pair) error) (wrong int, err error) {
	shard := someShard(t.dice)
	pairs, err := t.cluster.Pairs(shard)
	if err != nil {
		return 0, err
	}
	if err := pairs[0].CutReplication(); err != nil {
		return 0, err
	}
	// Only one partition goes back, so that one consumer has all there is to see.
	partition, partitioner := t.dice.IntN(partitions), kgo.StickyKeyPartitioner(nil).ForTopic(t.topic)
	events := slices.DeleteFunc(t.generator.events(4*recordsPerStep), func(e event) bool {
		return e.record.Topic != t.topic || partitioner.Partition(e.record, partitions) != partition
	})
	owner, err := t.sendToOneConsumer(ctx, events)
	if err != nil {
		return 0, err
	}
	// The metric of rewinds would not do. After a crash it also rises for the partitions of the
	// other topic, which may reach Redis again sooner.
	rollbacksSeen := func() (int, error) {
		text, err := os.ReadFile(t.logFile(owner.name))
		return bytes.Count(text, []byte("Redis has gone back in time")), err
	}
	before, err := rollbacksSeen()
	if err != nil {
		return 0, err
	}
	t.countLostSeals(ctx, pairs[0])
	if err := errors.Join(promote(pairs[0]), pairs[0].MendReplication()); err != nil {
		return 0, err
	}
	// The owner never sees it if a rebalance takes the partition first. Then the caller tries again.
	watching, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for sleep(watching, tick/2) {
		if now, err := rollbacksSeen(); err == nil && now > before {
			if wrong, err = t.askUntilCaughtUp(ctx); err != nil {
				return wrong, err
			}
			break
		}
	}
	_, err = t.cluster.Pairs(shard)
	return wrong, err
}

// sendToOneConsumer sends the events of one partition, and returns the consumer that applied them.
func (t *trialRun) sendToOneConsumer(ctx context.Context, events []event) (owner *consumer, err error) {
	before := map[*consumer]int64{}
	for _, c := range t.consumers {
		if before[c], err = c.counter(ctx, appliedMetric); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(t.sendDirectly(ctx, events), t.catchUp(ctx)); err != nil {
		return nil, err
	}
	err = local.Await(ctx, func(ctx context.Context) error {
		for _, c := range t.consumers {
			if now, err := c.counter(ctx, appliedMetric); err != nil || now > before[c] {
				owner = c
				return err
			}
		}
		return errors.New("no consumer has counted the records that it applied")
	})
	return owner, err
}

// askUntilCaughtUp puts the questions about the trial's topic to each consumer in turn.
func (t *trialRun) askUntilCaughtUp(ctx context.Context) (wrong int, err error) {
	model := t.model.facts()
	questions := slices.DeleteFunc(t.questions(), func(q question) bool { return q.topic != t.topic })
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for i := 0; ctx.Err() == nil; i++ {
		c, q := t.consumers[i%len(t.consumers)], questions[t.dice.IntN(len(questions))]
		// A refusal is no wrong answer.
		if a, err := c.ask(ctx, q, model); err == nil && a.isWrong() {
			t.note(c, q, a, "lagging")
			wrong++
		} else if c.caughtUp(ctx) == nil {
			return wrong, nil
		}
		sleep(ctx, tick/5)
	}
	return wrong, fmt.Errorf("waiting for the replay to end: %w", ctx.Err())
}

// failInSlotMove moves half of a shard's keys, crashes one of the two masters,
// and then finishes the move as an operator would.
//
// A target's replica has not got the keys. A source's replica has dropped them
// and knows nothing of the move, so it takes new writes to them, which replace
// the moved keys in the end.
func (t *trialRun) failInSlotMove(ctx context.Context, targetFails bool) error {
	if err := underLoad(ctx, func(ctx context.Context) error {
		shard := someShard(t.dice)
		pairs, err := t.cluster.Pairs(shard)
		if err != nil {
			return err
		}
		source, target := pairs[0], pairs[1+t.dice.IntN(len(pairs)-1)]
		from, to, failing := source.Replica, target.Master, source
		if targetFails {
			from, to, failing = source.Master, target.Replica, target
			if err := target.CutReplication(); err != nil {
				return err
			}
		}
		move, err := t.moveHalf(shard, source, target)
		if err != nil {
			return err
		}
		if err := errors.Join(crash(failing), failing.MendReplication()); err != nil {
			return err
		}
		if !targetFails {
			if err := move.CloseAtTarget(); err != nil {
				return err
			}
		}
		if _, err := t.cluster.Pairs(shard); err != nil {
			return err
		}
		sleep(ctx, between(t.dice, 0, 3*time.Second)) // until the operator comes
		if _, err := local.MoveSlot(shard, from, to, 1, func() {}); err != nil {
			return err
		}
		_, err = t.cluster.Pairs(shard)
		return err
	}, t.produce, t.query); err != nil {
		return err
	}
	if _, err := t.judge(ctx, t.lossOfRows()); err != nil {
		return err
	}
	// A job that runs again must not end a caveat while answers stay wrong.
	if err := t.completeBackfills(ctx); err != nil {
		return err
	}
	_, err := t.judge(ctx, lossOf(t.topics.usage, t.topics.readings))
	return err
}

func (t *trialRun) moveHalf(shard string, source, target local.Pair) (*local.SlotMove, error) {
	move, err := local.BeginSlotMove(shard, source.Master, target.Master)
	if err != nil {
		return nil, err
	}
	keys, err := move.Keys()
	if err != nil {
		return nil, err
	}
	slices.Sort(keys)
	t.dice.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	if err := move.Migrate(keys[:len(keys)/2]); err != nil {
		return nil, err
	}
	t.report.effects.add("keys that had moved when a master failed", int64(len(keys)/2))
	return move, source.AwaitCopy()
}
