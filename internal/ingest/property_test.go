package ingest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// scenario is a kind of app. The seeds take turns with them.
type scenario struct {
	name                        string
	usage, hasIDs               bool
	format1, upgrades, keepsAll bool
}

var scenarios = []scenario{
	{name: "uses in format 1", usage: true, format1: true},
	{name: "uses with IDs", usage: true, hasIDs: true},
	{name: "uses with IDs through an upgrade", usage: true, hasIDs: true, format1: true, upgrades: true},
	{name: "readings in format 1", format1: true},
	{name: "the latest readings"},
	{name: "all readings", keepsAll: true},
	{name: "the latest readings through an upgrade", format1: true, upgrades: true},
	{name: "an upgrade to all readings", format1: true, upgrades: true, keepsAll: true},
}

// TestRedisEndsEqualToTheModel lets rival owners read random stretches of the same partitions,
// and flush, seal and upgrade through a Redis that misbehaves at every turn.
func TestRedisEndsEqualToTheModel(t *testing.T) {
	seeds := 2 * len(scenarios)
	if testenv.Real() {
		seeds *= 8
	}
	events := runSeeds(t, 0, seeds)
	for _, event := range []string{
		"crash", "repeat", "stale call", "chained call", "killed upgrade",
		"rollback of a flush", "rollback of a seal", "rollback of an upgrade",
		"seal of a bucket that has changed", "flush into a sealed bucket", "flush with a known ID", "bucket of several blocks",
	} {
		if events[event] == 0 && events["seeds"] == seeds {
			t.Errorf("no seed had a %s: %v", event, events)
		}
	}
}

func TestRedisEndsEqualToTheModelOnManyMoreSeeds(t *testing.T) {
	testenv.RequireLong(t)
	runSeeds(t, 1000, 3000)
}

func runSeeds(t *testing.T, from, to int) (events map[string]int) {
	server, events := testenv.Redis(t), map[string]int{}
	for seed := from; seed < to; seed++ {
		s := scenarios[seed%len(scenarios)]
		t.Run(fmt.Sprintf("seed %d, %s", seed, s.name), func(t *testing.T) {
			events["seeds"]++
			s.run(s.newWorld(t, server, seed, events))
		})
	}
	t.Log(events)
	return events
}

func (s scenario) newWorld(t *testing.T, server *testenv.RedisServer, seed int, events map[string]int) *world {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	w := &world{t: t, random: random, model: newModel(random), usage: s.usage, logs: make([][]kafka.Record, 1+random.IntN(3))}
	w.model.hasIDs, w.model.keepsAll = s.hasIDs, s.keepsAll
	if s.hasIDs {
		w.window, w.logs = idWindow, make([][]kafka.Record, 2+random.IntN(2))
	}
	settings := format.Settings{Shards: 1 + random.IntN(8), Timezone: "UTC", BucketSlots: 2 + random.IntN(20), KeepAll: s.keepsAll && !s.format1}
	if s.format1 {
		settings.Format = 1
	}
	switch size := (seed/len(scenarios) + seed%len(scenarios)) % 3; {
	case s.usage:
	case size == 1:
		// With 1024 slots a call takes four buckets, so flushes become chains.
		settings.Shards, settings.BucketSlots = 1+random.IntN(2), 1024
	case size == 2 && s.keepsAll:
		settings.BucketSlots, w.model.bulky, w.model.hours = 32, true, 12
	}
	w.layout = must(format.NewLayout(fmt.Sprint("seed", seed), settings))
	t.Logf("%+v", settings)

	w.redis = &unreliable{random: random, plain: server.Client(), events: events, history: map[string][]write{}, rival: func() { w.work(3) }}
	for shard := range settings.Shards {
		w.redis.places = append(w.redis.places, w.layout.Prefix(shard))
	}
	if settings.Shards > 1 {
		w.redis.places = append(w.redis.places, w.layout.App+":")
	}
	w.client = server.Client()
	w.client.AddHook(w.redis)
	t.Cleanup(func() {
		w.redis.plain.FlushAll(context.Background())
		_, _ = w.client.Close(), w.redis.plain.Close()
	})
	return w
}

func (s scenario) run(w *world) {
	const steps = 16
	t, ctx := w.t, w.t.Context()
	final := w.layout.Settings
	if s.upgrades {
		final.Format, final.KeepAll = format.Version, s.keepsAll
	}
	upgraded := must(format.NewLayout(w.layout.App, final))
	upgradeFrom, hours := 2+w.random.IntN(steps-4), w.model.hours
	if s.upgrades && s.keepsAll {
		w.model.hours = 1 // Otherwise the moment of the upgrade would decide what is displaced.
	}
	stallFrom := w.random.IntN(2 * steps)
	if s.hasIDs {
		stallFrom /= 3
	}
	for step := range steps {
		w.stalled = step >= stallFrom // until the other partitions are far past the window of its IDs
		w.produce()
		w.work(4)
		if s.upgrades && step >= upgradeFrom && w.layout != upgraded && w.upgrade(upgraded) == nil {
			w.model.hours = hours
		}
	}

	w.redis.healed, w.stalled = true, false
	if s.upgrades {
		if err := w.upgrade(upgraded); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.flush(&owner{store: w.newStore()}, func(left int) int { return left }); err != nil {
		t.Fatal(err)
	}
	for _, call := range w.redis.seen { // every write there ever was comes once more
		w.redis.run(ctx, call)
	}
	w.compare("at the end")
	if !s.usage {
		if err := w.seal(w.newStore()); err != nil {
			t.Fatal(err)
		}
		w.compare("after the last seal")
		w.checkKindsOfBuckets(final.Format == 1)
	}
}

// upgrade runs consumer --upgrade once, which may be killed.
func (w *world) upgrade(to *format.Layout) error {
	ledger := store.New(w.client, to, store.Retention{}).Ledger
	_, err := ledger.Upgrade(w.t.Context())
	if err == nil {
		if w.layout = to; to.KeepAll {
			clear(w.owners[:]) // they exit, and the operator starts them with the new configuration
		}
	}
	return err
}

// isAboutKeep is for a program whose readings.keep is not the app's, which an upgrade can cause.
func isAboutKeep(err error) bool {
	var wrong *setting.Error
	return errors.As(err, &wrong) && strings.Contains(err.Error(), "readings.keep")
}

func (w *world) compare(when string) {
	got := storedFacts(w.t.Context(), must(store.Load(w.t.Context(), w.redis.plain, w.layout.App)), w.usage)
	if lines := w.model.differences(got); len(lines) > 0 {
		w.t.Fatalf("%s:\n%s", when, strings.Join(lines, "\n"))
	}
}

// checkKindsOfBuckets holds that sealing has left no list, or in format 1 nothing else.
func (w *world) checkKindsOfBuckets(wantLists bool) {
	ctx, plain := w.t.Context(), w.redis.plain
	for _, key := range slices.Concat(plain.Keys(ctx, "*#r:*").Val(), plain.Keys(ctx, "*#w:*").Val()) {
		kind := plain.Type(ctx, key).Val()
		if (kind == "list") != wantLists {
			w.t.Errorf("after the last seal, %q is a %s", key, kind)
		}
		if kind == "zset" {
			w.redis.events["bucket of several blocks"]++
		}
	}
}
