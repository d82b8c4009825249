package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// TestRedisEndsEqualToTheModel lets rival owners read random stretches of the
// same partitions, and flush them through a Redis that misbehaves at every turn.
func TestRedisEndsEqualToTheModel(t *testing.T) {
	seeds := 24
	if testenv.Real() {
		seeds = 240
	}
	server := testenv.Redis(t)
	faults := map[string]int{}
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		// With 1024 slots a call takes four buckets, so flushes become chains.
		settings := format.Settings{Shards: 1 + random.IntN(8), Timezone: "UTC", BucketSlots: 2 + random.IntN(20)}
		if seed%4 == 1 {
			settings.Shards, settings.BucketSlots = 1+random.IntN(2), 1024
		}
		l := must(format.NewLayout(fmt.Sprint("seed", seed), settings))
		w := &world{t: t, random: random, usage: seed%2 == 0, logs: make([][][]byte, 1+random.IntN(3))}
		w.redis = &unreliable{random: random, plain: server.Client(), layout: l, faults: faults, history: map[string][][]any{}}
		client := server.Client()
		client.AddHook(w.redis)
		w.store = store.New(client, l, store.Retention{})

		m := newModel(random)
		owners := make([]*owner, 3)
		for range 16 {
			for p := range w.logs {
				for range random.IntN(6) {
					w.logs[p] = append(w.logs[p], m.record(w.usage, p))
				}
			}
			i := random.IntN(len(owners))
			if owners[i] == nil {
				owners[i] = w.open()
			}
			if w.flush(owners[i], func(left int) int { return left - random.IntN(1+left/2) }) != nil {
				owners[i] = nil
			}
		}
		w.redis.healed = true
		if err := w.flush(w.open(), func(left int) int { return left }); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, call := range w.redis.seen { // every flush there ever was comes once more
			w.redis.run(t.Context(), call)
		}

		want, got := m.facts(), storedFacts(t, store.New(w.redis.plain, l, store.Retention{}))
		if !maps.Equal(want, got) {
			t.Fatalf("seed %d, %+v:\nRedis has %v\nthe model %v", seed, settings, got, want)
		}
		_, _ = client.Close(), w.redis.plain.Close()
	}
	for _, fault := range []string{"crash", "repeat", "stale call", "rollback", "chained call"} {
		if faults[fault] < 10 {
			t.Errorf("too few faults of kind %q: %v", fault, faults)
		}
	}
}

// world is a store, and the partitions that rival owners read into it.
type world struct {
	t      *testing.T
	random *rand.Rand
	usage  bool
	logs   [][][]byte // by partition
	redis  *unreliable
	store  *store.Store
}

// owner is one consumer's view of the partitions, which goes stale when a rival flushes.
type owner struct{ cursors []*cursor }

func (w *world) open() *owner {
	ctx := w.t.Context()
	rules := schema.Rules{Zone: time.UTC, MaxFuture: time.Hour, CalendarSlots: true}
	l := must(newLane(&consumer{Options: Options{Store: w.store, Rules: rules, Logger: slog.New(slog.DiscardHandler)}}, w.usage, nil))
	if err := w.store.Ledger.SaveSettings(ctx); err != nil {
		w.t.Fatal(err)
	}
	o := &owner{}
	for number, log := range w.logs {
		p := kafka.Partition{ID: kafka.ID{Topic: "t", Number: int32(number)}}
		stored := must(w.store.Ledger.Positions(ctx, p.String()))[0]
		r := must(progress.Resume(ctx, nil, p, kafka.Bounds{End: int64(len(log))}, stored, progress.PriorState{}))
		o.cursors = append(o.cursors, newCursor(l, p, r, stored))
	}
	return o
}

// flush adds some of each partition's unread records to a batch, and flushes it.
func (w *world) flush(o *owner, take func(left int) int) error {
	batch := change.NewBatch(w.store.Layout, 1<<30)
	var moves []ledger.Move
	for _, c := range o.cursors {
		unread := w.logs[c.Number][c.at.Offset:]
		for _, value := range unread[:take(len(unread))] {
			c.apply(batch, &kafka.Record{Offset: c.at.Offset, Count: 1, Value: value}, time.Now().UnixMilli())
		}
		moves = append(moves, c.endBatch(batch).move)
	}
	return w.store.Flush(w.t.Context(), batch.Shards(), moves)
}

// unreliable is a Redis hook that runs the script calls of a pipeline one at a time, with
// faults between them.
type unreliable struct {
	random *rand.Rand
	plain  *redis.Client
	layout *format.Layout
	healed bool
	faults map[string]int

	seen    [][]any            // every call, whether it ran or not
	history map[string][][]any // the calls that made each shard what it is, by ledger key
}

func (u *unreliable) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (u *unreliable) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (u *unreliable) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if !strings.HasPrefix(cmds[0].Name(), "eval") {
			return next(ctx, cmds)
		}
		var crash error
		for _, cmd := range cmds {
			call := cmd.Args()
			u.seen = append(u.seen, call)
			if token := call[3+call[2].(int)+2]; token != "" {
				u.faults["chained call"]++
			}
			if u.strikes("stale call", 6) {
				u.run(ctx, u.seen[max(0, len(u.seen)-1-u.random.IntN(30))])
			}
			if u.strikes("rollback", 10) {
				u.rollBack(ctx, u.random.IntN(u.layout.Shards))
			}
			if crash == nil && u.strikes("crash", 25) {
				crash = errors.New("crashed")
			}
			if crash != nil {
				cmd.SetErr(crash)
				continue
			}
			if u.strikes("repeat", 25) {
				u.run(ctx, call)
			}
			reply := u.run(ctx, call)
			cmd.(*redis.Cmd).SetVal(reply.Val())
			cmd.SetErr(reply.Err())
		}
		return crash
	}
}

func (u *unreliable) strikes(fault string, oneIn int) bool {
	if u.healed || u.random.IntN(oneIn) != 0 {
		return false
	}
	u.faults[fault]++
	return true
}

func (u *unreliable) run(ctx context.Context, call []any) *redis.Cmd {
	reply := u.plain.Do(ctx, call...)
	if result, _ := reply.StringSlice(); slices.Equal(result, []string{"ok"}) {
		ledgerKey := call[3].(string)
		u.history[ledgerKey] = append(u.history[ledgerKey], call)
	}
	return reply
}

// rollBack rebuilds a shard without its last few calls.
func (u *unreliable) rollBack(ctx context.Context, shard int) {
	prefix := u.layout.Prefix(shard)
	for _, key := range u.plain.Keys(ctx, prefix+"*").Val() {
		u.plain.Del(ctx, key)
	}
	calls := u.history[prefix+"#ledger"]
	delete(u.history, prefix+"#ledger")
	for _, call := range calls[:max(0, len(calls)-1-u.random.IntN(3))] {
		u.run(ctx, call)
	}
}
