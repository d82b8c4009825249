package usage_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

type use struct {
	key   string
	ago   calendar.Day
	count uint64
}

type readRig struct {
	testing.TB
	client redis.UniversalClient
	store  *store.Store
	reader *usage.Reader
	today  calendar.Day
}

func newReadRig(t testing.TB, shards int) *readRig {
	l, err := format.NewLayout("app", format.Settings{Shards: shards, Timezone: "UTC", BucketSlots: 128})
	if err != nil {
		t.Fatal(err)
	}
	client := testenv.Redis(t).Client()
	return &readRig{
		TB: t, client: client, store: store.New(client, l, store.Retention{}), reader: usage.NewReader(client, l, 0),
		today: l.Calendar.DayOf(time.Now().UnixMilli()),
	}
}

func (r *readRig) add(uses ...use) {
	l := r.store.Layout
	for len(uses) > 0 {
		batch := change.NewBatch(l, 1<<30)
		for ; len(uses) > 0 && !batch.Full(); uses = uses[1:] {
			batch.AddUsage(&change.Source{Stream: true}, &schema.Usage{
				Category: []byte("config"), Time: l.Calendar.DayStart(r.today - uses[0].ago),
				Uses: []schema.Use{{Key: []byte(uses[0].key), Count: uses[0].count}},
			})
		}
		if err := r.store.Flush(context.Background(), batch.Shards(), nil); err != nil {
			r.Error(err)
		}
	}
}

func (r *readRig) query(days calendar.Day) usage.Query {
	return usage.Query{Category: "config", From: r.today - days + 1, To: r.today, Today: r.today}
}

func (r *readRig) totals(q usage.Query, top int) usage.Totals {
	r.Helper()
	totals, err := r.reader.Totals(r.Context(), q, top)
	if err != nil {
		r.Fatal(err)
	}
	return totals
}

func ranked(sums map[string]uint64, top int) (keys []usage.KeyCount) {
	names := slices.SortedFunc(maps.Keys(sums), func(a, b string) int { return cmp.Or(cmp.Compare(sums[b], sums[a]), cmp.Compare(a, b)) })
	for _, name := range names[:min(len(names), cmp.Or(top, len(names)))] {
		keys = append(keys, usage.KeyCount{Key: name, Count: usage.CountOf(sums[name])})
	}
	return keys
}

func TestReadsEqualAModelThroughWritesAndRollbacks(t *testing.T) {
	for seed, size := range []struct{ shards, members, cache int }{{1, 5000, 1 << 20}, {5, 5000, 1 << 20}, {3, 2, 1 << 20}, {4, 3, 4000}} {
		r, random := newReadRig(t, size.shards), rand.New(rand.NewPCG(uint64(seed), 1))
		r.reader.Shrink(size.members, size.cache)
		key := func() string { return fmt.Sprintf("k%d", random.IntN(30)) }
		var model []use
		for round := range 40 {
			if round%15 == 14 {
				if model = nil; r.client.FlushAll(t.Context()).Err() != nil {
					t.Fatal("cannot flush")
				}
			}
			fresh := make([]use, random.IntN(20))
			for i := range fresh {
				fresh[i] = use{key(), calendar.Day(random.IntN(6)), random.Uint64N(4)}
			}
			r.add(fresh...)
			model = append(model, fresh...)

			q, top := r.query([]calendar.Day{1, 4, 500}[random.IntN(3)]), random.IntN(5)
			q.To -= calendar.Day(random.IntN(2))
			q.Filter = []usage.Filter{{}, {}, {Prefix: "k1"}, {Keys: []string{key(), key(), "none"}}}[random.IntN(4)]
			sums, byDay, last, total := map[string]uint64{}, map[calendar.Day]usage.Count{}, map[string]calendar.Day{}, uint64(0)
			for _, u := range model {
				day := r.today - u.ago
				last[u.key] = max(last[u.key], day)
				if u.count > 0 && q.From <= day && day <= q.To && strings.HasPrefix(u.key, q.Prefix) && (q.Keys == nil || slices.Contains(q.Keys, u.key)) {
					sums[u.key] += u.count
					byDay[day], total = byDay[day].Add(usage.CountOf(u.count)), total+u.count
				}
			}
			want := usage.Totals{From: q.From, Total: usage.CountOf(total), Active: len(sums), Keys: ranked(sums, top)}
			if got := r.totals(q, top); !reflect.DeepEqual(got, want) {
				t.Fatalf("%+v, round %d, %+v:\ngot  %v\nwant %v", size, round, q, got, want)
			}
			daily, err := r.reader.Daily(t.Context(), q)
			if q.All() && err == nil && round%2 == 0 {
				daily.Counts, err = r.reader.DayTotals(t.Context(), "config", q.From, q.To)
			}
			maps.DeleteFunc(daily.Counts, func(_ calendar.Day, c usage.Count) bool { return c.IsZero() })
			if err != nil || !maps.Equal(daily.Counts, byDay) {
				t.Fatalf("%+v, round %d: days are %v (%v), want %v", size, round, daily.Counts, err, byDay)
			}
			if got, err := r.reader.LastUses(t.Context(), "config"); err != nil || !maps.Equal(maps.Collect(got.All()), last) {
				t.Fatalf("%+v, round %d: last uses are %v (%v), want %v", size, round, got, err, last)
			}
			if got := r.reader.CachedBytes(); got > size.cache {
				t.Fatalf("the cache holds %d bytes, over its %d", got, size.cache)
			}
		}
	}
}

