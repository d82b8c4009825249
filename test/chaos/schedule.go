package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Each user of randomness has its own stream, so that timing changes none of them.
const (
	scheduleStream = iota
	producerStream
	transactionStream
	historyStream
	growthStream
	trialStream
)

// kind is a fault that must lose nothing. It heals what it broke before it returns.
type kind struct {
	name    string
	inflict func(w *world, ctx context.Context, dice *rand.Rand) error
}

var kinds = []kind{
	{"kill a consumer", (*world).killConsumer},
	{"stop a consumer", (*world).stopConsumer},
	{"pause a consumer", (*world).pauseConsumer},
	{"kill a backfill", (*world).killBackfill},
	{"kill a leader", (*world).killLeader},
	{"stop a leader", (*world).stopLeader},
	{"reassign partitions", (*world).reassignPartitions},
	{"cut connections", (*world).cutConnections},
	{"delay connections", (*world).delayConnections},
	{"drop replies", (*world).dropReplies},
	{"crash a master", (*world).crashMaster},
	{"depose a master", (*world).deposeMaster},
	{"move slots", (*world).moveSlots},
	{"flush the script cache", (*world).flushScripts},
}

type fault struct {
	kind
	at   time.Duration
	seed uint64
}

// schedule puts one fault in each interval. It deals the kinds like cards, so
// that each comes once before any comes again. An upgrade is added in the second quarter.
func schedule(seed uint64, duration, every time.Duration, upgrades bool) []fault {
	dice := rand.New(rand.NewPCG(seed, scheduleStream))
	var faults []fault
	var deck []int
	for i := range int(duration / every) {
		if len(deck) == 0 {
			deck = dice.Perm(len(kinds))
		}
		faults = append(faults, fault{kinds[deck[0]], time.Duration(i)*every + between(dice, every/4, every), dice.Uint64()})
		deck = deck[1:]
	}
	if upgrades {
		faults = append(faults, fault{kind{"upgrade", (*world).upgrade}, between(dice, duration/4, duration/2), dice.Uint64()})
		slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	}
	return faults
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

func (w *world) inflict(ctx context.Context, faults []fault) error {
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i, f := range faults {
		if !sleep(ctx, time.Until(start.Add(f.at))) {
			break
		}
		log.Printf("fault %d of %d: %s", i+1, len(faults), f.name)
		group.Go(func() error {
			if err := f.inflict(w, ctx, rand.New(rand.NewPCG(f.seed, 0))); err != nil {
				return fmt.Errorf("fault %d, %s: %w", i+1, f.name, err)
			}
			w.report.faults.add(f.name, 1)
			return nil
		})
	}
	return group.Wait()
}
