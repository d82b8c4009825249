package usage_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/schema"
)

// stamped is a record with an ID and a Kafka timestamp. Its events share a time and an origin.
type stamped struct {
	id     string
	stamp  int64
	events []event
}

func (r *readRig) sendWithIDs(w change.Window, records ...stamped) {
	r.Helper()
	batch, from := change.NewBatch(r.store.Layout, 1<<30), &change.Source{Stream: true}
	for _, s := range records {
		u := s.events[0].record()
		for _, e := range s.events[1:] {
			u.Uses = append(u.Uses, e.record().Uses...)
		}
		if u.ID = []byte(s.id); s.id == "" {
			batch.AddUsage(from, u)
		} else {
			batch.AddIdentified(from, u, s.stamp, change.Tally{Usage: true})
		}
	}
	batch.SetWindow(&w)
	r.must(r.store.Flush(r.Context(), batch.Shards(), nil))
}

func (r *readRig) expectTallies(applied, duplicates int64) {
	r.Helper()
	tallies, err := r.store.Ledger.Tallies(r.Context())
	r.must(err)
	r.same("the applied and the duplicates", []int64{tallies.UsageApplied[0], tallies.Duplicates}, []int64{applied, duplicates})
}

func TestARecordIsAppliedUnlessItsIDWasAppliedWithinTheWindow(t *testing.T) {
	const window = 100
	for seed, batchSize := range []int{4, 25, 200} {
		r, random := newReadRig(t, 3), rand.New(rand.NewPCG(uint64(seed), 2))
		var records []stamped
		var want []event
		var applied, duplicates int64
		stamps := map[string][]int64{}
		for range 200 {
			// The copies of a record have its keys, but may differ in all else.
			n := random.IntN(40)
			s := stamped{id: fmt.Sprint("id", n), stamp: 1 + 50*random.Int64N(12)}
			for e, i := r.randomEvents(random, 1)[0], 0; i <= n%3; i++ {
				e.key = fmt.Sprint("k", (n+i)%9)
				s.events = append(s.events, e)
			}
			switch {
			case n < 5:
				s.id, want = "", append(want, s.events...)
			case slices.ContainsFunc(stamps[s.id], func(other int64) bool { return max(other-s.stamp, s.stamp-other) <= window }):
				duplicates++
			default:
				stamps[s.id], want, applied = append(stamps[s.id], s.stamp), append(want, s.events...), applied+1
			}
			records = append(records, s)
		}
		for some := range slices.Chunk(records, batchSize) {
			r.sendWithIDs(change.Window{Length: window * time.Millisecond}, some...)
		}
		r.expectEvidence(want)
		r.expectTallies(applied, duplicates)
	}
}

func TestTheLaterOfTwoGaugesWinsWhicheverHasAnID(t *testing.T) {
	r, from, at := newReadRig(t, 1), &change.Source{Stream: true}, int64(5)
	batch := change.NewBatch(r.store.Layout, 1<<20)
	add := func(key, id string, value float64) {
		u := &schema.Usage{Category: []byte("config"), Time: at, ID: []byte(id), Gauges: []schema.Gauge{{Key: []byte(key), Value: value}}}
		if id == "" {
			batch.AddUsage(from, u)
		} else {
			batch.AddIdentified(from, u, 1, change.Tally{Usage: true})
		}
	}
	add("a", "1", 1)
	add("a", "", 2)
	add("a", "1", 3)
	add("b", "", 1)
	add("b", "2", 2)
	at--
	add("a", "3", 4)
	batch.SetWindow(&change.Window{Length: time.Hour})
	r.must(r.store.Flush(t.Context(), batch.Shards(), nil))
	gauges, err := r.reader.Gauges(t.Context(), "config", usage.Filter{})
	r.must(err)
	r.same("the gauges", gauges, []usage.Gauge{{Key: "a", Value: 2, Time: 5}, {Key: "b", Value: 2, Time: 5}})
	r.same("the services", r.services(), usage.Services{})
	r.expectTallies(3, 1)
}

// heldIDs counts the IDs in an app of one shard.
func (r *readRig) heldIDs() (n int) {
	for _, field := range r.client.HKeys(r.Context(), "app:#ids").Val() {
		if len(field) == 12 {
			n++
		}
	}
	return n
}

func TestAnIDIsForgottenOnlyWhenEverySourceIsPastItsWindow(t *testing.T) {
	r, hour, now := newReadRig(t, 1), time.Hour.Milliseconds(), time.Now().UnixMilli()
	record := func(id string, stamp int64) stamped {
		return stamped{id, stamp, []event{{key: "a", time: r.noon(0), count: 1}}}
	}
	send := func(source string, reached int64, records ...stamped) {
		r.sendWithIDs(change.Window{Length: time.Hour, Sources: []string{"p", "q"}, Reached: map[string]int64{source: reached}}, records...)
	}
	old := []stamped{record("reused", now-9*hour)}
	for i := range 600 {
		old = append(old, record(fmt.Sprint(i), now-9*hour))
	}
	send("p", now-9*hour, old...)
	send("p", now, record("reused", now))
	r.same("the IDs while nothing is known of q", r.heldIDs(), 601)
	send("q", now-8*hour)
	send("q", now-8*hour, record("7", now-8*hour), record("reused", now-8*hour))
	r.expectTallies(602, 2)
	send("q", now-7*hour)
	r.same("the IDs once q has passed", r.heldIDs(), 1)
	send("q", now, record("reused", now+hour/2))
	r.expectTallies(602, 3)

	r.must(r.store.PurgeIDs(t.Context(), time.Now().Add(-time.Minute)))
	r.same("the IDs while a consumer uses them", r.heldIDs(), 1)
	r.must(r.store.PurgeIDs(t.Context(), time.Now().Add(time.Minute)))
	r.same("the IDs and their queue once none does", []any{r.heldIDs(), r.client.Exists(t.Context(), "app:#id-queue").Val()}, []any{0, int64(0)})
}

func TestAProducerWithOldTimestampsGetsAWholeWindow(t *testing.T) {
	r, now := newReadRig(t, 1), time.Now()
	w := change.Window{Length: time.Hour, Sources: []string{"p"}, Reached: map[string]int64{"p": now.UnixMilli()}}
	record := stamped{"1", now.AddDate(0, 0, -3).UnixMilli(), []event{{key: "a", time: r.noon(3), count: 1}}}
	r.sendWithIDs(w, record)
	r.sendWithIDs(w)
	r.sendWithIDs(w, record)
	r.expectTallies(1, 1)
}
