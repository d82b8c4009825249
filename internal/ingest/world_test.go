package ingest

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/schema"
)

// world is an app in an unreliable Redis, and the partitions that rival owners read into it.
type world struct {
	t      *testing.T
	random *rand.Rand
	model  *model
	usage  bool
	window time.Duration    // usage.dedupe_window
	logs   [][]kafka.Record // by partition
	// stalled keeps every owner from reading the first partition.
	stalled bool

	client *redis.Client
	redis  *unreliable
	// layout is the configuration of the programs that start from now on.
	layout *format.Layout
	owners [3]*owner
	// busy counts the programs that are in the middle of their work.
	busy int
}

// owner is one consumer's view of the app and its partitions, which goes stale when a rival flushes.
type owner struct {
	store   *store.Store
	cursors []*cursor // nil between sessions
	busy    bool
}

func (w *world) newStore() *store.Store { return store.New(w.client, w.layout, store.Retention{}) }

// produce adds some records to each partition, and lets a minute pass.
func (w *world) produce() {
	for p, log := range w.logs {
		count := w.random.IntN(6)
		if w.model.bulky && p == 0 && w.random.IntN(8) == 0 {
			count = 60 // more than one call appends to a bucket
		}
		for range count {
			value := w.model.record(w.usage, p)
			log = append(log, kafka.Record{Offset: int64(len(log)), Count: 1, Value: value, Timestamp: w.model.clock.UnixMilli()})
		}
		w.logs[p] = log
	}
	w.model.clock = w.model.clock.Add(time.Minute)
}

// work lets some owner flush or seal. It is also called from within another's work.
func (w *world) work(sealsOneIn int) {
	i := w.random.IntN(len(w.owners))
	if w.owners[i] == nil {
		w.owners[i] = &owner{store: w.newStore()}
	}
	o := w.owners[i]
	if o.busy || w.busy == 2 {
		return
	}
	o.busy = true
	w.busy++
	defer func() { o.busy, w.busy = false, w.busy-1 }()

	var err error
	if !w.usage && w.random.IntN(sealsOneIn) == 0 {
		err = w.seal(o.store)
	} else if err = w.flush(o, func(left int) int { return left - w.random.IntN(1+left/2) }); err != nil {
		o.cursors = nil
	}
	if errors.Is(err, errCrashed) {
		w.owners[i] = nil
	}
	w.requireExplained(err)
}

// requireExplained fails the test for an error that no fault accounts for, such as one of damage.
func (w *world) requireExplained(err error) {
	if err != nil && !errors.Is(err, errCrashed) && !errors.Is(err, ledger.ErrMoved) && !isAboutKeep(err) {
		w.t.Errorf("an error that no fault explains: %v", err)
	}
}

// seal seals every bucket that has a list.
func (w *world) seal(s *store.Store) error {
	if err := s.Ledger.CheckSettings(w.t.Context()); err != nil {
		return err
	}
	return s.Seal(w.t.Context(), time.Now().Add(time.Minute))
}

// open begins a session, from the positions in the ledgers.
func (w *world) open(o *owner) error {
	ctx := w.t.Context()
	rules := schema.Rules{Zone: time.UTC, MaxFuture: time.Hour, CalendarSlots: !o.store.Layout.KeepAll, DedupeWindow: w.window}
	l := must(newLane(&consumer{Options: Options{Store: o.store, Rules: rules, UsageTopics: []string{"t"}, ReadingTopics: []string{"t"}, Logger: slog.New(slog.DiscardHandler)}}, w.usage, nil))
	if err := o.store.Ledger.SaveSettings(ctx); err != nil {
		return err
	}
	for number, log := range w.logs {
		p := kafka.Partition{ID: kafka.ID{Topic: "t", Number: int32(number)}}
		stored := must(o.store.Ledger.Positions(ctx, p.String()))[0]
		r := must(progress.Resume(ctx, nil, p, kafka.Bounds{End: int64(len(log))}, stored, progress.PriorState{}))
		o.cursors = append(o.cursors, newCursor(l, p, r, stored))
	}
	return nil
}

// flush adds some of each partition's unread records to a batch, and flushes it.
func (w *world) flush(o *owner, take func(left int) int) error {
	if o.cursors == nil {
		if err := w.open(o); err != nil {
			return err
		}
	}
	batch := change.NewBatch(o.store.Layout, 1<<30)
	s, f := &session{lane: o.cursors[0].lane}, &flush{batch: batch}
	var moves []ledger.Move
	for _, c := range o.cursors {
		unread := w.logs[c.Number][c.at.Offset:]
		if w.stalled && c.Number == 0 {
			unread = nil
		}
		c.reach.end, c.reach.asked = int64(len(w.logs[c.Number])), w.model.clock.UnixMilli()
		for i := range take(len(unread)) {
			c.apply(batch, &unread[i], time.Now().UnixMilli())
		}
		p := c.endBatch(batch)
		moves, f.partitions, s.usageSources = append(moves, p.move), append(f.partitions, p), append(s.usageSources, c.String())
	}
	s.setWindow(f)
	shards := batch.Shards()
	for _, shard := range shards {
		for _, b := range shard.Buckets {
			// These are guesses, and no result may depend on them.
			b.New, b.Finished = w.random.IntN(3) == 0, w.random.IntN(6) == 0
		}
	}
	return o.store.Flush(w.t.Context(), shards, moves)
}
