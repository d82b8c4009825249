package readings

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Quiet is how long a bucket whose time has passed goes without a write before it is sealed.
const Quiet = 3 * time.Second

// sealBytes is how much a list may take in shared slots before it is sealed, whatever its time.
// It bounds what an append has to copy, and the memory of a series that is being written.
const sealBytes = 4096

// roundBuckets is about how many buckets are sealed in one round, over all shards.
const roundBuckets = 1024

// dueAtOnce is the due time of a bucket that its writer is to seal. write.lua knows it too.
const dueAtOnce = 1

// dueAt returns when to seal a bucket that is written now and has this end.
func dueAt(end int64, now time.Time) int64 { return max(end, now.UnixMilli()) + Quiet.Milliseconds() }

// due returns, for each shard, up to count members of its index that are due at a time.
func (r *Reader) due(ctx context.Context, at time.Time, count int) ([]*redis.StringSliceCmd, error) {
	return ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.StringSliceCmd {
		return p.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: keysOf(r.layout, shard).unsealed(), ByScore: true, Start: "-inf", Stop: at.UnixMilli(), Count: int64(count),
		})
	})
}

// Sealed reports whether no bucket is waiting to be sealed. One whose time has not passed is
// not waiting, unless it has grown too large.
func (r *Reader) Sealed(ctx context.Context, now time.Time) (bool, error) {
	const clockError = time.Second // between the writer's clock and ours
	due, err := r.due(ctx, now.Add(Quiet+clockError), 1)
	return err == nil && !slices.ContainsFunc(due, func(shard *redis.StringSliceCmd) bool { return len(shard.Val()) > 0 }), err
}

// SealDue seals the buckets that are due at a time. It leaves alone those that are written
// meanwhile. A damaged bucket is put off, and gives an error once the others are sealed.
func (w Rewriter) SealDue(ctx context.Context, at time.Time) error {
	l := w.Reader.layout
	var damage error
	for progress := true; progress; {
		due, err := w.Reader.due(ctx, at, max(1, roundBuckets/l.Shards))
		if err != nil {
			return err
		}
		progress = false
		var seals []*rewrite
		for shard, members := range due {
			for _, member := range members.Val() {
				if b, ok := parseMember(member); ok {
					seals = append(seals, w.seal(b))
					continue
				}
				if err := w.adopt(ctx, shard, member); err != nil {
					return err
				}
				progress = true
			}
		}
		if err := w.run(ctx, seals, nil); err != nil {
			return err
		}
		p := w.Reader.client.Pipeline()
		for _, s := range seals {
			if s.err != nil {
				damage = cmp.Or(damage, s.err)
				p.ZAddXX(ctx, s.keys.unsealed(), redis.Z{Score: float64(at.Add(Quiet).UnixMilli()), Member: s.member()})
			}
			progress = progress || s.stored || s.err != nil
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
	}
	return damage
}

// Seal seals buckets at once. Any that it cannot seal stay due, and SealDue reports why.
func (w Rewriter) Seal(ctx context.Context, buckets []BucketID) error {
	seals := make([]*rewrite, len(buckets))
	for i, b := range buckets {
		seals[i] = w.seal(b)
	}
	return w.run(ctx, seals, nil)
}

// seal moves the entries of a bucket's list into its blocks, one block at a time. It begins
// with the last block, where new readings belong.
func (w Rewriter) seal(b BucketID) *rewrite {
	r := w.newRewrite(b, noLimit, func(c *contents) (store bool, next int64) {
		c.asList = false
		if len(c.rest) == 0 {
			return true, done // with no list at all, this takes the bucket out of the index
		}
		return c.fromList > 0, c.rest[0].Time
	})
	r.yields = true
	return r
}

// Unseal turns sealed buckets into lists again. An app that keeps one reading for each slot
// does so before it writes to one, so that the flush script can see what a write replaces.
func (w Rewriter) Unseal(ctx context.Context, buckets []BucketID) error {
	rewrites := make([]*rewrite, len(buckets))
	for i, b := range buckets {
		// Each block that is taken out lets the next cover the earliest time.
		rewrites[i] = w.newRewrite(b, -noLimit, func(c *contents) (store bool, next int64) {
			store, c.asList = !c.asList && len(c.entries) > 0, true
			if c.high < noLimit && store {
				return true, -noLimit
			}
			return store, done
		})
	}
	return cmp.Or(w.run(ctx, rewrites, nil), firstError(rewrites))
}
