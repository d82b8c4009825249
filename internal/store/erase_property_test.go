package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

const customers = 4

// meterRecord is a reading of one of a customer's two meters, or a record that is rejected.
type meterRecord struct {
	customer, meter int
	time            int64
	rejected        bool
}

func siteOf(customer int) string    { return fmt.Sprintf("Family-%d", customer) }
func addressOf(customer int) string { return fmt.Sprintf("Elm-Street-%d", customer) }

func (m meterRecord) series() string {
	return string(format.AppendName(nil, siteOf(m.customer), fmt.Sprint(m.meter), addressOf(m.customer)))
}

func (m meterRecord) shard(l *format.Layout) int { return l.ShardOf([]byte(m.series())) }

func (m meterRecord) addTo(batch *change.Batch, from *change.Source) {
	site, meter, address := format.SplitName(m.series())
	if !m.rejected {
		batch.AddReading(from, &schema.Reading{
			Site: []byte(site), Meter: []byte(meter), Address: []byte(address), Time: m.time, Value: schema.NewDecimal(1, 0), HasValue: true,
		})
		return
	}
	about := schema.Subject{IsReading: true, Site: site, Meter: meter, Address: address, From: m.time / day * day, Until: m.time/day*day + day - 1}
	from.Arrived = m.time
	batch.Note(from, change.Reject{Offset: site, Message: fmt.Sprintf("invalid JSON: %q", `{"address":"`+address)}, about)
	batch.AddOmission(from, "topic", schema.ReasonMalformed, about, 1)
}

// erasingWorld is an app with two consumers and a backfill, and a model of what it should hold.
type erasingWorld struct {
	*rig
	random  *rand.Rand
	server  *redis.Client
	writers []*store.Store // the last is the backfill, which cannot read the topic
	// victim is a further consumer. Between its commands others act, and it may crash.
	victim *store.Store

	topic            []erases.Erase
	erasedUntil      map[int]int64 // by customer
	written, waiting []meterRecord

	saved        map[string][]any // Redis at an earlier time, or nil once it has gone back to that
	savedWritten int
}

var errCrash = errors.New("the consumer has crashed")

func (*erasingWorld) DialHook(next redis.DialHook) redis.DialHook { return next }

func (w *erasingWorld) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if w.interfere() {
			return errCrash
		}
		return next(ctx, cmd)
	}
}

func (w *erasingWorld) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if w.interfere() {
			return errCrash
		}
		return next(ctx, cmds)
	}
}

func (w *erasingWorld) interfere() (crash bool) {
	if w.random.IntN(5) == 0 {
		w.step()
	}
	return w.random.IntN(60) == 0
}

func (w *erasingWorld) step() {
	consumer := w.writers[w.random.IntN(2)]
	switch n := w.random.IntN(12); {
	case n < 5:
		w.flushSome(w.random.IntN(len(w.writers)))
	case n < 6:
		w.must(w.Seal(w.Context(), farFuture))
	case n < 7:
		w.catchUp(consumer)
		w.must(consumer.ApplyErases(w.Context()))
	case n < 9 && w.saved != nil:
		w.saved, w.savedWritten = dumpRedis(w.T, w.server), len(w.written)
	case n < 11 && w.saved != nil:
		w.goBack()
	default:
		w.expectCleanUnlessPending()
	}
}

func (w *erasingWorld) catchUp(consumer *store.Store) {
	consumer.Erases.Learn(w.topic...)
	w.must(consumer.Erases.Save(w.Context()))
}

// flushSome writes some of the waiting records, in any order.
func (w *erasingWorld) flushSome(writer int) {
	w.random.Shuffle(len(w.waiting), func(i, j int) { w.waiting[i], w.waiting[j] = w.waiting[j], w.waiting[i] })
	s, isBackfill := w.writers[writer], writer == len(w.writers)-1
	var some, rest []meterRecord
	batch, shard := change.NewBatch(w.Layout, 1<<30), w.random.IntN(w.Layout.Shards)
	for _, m := range w.waiting {
		if m.shard(w.Layout) != shard || len(some) == 8 {
			rest = append(rest, m)
			continue
		}
		// Under latest, a row loses to an earlier reading from the stream, which the model leaves out.
		m.addTo(batch, &change.Source{Stream: !isBackfill || !w.Layout.KeepAll, Home: shard})
		some = append(some, m)
	}
	for _, b := range batch.Shards()[shard].Buckets {
		b.New, b.Finished = w.random.IntN(2) == 0, w.random.IntN(3) == 0
	}
	if err := s.Flush(w.Context(), batch.Shards(), nil); !errors.Is(err, erases.ErrMissing) {
		w.must(err)
		w.written, w.waiting = append(w.written, some...), rest
	} else if !isBackfill {
		w.catchUp(s)
	}
}

// goBack takes all of Redis back, or what one node of a cluster holds. The records that are lost wait to be replayed.
func (w *erasingWorld) goBack() {
	prefix := []string{w.Layout.App, w.Layout.Prefix(0), w.Layout.Prefix(1), w.Layout.App + ":#erases"}[w.random.IntN(4)]
	for _, key := range w.server.Keys(w.Context(), prefix+"*").Val() {
		w.del(key)
	}
	for key, command := range w.saved {
		if strings.HasPrefix(key, prefix) {
			w.must(w.server.Do(w.Context(), command...).Err())
		}
	}
	since := slices.Clone(w.written[w.savedWritten:])
	w.saved, w.written = nil, w.written[:w.savedWritten]
	for _, m := range since {
		if strings.HasPrefix(w.Layout.Prefix(m.shard(w.Layout)), prefix) {
			w.waiting = append(w.waiting, m)
		} else {
			w.written = append(w.written, m)
		}
	}
}

