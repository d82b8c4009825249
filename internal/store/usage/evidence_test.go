package usage_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/schema"
)

// event is a record with one use in the category "config".
type event struct {
	key, service, env string
	time              int64
	count             uint64
}

func (e event) origin() usage.Origin { return usage.Origin{Service: e.service, Env: e.env} }

func (e event) record() *schema.Usage {
	return &schema.Usage{
		Category: []byte("config"), Time: e.time, Service: []byte(e.service), Env: []byte(e.env),
		Uses: []schema.Use{{Key: []byte(e.key), Count: e.count}},
	}
}

func (r *readRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// noon returns a time some days ago.
func (r *readRig) noon(ago calendar.Day) int64 {
	return r.store.Layout.Calendar.DayStart(r.today-ago) + 12*time.Hour.Milliseconds()
}

// send flushes events from a source whose home shard is home.
func (r *readRig) send(home int, events ...event) {
	r.Helper()
	for len(events) > 0 {
		batch := change.NewBatch(r.store.Layout, 1<<30)
		for ; len(events) > 0 && !batch.Full(); events = events[1:] {
			batch.AddUsage(&change.Source{Stream: true, Home: home}, events[0].record())
		}
		r.must(r.store.Flush(r.Context(), batch.Shards(), nil))
	}
}

func (r *readRig) readers() map[string][]usage.Read {
	r.Helper()
	last, err := r.reader.LastUses(r.Context(), "config")
	r.must(err)
	readers, err := r.reader.Readers(r.Context(), "config", maps.Collect(last.All()))
	r.must(err)
	return readers
}

func (r *readRig) services() usage.Services {
	r.Helper()
	services, err := r.reader.Services(r.Context(), "config")
	r.must(err)
	return services
}

func (r *readRig) countsIn(days calendar.Day, envs ...string) map[string]string {
	r.Helper()
	byKey, _, err := r.reader.CountsIn(r.Context(), r.query(days), envs)
	r.must(err)
	counts := map[string]string{}
	for key, count := range byKey.All() {
		if !count.IsZero() {
			counts[key] = count.String()
		}
	}
	return counts
}

func (r *readRig) same(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// expectEvidence works out from the events alone what the store must say.
func (r *readRig) expectEvidence(events []event) {
	r.Helper()
	cal := r.store.Layout.Calendar
	last, times := map[string]map[usage.Origin]int64{}, map[usage.Origin][]int64{}
	for _, e := range events {
		times[e.origin()] = append(times[e.origin()], e.time)
		if e.origin() == (usage.Origin{}) {
			e.time = cal.DayStart(cal.DayOf(e.time))
		}
		if last[e.key] == nil {
			last[e.key] = map[usage.Origin]int64{}
		}
		last[e.key][e.origin()] = max(last[e.key][e.origin()], e.time)
	}
	byName := func(a, b usage.Origin) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Env, b.Env))
	}
	readers := r.readers()
	r.same("the keys", slices.Sorted(maps.Keys(readers)), slices.Sorted(maps.Keys(last)))
	for key, origins := range last {
		var want []usage.Read
		for _, origin := range slices.SortedFunc(maps.Keys(origins), byName) {
			want = append(want, usage.Read{Origin: origin, Time: origins[origin], Day: cal.DayOf(origins[origin])})
		}
		slices.SortStableFunc(want, func(a, b usage.Read) int { return cmp.Compare(b.Time, a.Time) })
		r.same("the readers of "+key, readers[key], want)
	}

	var want usage.Services
	for _, origin := range slices.SortedFunc(maps.Keys(times), byName) {
		s := usage.Service{Origin: origin, FirstSeen: slices.Min(times[origin]), LastSeen: slices.Max(times[origin])}
		for _, at := range slices.Sorted(slices.Values(times[origin])) {
			if n, day := len(s.Days), cal.DayOf(at); n > 0 && day <= s.Days[n-1].To+1 {
				s.Days[n-1].To = day
			} else {
				s.Days = append(s.Days, usage.DayRange{From: day, To: day})
			}
		}
		if origin == (usage.Origin{}) {
			want.Unnamed = s.Days
		} else {
			want.All = append(want.All, s)
		}
	}
	r.same("the services", r.services(), want)
	r.expectCounts(events)
}

func (r *readRig) expectCounts(events []event) {
	r.Helper()
	for _, envs := range [][]string{{"prod"}, {"prod", "test"}, {"nowhere"}} {
		sums, want := map[string]uint64{}, map[string]string{}
		for _, e := range events {
			if e.count > 0 && e.time >= r.store.Layout.Calendar.DayStart(r.today-9) && (e.env == "" || slices.Contains(envs, e.env)) {
				sums[e.key] += e.count
				want[e.key] = fmt.Sprint(sums[e.key])
			}
		}
		r.same(fmt.Sprint("the counts in ", envs), r.countsIn(10, envs...), want)
	}
}