// countRanges counts the ZRANGEs that a client sends.
type countRanges struct{ atomic.Int64 }

func (*countRanges) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*countRanges) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (c *countRanges) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			if cmd.Name() == "zrange" {
				c.Add(1)
			}
		}
		return next(ctx, cmds)
	}
}

func TestOnlyTheNeededSetsAreRead(t *testing.T) {
	r, ranges := newReadRig(t, 4), &countRanges{}
	r.client.AddHook(ranges)
	r.reader = usage.NewReader(r.client, r.store.Layout, 0)
	var uses []use
	for i := range 120 {
		uses = append(uses, use{fmt.Sprint(i / 3), calendar.Day(i % 3), 1})
	}
	r.add(uses...)
	reads := func(what string, q usage.Query, want int64) {
		r.totals(q, 1)
		if ranges.Load() != want {
			t.Errorf("%s read %d sets, want %d", what, ranges.Load(), want)
		}
		ranges.Store(0)
	}
	one := r.query(30)
	one.Keys = []string{"7"}
	reads("one key", one, 3)
	reads("all keys", r.query(30), 9)
	reads("the same again", r.query(30), 0)
	r.add(use{"7", 2, 1})
	reads("after a late use", r.query(30), 1)
}

func TestADayThatExpiredUnderAShorterRetentionCutsTheRange(t *testing.T) {
	r := newReadRig(t, 4)
	keep := func(days int) {
		r.store = store.New(r.client, r.store.Layout, store.Retention{UsageDays: days})
		r.store.SetsRetention = true
		if _, err := r.store.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	keep(3)
	r.add(use{"a", 8, 5}, use{"b", 6, 7}, use{"a", 1, 2}, use{"c", 0, 1})
	keep(0)
	want := usage.Totals{From: r.today - 5, Total: usage.CountOf(3), Active: 2, Keys: ranked(map[string]uint64{"a": 2, "c": 1}, 0)}
	if got := r.totals(r.query(30), 0); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	r.add(use{"b", 6, 1}) // the set exists again, with a part of its day
	if got := r.totals(r.query(30), 0); !reflect.DeepEqual(got, want) {
		t.Errorf("after a late use: got %v, want %v", got, want)
	}
}

func TestTotalsPast64BitsAreExact(t *testing.T) {
	r := newReadRig(t, 2)
	var uses []use
	for i := range 2100 {
		uses = append(uses, use{fmt.Sprint(i), 0, 1<<53 - 1})
	}
	r.add(uses...)
	const want = "18915118434956081100"
	days, err := r.reader.DayTotals(t.Context(), "config", r.today, r.today)
	if got := r.totals(r.query(1), 1).Total; err != nil || got.String() != want || days[r.today].String() != want {
		t.Errorf("keys add up to %s and the day to %s (%v), want %s", got, days[r.today], err, want)
	}
}

func TestAScanMissesNoKeyWhileScoresChange(t *testing.T) {
	testenv.RequireReal(t) // the embedded server's ZSCAN pages by rank
	r := newReadRig(t, 1)
	r.reader.Shrink(20, 1<<20)
	uses := make([]use, 1000)
	for i := range uses {
		uses[i] = use{fmt.Sprint(i), 0, 1}
	}
	r.add(uses...)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range 300 {
			r.add(uses[i*3 : i*3+3]...)
		}
	}()
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		if got := r.totals(r.query(1), 1); got.Active != len(uses) || (!writing && got.Total != usage.CountOf(1900)) {
			t.Errorf("%d keys with %s uses, still writing: %t", got.Active, got.Total, writing)
		}
	}
}

func TestStreamedIsTheEarliestCountedUse(t *testing.T) {
	r := newReadRig(t, 4)
	r.add(use{"a", 1, 1}, use{"b", 3, 1}, use{"c", 2, 1}, use{"held", 9, 0})
	got, err := r.store.Usage.Streamed(t.Context())
	if want := map[string]int64{"config": r.store.Layout.Calendar.DayStart(r.today - 3)}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}
