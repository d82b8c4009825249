package readings

import (
	"context"
	"errors"
	"math"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// maxCachedErased is how many of a shard's series with only erases a search keeps in
// memory. Beyond that, it asks about each series of that shard.
const maxCachedErased = 1000

// erasedOnly knows the series that have had erases and never a reading. Such a
// series is in the indexes, where sweeps and the first release expect it, but a
// search leaves it out.
type erasedOnly struct {
	reader *Reader
	shards map[int]*redis.StringSliceCmd
	names  map[string]bool // made from shards when first needed
}

// queue adds the question about a shard to a pipeline that is sent anyway.
func (e *erasedOnly) queue(ctx context.Context, p redis.Pipeliner, shard int) {
	if e.shards[shard] == nil {
		e.shards[shard] = p.ZRange(ctx, keysOf(e.reader.layout, shard).erasedOnly(), 0, maxCachedErased)
	}
}

// has reports whether a series of a queued shard is to be left out.
func (e *erasedOnly) has(ctx context.Context, name string) (bool, error) {
	r := e.reader
	if e.names == nil {
		e.names = map[string]bool{}
		for _, reply := range e.shards {
			for _, erased := range reply.Val() {
				e.names[erased] = true
			}
		}
	}
	if len(e.names) == 0 {
		return false, nil
	}
	if !e.names[name] {
		if len(e.shards[r.layout.ShardOf([]byte(name))].Val()) <= maxCachedErased {
			return false, nil
		}
		p := r.client.Pipeline()
		score := p.ZScore(ctx, r.keysOf(name).erasedOnly(), name)
		if err := ledger.Exec(ctx, p); err != nil || errors.Is(score.Err(), redis.Nil) {
			return false, err
		}
	}
	// The first release may have stored a reading without clearing the mark.
	empty := true
	err := r.Backward(name, math.MinInt64/4, math.MaxInt64/4).Finish(ctx, func(*Reading) bool {
		empty = false
		return false
	})
	return empty, err
}