func (r *readRig) randomEvents(random *rand.Rand, n int) (events []event) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range n {
		e := event{key: fmt.Sprint("k", random.IntN(1+random.IntN(40))), count: []uint64{0, 1, 7, 999_999_999_999, schema.MaxCount}[random.IntN(5)]}
		e.time = r.noon(calendar.Day(random.IntN(20))) + random.Int64N(1000)
		if random.IntN(4) > 0 {
			e.service, e.env = pick("", "shop", "shop 1:2,", "账单"), pick("", "prod", "prod", "test")
		}
		events = append(events, e)
	}
	return events
}

func TestEvidenceDoesNotDependOnOrderOrBatches(t *testing.T) {
	for seed := range uint64(3) {
		r, random := newReadRig(t, 2), rand.New(rand.NewPCG(seed, 1))
		events := r.randomEvents(random, 300)
		if seed == 0 {
			slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.time, b.time) })
		}
		for some := range slices.Chunk(events, []int{5, 10, 300}[seed]) {
			r.send(random.IntN(2), some...)
		}
		r.expectEvidence(events)
	}
}

func TestAKeyThatIsReadAgainAndAgainDoesNotGrow(t *testing.T) {
	r := newReadRig(t, 1)
	var events []event
	for i := range 30 {
		events = append(events, event{"a", fmt.Sprint("s", i%3), "", r.noon(0) + int64(i*7%30), 1})
		r.send(0, events[i])
	}
	r.expectEvidence(events)
	if size := len(r.client.HGet(t.Context(), "app:#readers:config", "a").Val()); size > 140 {
		t.Errorf("three readers take %d bytes", size)
	}
}

func TestManyReadsAreSpreadOverCalls(t *testing.T) {
	r := newReadRig(t, 1)
	var events []event
	for i := range 600 * 4 {
		events = append(events, event{fmt.Sprint("k", i/600), fmt.Sprint("s", i%600), "prod", r.noon(0) + int64(i), 1})
	}
	r.send(0, events...)
	r.expectEvidence(events)
}

func TestUsesThatTheFirstReleaseStoresHaveAnUnknownReader(t *testing.T) {
	r := newReadRig(t, 1)
	released := func(ago calendar.Day) {
		day := r.today - ago
		r.must(r.client.ZIncrBy(t.Context(), "app:"+day.String()+":config", 1, "a").Err())
		r.must(r.client.HIncrBy(t.Context(), "app:#days:config", fmt.Sprint(int(day)), 1).Err())
		r.must(r.client.HSet(t.Context(), "app:#days:config", fmt.Sprint(int(day), ":token"), "released").Err())
		r.must(r.client.ZAdd(t.Context(), "app:#last:config", redis.Z{Member: "a", Score: float64(day)}).Err())
	}
	expect := func(unknownAgo calendar.Day, count string) {
		t.Helper()
		reads := r.readers()["a"]
		if i := slices.IndexFunc(reads, func(read usage.Read) bool { return read.Service == "" }); i < 0 || reads[i].Day != r.today-unknownAgo {
			t.Errorf("got %v, want an unknown reader on day %d", reads, r.today-unknownAgo)
		}
		r.same("the count in prod", r.countsIn(10, "prod")["a"], count)
	}
	released(9)
	r.send(0, event{"a", "shop", "test", r.noon(8), 5})
	expect(9, "1")
	released(6)
	expect(6, "2")
	r.send(0, event{"a", "shop", "test", r.noon(2), 5})
	expect(6, "2")
	released(2)
	r.same("the count in prod", r.countsIn(3, "prod")["a"], "1")
}

func TestNamesOfPodsAreBoundedAndCanBePurged(t *testing.T) {
	for name, pod := range map[string]func(i int) usage.Origin{
		"as services": func(i int) usage.Origin { return usage.Origin{Service: fmt.Sprint("pod-", i), Env: "test"} },
		"as envs":     func(i int) usage.Origin { return usage.Origin{Service: "pod", Env: fmt.Sprint("pod-", i)} },
	} {
		t.Run(name, func(t *testing.T) {
			r, most := newReadRig(t, 1), usage.MaxServices
			if name == "as envs" {
				most = usage.MaxEnvs
			}
			shop := event{"a", "shop", "prod", r.noon(3), 1}
			r.send(0, shop)
			var pods []event
			for i := range most + 5 {
				pods = append(pods, event{"a", pod(i).Service, pod(i).Env, r.noon(2), 0})
			}
			r.send(0, pods[:most-1]...)
			r.same("the overflow when all places are taken", r.services().Overflow, (*usage.Overflow)(nil))
			late := event{"b", "billing", "eu", r.noon(1), 1}
			r.send(0, append(pods[most-1:], late)...)

			purge := func(prefix string) int {
				n, err := r.store.PurgeServices(t.Context(), "config", func(o usage.Origin) bool { return strings.HasPrefix(o.Service, prefix) })
				r.must(err)
				return n
			}
			r.same("the origins that nothing matches", purge("none"), 0)
			services, readers := r.services(), r.readers()
			r.same("the number of services", len(services.All), most)
			r.same("the overflow", services.Overflow, &usage.Overflow{Time: late.time, Example: late.origin()})
			r.same("the number of a's readers", len(readers["a"]), most+1)
			r.same("b's readers", readers["b"], []usage.Read{{Time: late.time, Day: r.today - 1, Unrecorded: true}})
			r.same("the counts in its env", r.countsIn(10, "eu"), map[string]string{"b": "1"})

			r.same("the purged origins", purge("pod"), most-1)
			r.send(0, late)
			services, readers = r.services(), r.readers()
			r.same("the services", []any{len(services.All), services.Overflow}, []any{2, (*usage.Overflow)(nil)})
			start := r.store.Layout.Calendar.DayStart
			r.same("a's readers", readers["a"], []usage.Read{{Time: start(r.today - 2), Day: r.today - 2}, {Origin: shop.origin(), Time: shop.time, Day: r.today - 3}})
			r.same("b's readers", readers["b"], []usage.Read{{Origin: late.origin(), Time: late.time, Day: r.today - 1}, {Time: start(r.today - 1), Day: r.today - 1}})
			r.same("the keys of the pods' envs", r.client.Keys(t.Context(), "*pod*").Val(), []string{})
		})
	}
}