func (w *erasingWorld) erase() {
	customer, until := w.random.IntN(customers-1), bucketStart+w.random.Int64N(24*day)
	parts := []erases.Parts{erases.Site, erases.Address, erases.Site | erases.Address}[w.random.IntN(3)]
	w.topic = append(w.topic, erases.New(parts, meterRecord{customer: customer}.series(), until))
	w.erasedUntil[customer] = max(w.erasedUntil[customer], until)
}

// expectCleanUnlessPending holds Redis against the model, unless an answer would say that an erase is pending.
func (w *erasingWorld) expectCleanUnlessPending() (pending bool) {
	w.Erases.Learn(w.topic...)
	pending, err := w.Erases.Pending(w.Context())
	w.must(err)
	if pending {
		return true
	}
	want, stays, rejected := map[string]map[int64]int64{}, map[int]bool{}, int64(0)
	for _, m := range w.written {
		if m.time <= w.erasedUntil[m.customer] {
			continue
		}
		stays[m.customer] = true
		if m.rejected {
			if m.customer == customers-1 {
				rejected++
			}
			continue
		}
		place := m.time
		if !w.Layout.KeepAll {
			place /= day
		}
		if want[m.series()] == nil {
			want[m.series()] = map[int64]int64{}
		}
		want[m.series()][place] = max(want[m.series()][place], m.time)
	}
	listed := listSeries(w.rig)
	if wanted := slices.Sorted(maps.Keys(want)); !slices.Equal(listed, wanted) {
		w.Fatalf("the series are %q, want %q", listed, wanted)
	}
	for _, series := range listed {
		var got []int64
		w.must(w.Readings.Forward(series, 0, 1<<20).Finish(w.Context(), func(r *readings.Reading) bool {
			got = append(got, r.Time)
			return true
		}))
		if times := slices.Sorted(maps.Values(want[series])); !slices.Equal(got, times) {
			w.Fatalf("%q has the times %v, want %v", series, got, times)
		}
	}
	for customer := range customers {
		if !stays[customer] {
			expectNowhere(w.T, w.server, siteOf(customer), addressOf(customer))
		}
	}
	omissions, err := w.Ledger.Omissions(w.Context())
	w.must(err)
	for _, o := range omissions {
		if o.Site == siteOf(customers-1) {
			rejected -= o.Records
		}
	}
	if rejected != 0 {
		w.Fatalf("%d rejections of a customer who was never erased are not reported", rejected)
	}
	return false
}

// round erases a customer while records arrive, consumers crash and Redis goes back once.
func (w *erasingWorld) round() {
	for range 24 {
		// Most of a customer's records are old, so that an erase often leaves none.
		m := meterRecord{customer: w.random.IntN(customers), meter: w.random.IntN(2), rejected: w.random.IntN(6) == 0}
		m.time = bucketStart + w.random.Int64N(int64(6+3*m.customer)*day)
		w.waiting = append(w.waiting, m)
	}
	w.saved, w.savedWritten = dumpRedis(w.T, w.server), len(w.written)
	for range 4 {
		w.step()
	}
	w.erase()
	for pending := true; pending; pending = w.expectCleanUnlessPending() {
		w.victim.Erases.Learn(w.topic...)
		if err := errors.Join(w.victim.Erases.Save(w.Context()), w.victim.ApplyErases(w.Context())); !errors.Is(err, errCrash) {
			w.must(err)
		}
	}
	for len(w.waiting) > 0 {
		w.flushSome(w.random.IntN(len(w.writers)))
	}
	if w.expectCleanUnlessPending() {
		w.Fatal("a flush has made an erase pending")
	}
}

func runErasingWorld(t *testing.T, seed uint64, server *redis.Client, connect func() redis.UniversalClient) {
	t.Logf("seed %d", seed)
	w := &erasingWorld{random: rand.New(rand.NewPCG(seed, 1)), server: server, erasedUntil: map[int]int64{}}
	w.rig = newRigWith(t, connect(), format.Settings{Shards: 2, BucketSlots: 4, KeepAll: seed%2 == 0})
	start := func(client redis.UniversalClient) *store.Store {
		s := store.New(client, w.Layout, store.Retention{})
		w.must(s.Ledger.SaveSettings(t.Context()))
		s.Erases.Required = true
		return s
	}
	client := connect()
	w.victim = start(client)
	w.writers = []*store.Store{start(w.Client), start(w.Client), start(w.Client)}
	client.AddHook(w)
	for range 3 {
		w.round()
		w.writers[2] = start(w.Client) // each backfill is a new process
	}
	if damages, err := w.Ledger.Damages(t.Context()); len(damages) > 0 || err != nil {
		t.Errorf("an erase was taken for a loss: %v (%v)", damages, err)
	}
	w.must(server.FlushAll(t.Context()).Err())
}

func TestErasesSurviveCrashesRivalsReplaysAndRollbacks(t *testing.T) {
	t.Parallel()
	seeds := uint64(6)
	if os.Getenv("TALLYMETER_TEST_LONG") != "" {
		seeds = 150
	}
	t.Run("single", func(t *testing.T) {
		server := testenv.Redis(t)
		for seed := range seeds {
			runErasingWorld(t, seed, server.Client(), func() redis.UniversalClient { return server.Client() })
		}
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := testenv.RedisCluster(t, 1, 0)
		for seed := range seeds {
			runErasingWorld(t, seeds+seed, nodeOf(t, cluster), func() redis.UniversalClient { return cluster.Client() })
		}
	})
}
