package erases

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// page is how many erases one command reads or writes.
const page = 1000

// Registry is an app's erases, in Redis and in this program's memory. The program never forgets
// one, whatever Redis loses. It is safe for concurrent use.
type Registry struct {
	// Required says that the app has an erase topic. No readings are then written to a shard
	// until a consumer has copied that topic to Redis. Set it before the first use.
	Required bool

	client redis.UniversalClient
	layout *format.Layout
	known  atomic.Pointer[Set]
	saved  atomic.Bool // Save has compared the erases in Redis with the known ones
}

// NewRegistry does no I/O.
func NewRegistry(client redis.UniversalClient, l *format.Layout) *Registry {
	r := &Registry{client: client, layout: l}
	r.known.Store(&Set{})
	return r
}

// erasesKey is a sorted set of all erases, with all scores 0.
func (r *Registry) erasesKey() string { return r.layout.App + ":#erases" }

// Known returns the erases that this program knows. It does no I/O.
func (r *Registry) Known() *Set { return r.known.Load() }

// Learn adds to the known erases. It does no I/O.
func (r *Registry) Learn(more ...Erase) {
	for {
		if known := r.Known(); r.known.CompareAndSwap(known, known.With(more...)) {
			return
		}
	}
}

// Load learns the erases that Redis has, and returns them.
func (r *Registry) Load(ctx context.Context) (*Set, error) {
	var stored []Erase
	for start := "-"; ; {
		members, err := r.client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: r.erasesKey(), ByLex: true, Start: start, Stop: "+", Count: page}).Result()
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			e, err := Parse(member)
			if err != nil {
				return nil, fmt.Errorf("reading %q: %w", r.erasesKey(), err)
			}
			stored = append(stored, e)
		}
		if len(members) < page {
			r.Learn(stored...)
			return new(Set).With(stored...), nil
		}
		start = "(" + members[page-1]
	}
}

// Refresh returns the erases that this program knows, after it has learned any more that Redis has.
func (r *Registry) Refresh(ctx context.Context) (*Set, error) {
	count, err := r.client.ZCard(ctx, r.erasesKey()).Result()
	if err == nil && int(count) > r.Known().Len() {
		_, err = r.Load(ctx)
	}
	return r.Known(), err
}

// Save makes Redis and this program know the same erases, and makes every shard require them of
// its writers. Call it only once the whole erase topic has been learned. It writes nothing if
// nothing has changed.
func (r *Registry) Save(ctx context.Context) error {
	// These are read first. A rival that stores more erases meanwhile then makes our swap fail,
	// and a shard's number is lowered only if the erases that it counted are lost for good.
	erasures, err := r.Erasures(ctx)
	if err != nil {
		return err
	}
	known, err := r.saveErases(ctx)
	if err != nil {
		return err
	}
	for _, e := range erasures {
		if e.stage != "" && e.Count == known.Len() {
			continue
		}
		next := Erasure{Shard: e.Shard, Count: known.Len(), stage: removing}
		if next.Count == 0 {
			next.stage = done
		}
		if _, err := r.swap(ctx, e, next); err != nil {
			return err
		}
	}
	return nil
}

// saveErases returns the erases that both Redis and this program now have.
func (r *Registry) saveErases(ctx context.Context) (*Set, error) {
	count, err := r.client.ZCard(ctx, r.erasesKey()).Result()
	if known := r.Known(); err != nil || r.saved.Load() && int(count) == known.Len() {
		return known, err
	}
	stored, err := r.Load(ctx)
	if err != nil {
		return nil, err
	}
	known, p := r.Known(), r.client.Pipeline()
	for some := range slices.Chunk(known.Without(stored), page) {
		members := make([]redis.Z, len(some))
		for i, e := range some {
			members[i].Member = e.String()
		}
		p.ZAdd(ctx, r.erasesKey(), members...)
	}
	err = ledger.Exec(ctx, p)
	r.saved.Store(err == nil)
	return known, err
}
