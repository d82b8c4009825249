package readings

// A large fleet's history comes in several batches for each bucket. Passing those readings through
// a list costs Redis about ten times as much as replacing the bucket's block. So in an app that
// keeps all readings, the writer reads that block, which is called the base, and sends it back
// together with the merged one. The flush script refuses the call if the bucket has changed.

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

const (
	// fewestMerged is how many readings a write needs to be worth a new block.
	fewestMerged = 16
	// Bases are read for between so many of a shard's next buckets, depending on their size.
	fewestAhead, mostAhead = callBytes / maxBlockBytes, 128
)

// Bases are the bases of a shard's next buckets. The zero value has none.
type Bases struct {
	blocks  map[BucketID]string // "" for a bucket that has no base
	largest int                 // the bytes of the largest so far
}

// ahead returns the number of buckets whose bases should take about as many bytes as one call.
func (b *Bases) ahead() int {
	if b.blocks == nil {
		return fewestAhead
	}
	return min(max(callBytes/(b.largest+1), fewestAhead), mostAhead)
}

// lacksBase reports whether a bucket's base is worth reading, and has not been read. It is worth it
// for a bucket of the past that may exist, if the write is either large or the bucket's last.
func (w Writer) lacksBase(b *change.Bucket, bases *Bases) bool {
	if b.New || !w.WritesBlocks || !w.Layout.KeepAll || !b.Finished && !b.HasAtLeast(fewestMerged) {
		return false
	}
	_, isRead := bases.blocks[BucketID{b.Series, b.Number}]
	return !isRead && b.Number < w.Layout.BucketOf(w.Now.UnixMilli())
}

// QueueBases asks for the bases that a shard's next buckets lack. Call take once the pipeline has
// run. It marks the buckets that Redis does not have as New. A failed command only costs time.
func (w Writer) QueueBases(ctx context.Context, p redis.Pipeliner, shard int, buckets []*change.Bucket, bases *Bases) (take func()) {
	type replies struct {
		bucket *change.Bucket
		block  *redis.StringCmd
		listed *redis.IntCmd
	}
	var asked []replies
	k := keysOf(w.Layout, shard)
	for _, b := range buckets[:min(len(buckets), bases.ahead())] {
		if id := (BucketID{b.Series, b.Number}); w.lacksBase(b, bases) {
			asked = append(asked, replies{b, p.Get(ctx, k.bucket(id)), p.LLen(ctx, k.secondList(id))})
		}
	}
	return func() {
		if bases.blocks == nil && len(asked) > 0 {
			bases.blocks = map[BucketID]string{}
		}
		for _, got := range asked {
			base := ""
			if got.listed.Err() == nil && got.listed.Val() == 0 {
				base, got.bucket.New = got.block.Val(), errors.Is(got.block.Err(), redis.Nil)
			}
			bases.blocks[BucketID{got.bucket.Series, got.bucket.Number}], bases.largest = base, max(bases.largest, len(base))
		}
	}
}

// mergeWithBase returns the blocks of a bucket's base and its new entries together. It returns nil
// if the base is damaged. The entries then go into a list, and readers report the damage.
func (w Writer) mergeWithBase(b *partBucket, entries []format.Entry) []block {
	v := view{BucketID: b.id(), kind: kindBlock, block: b.base, low: -noLimit, high: noLimit}
	if _, err := v.open(w.Layout); err != nil {
		return nil
	}
	buffer := entryBuffers.Get().(*[]format.Entry)
	defer entryBuffers.Put(buffer)
	merged, err := v.merged(buffer, entries, v.low, v.high)
	if err != nil {
		return nil
	}
	return appendBlocks(nil, merged, noLimit)
}
