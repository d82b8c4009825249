package erases

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// The stages of an erasure. A pass over the shard follows each of the first two. If Redis goes
// back in time during the first pass, the second removes what came back. If it goes back during
// the second, it either loses no removal, or loses the stage too.
const (
	removing = "removing"
	checking = "checking"
	done     = "done"
)

// Erasure is how far one shard has applied the erases.
type Erasure struct {
	Shard int
	// Count is how many erases the shard's writers must know.
	Count int
	stage string // "" if the shard has never been told of the erases
}

// Unfinished reports whether the shard needs a pass that removes what is erased.
func (e Erasure) Unfinished() bool { return e.stage == removing || e.stage == checking }

// text is the stored form. guard.lua reads it too.
func (e Erasure) text() string {
	if e.stage == "" {
		return ""
	}
	return strconv.Itoa(e.Count) + " " + e.stage
}

// erasureKey is a string that holds a shard's Erasure.
func (r *Registry) erasureKey(shard int) string { return r.layout.Prefix(shard) + "#erasure" }

// Erasures returns the erasure of each shard.
func (r *Registry) Erasures(ctx context.Context) ([]Erasure, error) {
	replies, err := ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.StringCmd {
		return p.Get(ctx, r.erasureKey(shard))
	})
	if err != nil {
		return nil, err
	}
	erasures := make([]Erasure, len(replies))
	for shard, reply := range replies {
		e := &erasures[shard]
		if e.Shard = shard; reply.Val() == "" {
			continue
		}
		if _, err := fmt.Sscanf(reply.Val(), "%d %s", &e.Count, &e.stage); err != nil {
			return nil, fmt.Errorf("the Redis key %q holds something that Tallymeter did not write: %w", r.erasureKey(shard), err)
		}
	}
	return erasures, nil
}

var swapScript = redis.NewScript(`
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1`)

// swap replaces a shard's erasure, unless it has changed since it was read.
func (r *Registry) swap(ctx context.Context, old, next Erasure) (swapped bool, err error) {
	return swapScript.Run(ctx, r.client, []string{r.erasureKey(old.Shard)}, old.text(), next.text()).Bool()
}

// Finish takes a shard through its remaining stages. It calls remove for each pass, with the
// erases to apply. It stops early, with no error, if another program has changed the erasure.
func (r *Registry) Finish(ctx context.Context, e Erasure, remove func(*Set) error) error {
	for e.Unfinished() && r.Known().Len() >= e.Count {
		if err := remove(r.Known()); err != nil {
			return err
		}
		next := Erasure{Shard: e.Shard, Count: e.Count, stage: done}
		if e.stage == removing {
			next.stage = checking
		}
		if swapped, err := r.swap(ctx, e, next); !swapped || err != nil {
			return err
		}
		e = next
	}
	return nil
}

// Pending reports whether Redis may still hold something that is erased. It sends one command
// for an app that has no erases.
func (r *Registry) Pending(ctx context.Context) (bool, error) {
	stored, err := r.client.ZCard(ctx, r.erasesKey()).Result()
	count := max(int(stored), r.Known().Len())
	if err != nil || count == 0 {
		return false, err
	}
	erasures, err := r.Erasures(ctx)
	return slices.ContainsFunc(erasures, func(e Erasure) bool { return e.stage != done || e.Count < count }), err
}
