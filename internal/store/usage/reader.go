package usage

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Reader answers questions about usage. It is safe for concurrent use, and
// worth keeping, since it caches the days it has read. A category given to it
// must have passed schema.CheckCategory.
type Reader struct {
	client        redis.UniversalClient
	layout        *format.Layout
	retentionDays int
	cache         cache
	// rangeMembers is the most members that one command or pipeline reads, in about 10 ms.
	rangeMembers int
}

// NewReader does no I/O. retentionDays is how many days have counts, today included, or 0 for
// all. It is used only until a consumer has stored the retention in Redis.
func NewReader(client redis.UniversalClient, l *format.Layout, retentionDays int) *Reader {
	return &Reader{
		client: client, layout: l, retentionDays: retentionDays,
		cache: cache{tables: map[tableID]*table{}, budget: cacheBytes}, rangeMembers: 20_000,
	}
}

// Filter selects keys. The zero value selects all.
type Filter struct {
	Keys   []string // any of these, unless empty
	Prefix string
}

// All reports whether every key is selected.
func (f Filter) All() bool { return len(f.Keys) == 0 && f.Prefix == "" }

func (f Filter) matcher() func(key string) bool {
	named := slices.Sorted(slices.Values(f.Keys))
	return func(key string) bool {
		if len(named) > 0 {
			if _, found := slices.BinarySearch(named, key); !found {
				return false
			}
		}
		return strings.HasPrefix(key, f.Prefix)
	}
}

// shardsOf returns the shards that can hold the selected keys.
func (r *Reader) shardsOf(f Filter) []int {
	var shards []int
	for _, key := range f.Keys {
		shards = append(shards, r.layout.ShardOf([]byte(key)))
	}
	if len(f.Keys) == 0 {
		for shard := range r.layout.Shards {
			shards = append(shards, shard)
		}
	}
	slices.Sort(shards)
	return slices.Compact(shards)
}

// Categories returns those with any use or gauge, in order.
func (r *Reader) Categories(ctx context.Context) ([]string, error) {
	replies, err := ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.StringSliceCmd {
		return p.SMembers(ctx, keysOf(r.layout, shard).categories())
	})
	if err != nil {
		return nil, err
	}
	categories := []string{}
	for _, reply := range replies {
		categories = append(categories, reply.Val()...)
	}
	slices.Sort(categories)
	return slices.Compact(categories), nil
}

// LastUses returns the last day on which each key ever seen was used or held.
func (r *Reader) LastUses(ctx context.Context, category string) (ByKey[calendar.Day], error) {
	last := newByKey[calendar.Day](r.layout)
	err := r.eachSet(ctx, r.shardsOf(Filter{}), func(k keys) string { return k.lastUse(category) }, func(shard int, members []redis.Z) error {
		if len(members) == 0 {
			return nil
		}
		t := r.cache.acquire(tableID{category, shard})
		defer r.cache.release(t)
		length := max(t.names.len(), len(members))
		part := keyedPart[calendar.Day]{values: make([]calendar.Day, length), present: make([]bool, length)}
		for _, z := range members {
			part.set(t.names.add(nameOf(z)), calendar.Day(z.Score))
		}
		part.names = t.names.snapshot()
		last.parts[shard] = part
		return nil
	})
	return last, err
}
