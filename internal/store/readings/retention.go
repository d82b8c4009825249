package readings

import (
	"context"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// oldestMember is the only member of a shard's oldest key. write.lua knows it too.
const oldestMember = "bucket"

// UnknownOldest stands for the oldest bucket of a shard whose first buckets
// expired under the first release, which kept no note of them.
const UnknownOldest = -1 << 52

// expiry returns when a bucket expires, which is one day after its last slot has passed the
// retention. The extra day lets a reading that is accepted at the edge of the retention be
// read back.
func expiry(l *format.Layout, number int64, days int) time.Time {
	end := l.SlotStart(l.SlotAt(format.Place{Bucket: number + 1}))
	return time.UnixMilli(end).UTC().AddDate(0, 0, days+1)
}

// expiryArgument is a bucket's expiry as the scripts take it, or 0 if it is kept for ever.
func expiryArgument(l *format.Layout, number int64, days int) int64 {
	if days == 0 {
		return 0
	}
	return max(1, expiry(l, number, days).Unix())
}

// FirstKept returns the first bucket whose expiry is still to come, or
// ledger.NoBucket if none expires.
func FirstKept(l *format.Layout, days int, now time.Time) int64 {
	if days == 0 {
		return ledger.NoBucket
	}
	return l.BucketOf(now.UTC().AddDate(0, 0, -days-1).UnixMilli())
}

// KeptFrom returns the first bucket that cannot have expired, under the present
// retention or an earlier one.
func KeptFrom(l *format.Layout, r ledger.Retention, now time.Time) int64 {
	const clockError = time.Hour // Redis expires keys by its own clock
	return max(r.EarlierEdge, FirstKept(l, r.ReadingDays, now.Add(clockError)))
}

// OldestBucket returns the lowest number of a bucket that is known to have been
// stored, even if it has expired since, or math.MaxInt64.
func (r *Reader) OldestBucket(ctx context.Context) (int64, error) {
	scores, err := ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.FloatCmd {
		return p.ZScore(ctx, keysOf(r.layout, shard).oldest(), oldestMember)
	})
	oldest := int64(math.MaxInt64)
	for _, score := range scores {
		if score.Err() == nil {
			oldest = min(oldest, int64(score.Val()))
		}
	}
	return oldest, err
}
