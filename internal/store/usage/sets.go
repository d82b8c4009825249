package usage

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// pipelineSets is how many keys of unknown size share a pipeline. Redis may
// run a whole pipeline before it turns to another client.
const pipelineSets = 4

func nameOf(z redis.Z) string {
	name, _ := z.Member.(string)
	return name
}

// queueSet asks for a sorted set, or for enough of it to show that it is large.
func (r *Reader) queueSet(ctx context.Context, p redis.Pipeliner, key string) *redis.ZSliceCmd {
	return p.ZRangeWithScores(ctx, key, 0, int64(r.rangeMembers))
}

func (r *Reader) isWhole(reply *redis.ZSliceCmd) bool { return len(reply.Val()) <= r.rangeMembers }

// scanSet reads a large sorted set with ZSCAN, which may repeat a member but never misses one.
// Reading pages by rank would miss members when scores change.
func (r *Reader) scanSet(ctx context.Context, key string) ([]redis.Z, error) {
	size, err := r.client.ZCard(ctx, key).Result()
	if err != nil {
		return nil, err
	}
	members, seen := make([]redis.Z, 0, size), make(map[string]struct{}, size)
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		var pairs []string
		if pairs, cursor, err = r.client.ZScan(ctx, key, cursor, "", int64(r.rangeMembers/4+1)).Result(); err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(pairs, 2) {
			score, err := strconv.ParseFloat(pair[len(pair)-1], 64)
			if err != nil {
				return nil, fmt.Errorf("reading %q: %w", key, err)
			}
			seen[pair[0]] = struct{}{}
			if len(seen) > len(members) {
				members = append(members, redis.Z{Member: pair[0], Score: score})
			}
		}
	}
	// Only a purge removes members. Otherwise a short result means that the scan went on at
	// another server, where its cursor was not valid.
	if int64(len(members)) < size {
		return nil, fmt.Errorf("%q moved or shrank while it was read: try again", key)
	}
	return members, nil
}

// eachSet reads one sorted set of each shard.
func (r *Reader) eachSet(ctx context.Context, shards []int, name func(keys) string, visit func(shard int, members []redis.Z) error) error {
	p := r.client.Pipeline()
	sizes := make([]*redis.IntCmd, len(shards))
	for i, shard := range shards {
		sizes[i] = p.ZCard(ctx, name(keysOf(r.layout, shard)))
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for len(shards) > 0 {
		// Small sets share a pipeline.
		count, members := 1, sizes[0].Val()
		for ; count < len(shards) && members+sizes[count].Val() <= int64(r.rangeMembers); count++ {
			members += sizes[count].Val()
		}
		some := shards[:count]
		shards, sizes = shards[count:], sizes[count:]
		replies := make([]*redis.ZSliceCmd, len(some))
		for i, shard := range some {
			replies[i] = r.queueSet(ctx, p, name(keysOf(r.layout, shard)))
		}
		err := ledger.Exec(ctx, p)
		for i := 0; i < len(some) && err == nil; i++ {
			members := replies[i].Val()
			if !r.isWhole(replies[i]) {
				members, err = r.scanSet(ctx, name(keysOf(r.layout, some[i])))
			}
			if err == nil {
				err = visit(some[i], members)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
