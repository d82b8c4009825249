package verify

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// Search is a search for extra readings: those that a backfill wrote, and whose series and
// exact time no row has.
//
// It gathers readings from Redis until they fill half of the memory, and then reads every
// job's rows to cross them off. Redis comes first, so a reading that a run loads meanwhile
// is either not gathered, or has its row in the table by the time that is read.
type Search struct {
	Store  *store.Store
	Logger *slog.Logger
	Now    func() time.Time
	// From and To are the first and the last time to search, in Unix milliseconds.
	From, To int64
	Memory   int64
	// Round is called for each part of the readings. It must give every job's rows to
	// CrossOff, and then call Finish.
	Round func(context.Context, *Round) error
}

// Round is one part of the readings.
type Round struct {
	search  *Search
	buckets map[string]*gathered // by bucket key
	bytes   int64
	found   int64 // in this round and those before it
}

// gathered is a bucket's backfilled readings, in the order of their times.
type gathered struct {
	times  []int64
	states []state
}

type state byte

const (
	unaccounted state = iota
	slotHasRow        // no row has the reading's time, but one has its slot
	accounted
)

// gatheredBytes is the memory that a reading takes, in slices that may be half empty.
const gatheredBytes = 18

// Run returns the number of extra readings, and logs the first of them.
func (s *Search) Run(ctx context.Context) (int64, error) {
	r := &Round{search: s, buckets: map[string]*gathered{}}
	for shard := range s.Store.Layout.Shards {
		err := s.Store.Readings.EachBackfilled(ctx, shard, s.From, s.To, func(b readings.BucketID, times []int64) error {
			r.add(b, times)
			if r.bytes < s.Memory/2 {
				return nil
			}
			return r.run(ctx)
		})
		if err != nil {
			return r.found, err
		}
	}
	err := r.run(ctx)
	return r.found, err
}

func (r *Round) add(b readings.BucketID, times []int64) {
	key := string(appendNumber([]byte(b.Series), b.Number))
	g := r.buckets[key]
	if g == nil {
		g = &gathered{}
		r.buckets[key] = g
		r.bytes += int64(bucketBytes + len(key))
	}
	g.times, g.states = append(g.times, times...), append(g.states, make([]state, len(times))...)
	r.bytes += gatheredBytes * int64(len(times))
}

func (r *Round) run(ctx context.Context) error {
	if len(r.buckets) == 0 {
		return nil
	}
	err := r.search.Round(ctx, r)
	r.buckets, r.bytes = map[string]*gathered{}, 0
	return err
}

// CrossOff reads a job's rows, and notes the readings that they account for.
func (r *Round) CrossOff(ctx context.Context, input Input) error {
	slots := locator{layout: r.search.Store.Layout}
	return input.eachReading(ctx, r.search.Now, &slots, func(*rows.Page, int, *schema.Reading) {
		g := r.buckets[string(slots.bucketKey())]
		if g == nil {
			return
		}
		if i, found := slices.BinarySearch(g.times, slots.time); found {
			g.states[i] = accounted
		} else if !slots.layout.KeepAll {
			if i, _ = slices.BinarySearch(g.times, slots.start); i < len(g.times) && g.times[i] < slots.end {
				g.states[i] = max(g.states[i], slotHasRow)
			}
		}
	})
}

// Places is a set of slots, to which a verify can be limited.
type Places map[string]bool

// Finish returns the round's extra readings by shard. It also returns those of their slots
// for which there is a row. That row is to take the slot once the extra reading is removed.
func (r *Round) Finish() (extra [][]readings.Lookup, toFill Places) {
	l, erased := r.search.Store.Layout, r.search.Store.Erases.Known()
	extra, toFill = make([][]readings.Lookup, l.Shards), Places{}
	for _, key := range slices.Sorted(maps.Keys(r.buckets)) {
		g := r.buckets[key]
		q := readings.Lookup{BucketID: bucketOf(key), Times: g.times[:0]}
		for i, ms := range g.times {
			if g.states[i] == accounted || erased.Covers(q.Series, ms) {
				continue
			}
			if g.states[i] == slotHasRow {
				toFill[string(appendPlace([]byte(key), l, l.PlaceOf(l.SlotOf(ms)).Index, ms))] = true
			}
			q.Times = append(q.Times, ms)
			r.found++
			if r.found <= loggedDifferences {
				site, meter, address := format.SplitName(q.Series)
				r.search.Logger.Warn("a reading is extra", "site", site, "meter", meter, "address", address, "at", l.Calendar.Time(ms).Format(time.RFC3339Nano))
			}
		}
		if len(q.Times) > 0 {
			shard := l.ShardOf([]byte(q.Series))
			extra[shard] = append(extra[shard], q)
		}
	}
	return extra, toFill
}
