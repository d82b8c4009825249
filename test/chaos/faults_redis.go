package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// someShard returns the hash tag of one of the app's shards.
func someShard(dice *rand.Rand) string { return fmt.Sprintf("{%d}", dice.IntN(shards)) }

func (w *world) crashMaster(ctx context.Context, dice *rand.Rand) error {
	return w.failOver(ctx, dice, crash)
}

func (w *world) deposeMaster(ctx context.Context, dice *rand.Rand) error {
	return w.failOver(ctx, dice, depose)
}

// crash kills a master, and leaves the cluster to notice and to elect the replica.
func crash(p local.Pair) error {
	p.Master.Kill()
	if err := p.AwaitPromotion(); err != nil {
		return err
	}
	return p.Master.Start()
}

// depose promotes the replica while the master still takes writes, as when a
// network partition ends.
func depose(p local.Pair) error {
	if _, err := p.Replica.Do("CLUSTER", "FAILOVER", "TAKEOVER"); err != nil {
		return err
	}
	return p.AwaitPromotion()
}

// failOver calls promote once a master has writes that its replica lacks.
func (w *world) failOver(ctx context.Context, dice *rand.Rand, promote func(local.Pair) error) error {
	w.topology.Lock()
	defer w.topology.Unlock()
	shard := someShard(dice)
	pairs, err := w.cluster.Pairs(shard)
	if err != nil {
		return err
	}
	pair := pairs[0]
	if err := pair.CutReplication(); err != nil {
		return err
	}
	replicated, err := pair.Master.Writes()
	if err != nil {
		return err
	}
	sleep(ctx, between(dice, time.Second, 3*time.Second))
	var written int64
	if err := local.Await(ctx, func(context.Context) (err error) {
		if written, err = pair.Master.Writes(); err == nil && written <= replicated {
			err = errors.New("nothing is being written to the master")
		}
		return err
	}); err != nil {
		return err
	}
	w.countLostSeals(ctx, pair)
	if err := errors.Join(promote(pair), pair.MendReplication()); err != nil {
		return err
	}
	w.report.effects.add("Redis writes lost in failovers", written-replicated)
	_, err = w.cluster.Pairs(shard)
	return err
}

// moveSlots moves two shards, slowly enough for flushes and queries to meet
// them half moved.
func (w *world) moveSlots(ctx context.Context, dice *rand.Rand) error {
	w.topology.Lock()
	defer w.topology.Unlock()
	for range 2 {
		shard := someShard(dice)
		pairs, err := w.cluster.Pairs(shard)
		if err != nil {
			return err
		}
		target, pause := pairs[1+dice.IntN(len(pairs)-1)], between(dice, 50*time.Millisecond, 500*time.Millisecond)
		moved, err := local.MoveSlot(shard, pairs[0].Master, target.Master, 4, func() { sleep(ctx, pause) })
		if err != nil {
			return err
		}
		w.report.effects.add("keys moved between masters", int64(moved))
	}
	return nil
}

func (w *world) flushScripts(context.Context, *rand.Rand) error {
	w.topology.Lock()
	defer w.topology.Unlock()
	for node := range w.proxies {
		if _, err := node.Do("SCRIPT", "FLUSH"); err != nil {
			return err
		}
	}
	return nil
}
