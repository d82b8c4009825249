package backfill

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/lists"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/store"
)

// newBatch takes half of the memory, since one batch fills while the last is written.
func (a *attempt) newBatch() {
	l := a.loader.store.Layout
	a.batch = aggregator.New(l, a.loader.config.Memory/2)
	if a.cut.layout == nil {
		a.cut = cutter{layout: l, end: math.MinInt64}
	}
	a.cut.rows, a.cut.since = 0, time.Now()
}

// flush waits for the last batch, then writes this one in the background. The
// write outlives ctx, so that a run that is told to stop keeps what it has read.
func (a *attempt) flush(ctx context.Context, complete bool) error {
	ctx = context.WithoutCancel(ctx)
	if err := a.await(); err != nil {
		return err
	}
	to := joblog.Position{Cursor: rowid.Higher(a.id, a.lowest.Cursor), Complete: complete || a.inOverlap(), Definition: a.definition()}
	// A job that finds no rows still drops the cursor of its earlier settings.
	if to.Cursor == rowid.None && (!complete || slices.Max(a.start.stored) == "") {
		return nil
	}
	if a.inOverlap() && !complete {
		// The cursor stays, yet a rival that is further on must notice that lower rows were written.
		to.Detail = rand.Text()[:16]
	}
	if a.isUsage() {
		to.Detail = a.divide.String()
		if err := a.readStreamed(ctx); err != nil {
			return err
		}
	}
	shards, moves, done := a.batch.Shards(), a.start.advance(to), make(chan error, 1)
	a.flushing, a.flushed = done, to.Cursor
	a.newBatch()
	go func() {
		err := a.filter.mark(ctx, shards)
		if err == nil {
			err = a.loader.store.Flush(ctx, shards, moves)
		}
		done <- err
	}()
	return nil
}

func (a *attempt) await() error {
	if a.flushing == nil {
		return nil
	}
	err := <-a.flushing
	if a.flushing = nil; err == nil && a.reached.Less(a.flushed) {
		a.reached, a.advanced = a.flushed, true
	}
	return err
}

func (a *attempt) readStreamed(ctx context.Context) (err error) {
	if s := a.loader.store; !a.options.Force {
		a.streamed, err = s.Usage.Streamed(ctx)
	}
	return err
}

const (
	// batchAge bounds the work that a crash undoes when rows come slowly.
	batchAge = 30 * time.Second
	// worthWriting is the fewest rows for which a batch is cut early.
	worthWriting = 50_000
)

// cutter ends a batch before its memory is full.
type cutter struct {
	layout *layout.Layout
	end    int64 // of the latest bucket so far
	rows   int
	since  time.Time
}

// before reports whether to cut before a reading of the given time. When rows
// in time order move on to the next bucket, those in the batch are finished:
// holding them longer saves no write, and Redis can work while the table is read.
func (c *cutter) before(ms int64) bool {
	if c.rows++; ms < c.end {
		return false
	}
	place := c.layout.PlaceOf(c.layout.SlotOf(ms))
	c.end = c.layout.SlotStart(c.layout.SlotAt(layout.Place{Bucket: place.Bucket + 1}))
	return c.rows > worthWriting
}

func (c *cutter) stale() bool { return time.Since(c.since) > batchAge }

// bucketFilter guesses which buckets Redis does not have, so that they are sent
// whole. The flush script checks each guess, so a wrong one only costs time.
type bucketFilter struct {
	store *store.Store
	size  Bloom
	seen  *bloom.BloomFilter
	key   []byte
}

// mark sets New on the buckets that are worth sending whole. A nightly run has
// none, so the filter is not made until one turns up.
func (f *bucketFilter) mark(ctx context.Context, shards []change.Shard) error {
	for _, shard := range shards {
		for _, b := range shard.Buckets {
			worth := f.wellFilled(b)
			if worth && f.seen == nil {
				if err := f.learn(ctx); err != nil {
					return err
				}
			}
			b.New = f.seen != nil && !f.testAndAdd(b.Series, b.Number) && worth
		}
	}
	return nil
}

func (f *bucketFilter) wellFilled(b *change.Bucket) bool {
	missing := (f.store.Layout.BucketSlots*3 + 3) / 4
	for range b.All() {
		if missing--; missing == 0 {
			return true
		}
	}
	return false
}

func (f *bucketFilter) learn(ctx context.Context) error {
	f.seen = bloom.NewWithEstimates(uint(f.size.ExpectedBuckets), f.size.FalsePositiveRate)
	for shard := range f.store.Layout.Shards {
		err := f.store.Readings.EachBucket(ctx, shard, func(buckets []lists.BucketID) error {
			for _, b := range buckets {
				f.testAndAdd(b.Series, b.Number)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *bucketFilter) testAndAdd(series string, number int64) bool {
	f.key = binary.AppendVarint(append(f.key[:0], series...), number)
	return f.seen.TestAndAdd(f.key)
}
