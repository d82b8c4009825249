package backfill

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// bucketFilter guesses which buckets Redis does not have, so that they are sent
// whole, and in format 2 as finished blocks. The flush script checks each guess, so a wrong
// one only costs time.
type bucketFilter struct {
	store *store.Store
	size  Bloom
	seen  *bloom.BloomFilter
	key   []byte
}

// markNew sets New on the buckets that are worth sending whole. A nightly run has
// none, so the filter is not made until the first one is seen.
func (f *bucketFilter) markNew(ctx context.Context, shards []change.Shard) error {
	l := f.store.Layout
	present := l.BucketOf(time.Now().UnixMilli())
	for _, shard := range shards {
		for _, b := range shard.Buckets {
			// Where all readings are kept, a later write to a block costs no more than one to a list.
			worth := l.KeepAll && b.Number < present || f.isWellFilled(b)
			if worth && f.seen == nil {
				if err := f.addStoredBuckets(ctx); err != nil {
					return err
				}
			}
			b.New = f.seen != nil && !f.testAndAdd(b.Series, b.Number) && worth
		}
	}
	return nil
}

// isWellFilled reports whether a batch fills three quarters of a bucket's slots.
func (f *bucketFilter) isWellFilled(b *change.Bucket) bool {
	missing := (f.store.Layout.BucketSlots*3 + 3) / 4
	for range b.All() {
		missing--
		if missing == 0 {
			return true
		}
	}
	return false
}

func (f *bucketFilter) addStoredBuckets(ctx context.Context) error {
	f.seen = bloom.NewWithEstimates(uint(f.size.ExpectedBuckets), f.size.FalsePositiveRate)
	for shard := range f.store.Layout.Shards {
		err := f.store.Readings.EachBucket(ctx, shard, func(buckets []readings.BucketID) error {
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
