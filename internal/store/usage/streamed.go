package usage

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Streamed returns, by category, the time in Unix milliseconds of the earliest
// use that the stream has counted. A backfill from then on could count it again.
func (r *Reader) Streamed(ctx context.Context) (map[string]int64, error) {
	replies, err := ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.ZSliceCmd {
		return p.ZRangeWithScores(ctx, keysOf(r.layout, shard).streamed(), 0, -1)
	})
	if err != nil {
		return nil, err
	}
	first := map[string]int64{}
	for _, reply := range replies {
		for _, z := range reply.Val() {
			category, _ := z.Member.(string)
			if at, seen := first[category]; !seen || int64(z.Score) < at {
				first[category] = int64(z.Score)
			}
		}
	}
	return first, nil
}