func TestAPurgeLeavesWhatTheOtherKeysAloneWould(t *testing.T) {
	r, bad := newReadRig(t, 2), func(key string) bool { return strings.HasPrefix(key, "k1") }
	events := r.randomEvents(rand.New(rand.NewPCG(7, 7)), 200)
	for i := range 1000 {
		events = append(events, event{fmt.Sprint("k1-", i), "", "", r.noon(0), 3})
	}
	r.send(0, events...)
	batch := change.NewBatch(r.store.Layout, 1<<20)
	batch.AddUsage(&change.Source{}, &schema.Usage{Category: []byte("config"), Gauges: []schema.Gauge{{Key: []byte("k1-gauge")}, {Key: []byte("gauge")}}})
	r.must(r.store.Flush(t.Context(), batch.Shards(), nil))
	readers := r.readers()
	r.expectCounts(events) // which fills the reader's cache

	removed, err := r.store.PurgeKeys(t.Context(), "config", bad)
	r.must(err)
	before := len(readers)
	maps.DeleteFunc(readers, func(key string, _ []usage.Read) bool { return bad(key) })
	r.same("the number of keys", removed, before-len(readers)+1)
	r.same("the readers", r.readers(), readers)
	events = slices.DeleteFunc(events, func(e event) bool { return bad(e.key) })
	r.expectCounts(events)
	totals, err := r.reader.DayTotals(t.Context(), "config", r.today-20, r.today)
	r.must(err)
	for day, got := range totals {
		var want uint64
		for _, e := range events {
			if r.store.Layout.Calendar.DayOf(e.time) == day {
				want += e.count
			}
		}
		r.same("the total of "+day.String(), got, usage.CountOf(want))
	}
	for _, key := range r.client.Keys(t.Context(), "*").Val() {
		names := slices.Concat(r.client.HKeys(t.Context(), key).Val(), r.client.ZRange(t.Context(), key, 0, -1).Val())
		if i := slices.IndexFunc(names, bad); i >= 0 {
			t.Errorf("%s still has %s", key, names[i])
		}
	}
}

func TestTheCountsOfAnEnvExpireAndItsEvidenceStays(t *testing.T) {
	r := newReadRig(t, 1)
	events := []event{{"a", "shop", "prod", r.noon(8), 1}, {"a", "shop", "test", r.noon(1), 1}, {"b", "shop", "prod", r.noon(1), 1}}
	r.send(0, events...)
	readers, services := r.readers(), r.services()
	r.store = store.New(r.client, r.store.Layout, store.Retention{UsageDays: 5})
	r.store.SetsRetention = true
	_, err := r.store.Sweep(t.Context())
	r.must(err)
	r.send(0, events[0])
	r.same("the expired day's keys", r.client.Keys(t.Context(), "app:"+(r.today-8).String()+"*").Val(), []string{})
	if ttl := r.client.TTL(t.Context(), "app:"+(r.today-1).String()+":config#prod").Val(); ttl <= 0 {
		t.Errorf("the env's counts have the TTL %v", ttl)
	}
	r.same("the counts", r.countsIn(10, "prod"), map[string]string{"b": "1"})
	r.same("the readers", r.readers(), readers)
	r.same("the services", r.services(), services)

	// An env's day that is gone must not make its uses look like uses with no env.
	r.must(r.client.Del(t.Context(), "app:"+(r.today-1).String()+":config#test").Err())
	counts, from, err := usage.NewReader(r.client, r.store.Layout, 0).CountsIn(t.Context(), r.query(10), []string{"prod"})
	r.must(err)
	r.same("the first day and the keys", fmt.Sprint(from, counts.Len()), fmt.Sprint(r.today, 0))
}
