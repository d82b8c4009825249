package usage

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed purge.lua
var purgeSteps string

var purgeScript = redis.NewScript(ledger.Script + ledger.ManifestScript + Script + purgeSteps)

// namesPerStep bounds the work of one step of a purge.
const namesPerStep = 400

// Purger removes stored usage in small steps. Each step leaves the data consistent, so a purge
// can run beside consumers, and can be interrupted and repeated.
type Purger struct {
	Reader *Reader
	Ledger *ledger.Ledger
}

// step runs a step of purge.lua. Its arguments are args and then names.
func (p Purger) step(ctx context.Context, shard int, keys []string, names []string, args ...any) (int, error) {
	for _, name := range names {
		args = append(args, name)
	}
	return purgeScript.Run(ctx, p.Reader.client, slices.Insert(keys, 0, p.Ledger.ManifestKey(shard)), args...).Int()
}

// matching returns the members of one of a shard's sorted sets that match.
func (p Purger) matching(ctx context.Context, shard int, set string, match func(string) bool) (names []string, err error) {
	err = p.Reader.eachSet(ctx, []int{shard}, func(keys) string { return set }, func(_ int, members []redis.Z) error {
		for _, z := range members {
			if match(nameOf(z)) {
				names = append(names, nameOf(z))
			}
		}
		return nil
	})
	return names, err
}

// Keys removes the counts, last uses, readers and gauges of a category's keys that match, and
// takes the counts out of the days' totals. It returns the number of those keys.
func (p Purger) Keys(ctx context.Context, category string, match func(key string) bool) (int, error) {
	removed := 0
	for shard := range p.Reader.layout.Shards {
		k, found := keysOf(p.Reader.layout, shard), map[string]bool{}
		if err := p.counts(ctx, shard, category, match); err != nil {
			return removed, err
		}
		for _, pair := range [][]string{{k.lastUse(category), k.readers(category)}, {k.gauges(category), k.gaugeTimes(category)}} {
			names, err := p.matching(ctx, shard, pair[0], match)
			if err != nil {
				return removed, err
			}
			for some := range slices.Chunk(names, namesPerStep) {
				if _, err := p.step(ctx, shard, pair, some, "members"); err != nil {
					return removed, err
				}
			}
			for _, name := range names {
				found[name] = true
			}
		}
		removed += len(found)
	}
	return removed, nil
}

func (p Purger) counts(ctx context.Context, shard int, category string, match func(key string) bool) error {
	k := keysOf(p.Reader.layout, shard)
	// The whole counts go before those of the envs, which would otherwise pass for uses with no env.
	parts, err := withEnvs(ctx, p.Reader.client, k, category)
	if err != nil {
		return err
	}
	for _, part := range parts {
		days, err := storedDays(ctx, p.Reader.client, k, part)
		if err != nil {
			return err
		}
		for _, day := range days {
			names, err := p.matching(ctx, shard, k.counts(part, day), match)
			if err != nil {
				return err
			}
			low, high, token := dayFields(day)
			for some := range slices.Chunk(names, namesPerStep) {
				if _, err := p.step(ctx, shard, []string{k.counts(part, day), k.days(part)}, some, "counts", low, high, token, rand.Text()[:16]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Origins frees the places of a category's origins that match, and returns their number. Their
// reads become the unknown reader's. An env goes with its last origin, and its uses then count
// in every env. In each shard that now has room, it also ends the Overflow, and gives the
// unrecorded reads to the unknown reader.
func (p Purger) Origins(ctx context.Context, category string, match func(Origin) bool) (int, error) {
	all := map[string]bool{}
	for shard := range p.Reader.layout.Shards {
		admitted, err := p.Reader.client.HGetAll(ctx, keysOf(p.Reader.layout, shard).origins(category)).Result()
		if err != nil {
			return len(all), err
		}
		delete(admitted, "size")
		removed := maps.Clone(admitted)
		maps.DeleteFunc(removed, func(_, encoded string) bool { return !match(change.ParseOrigin(encoded)) })
		// The origins go after their reads, so that a purge which is repeated finds them.
		if len(removed) > 0 {
			err = p.renameReads(ctx, shard, category, slices.Collect(maps.Keys(removed))...)
		}
		if err == nil {
			err = p.freeOrigins(ctx, shard, category, admitted, removed)
		}
		if err == nil && len(admitted)-len(removed) < MaxServices {
			err = p.endOverflow(ctx, shard, category)
		}
		if err != nil {
			return len(all), err
		}
		for id := range removed {
			all[id] = true
		}
	}
	return len(all), nil
}

// renameReads gives the reads with some IDs to the unknown reader.
func (p Purger) renameReads(ctx context.Context, shard int, category string, ids ...string) error {
	k := keysOf(p.Reader.layout, shard)
	names, err := p.matching(ctx, shard, k.lastUse(category), func(string) bool { return true })
	for done := 0; err == nil && len(names) > 0; names = names[done:] {
		done, err = p.step(ctx, shard, []string{k.readers(category)}, names[:min(len(names), namesPerStep)], "reads", strings.Join(ids, ""))
	}
	return err
}

// endOverflow does nothing while the shard still has no room for the env that it last refused.
func (p Purger) endOverflow(ctx context.Context, shard int, category string) error {
	key := keysOf(p.Reader.layout, shard).services(category)
	fields, err := p.Reader.client.HGetAll(ctx, key).Result()
	if err != nil || fields[overflowField] == "" {
		return err
	}
	envs, refused := envsIn(fields), change.ParseOrigin(fields[overflowField]).Env
	if len(envs) >= MaxEnvs && refused != "" && !slices.Contains(envs, refused) {
		return nil
	}
	if err = p.renameReads(ctx, shard, category, unrecordedID); err == nil {
		_, err = p.step(ctx, shard, []string{key}, nil, "overflow")
	}
	return err
}

func (p Purger) freeOrigins(ctx context.Context, shard int, category string, admitted, removed map[string]string) error {
	k := keysOf(p.Reader.layout, shard)
	var pairs []string
	envStays := map[string]bool{}
	for id, encoded := range admitted {
		if removed[id] != "" {
			pairs = append(pairs, id, encoded)
		}
		if env := change.ParseOrigin(encoded).Env; env != "" {
			envStays[env] = envStays[env] || removed[id] == ""
		}
	}
	for env, stays := range envStays {
		if !stays {
			if err := p.freeEnv(ctx, shard, category, env); err != nil {
				return err
			}
		}
	}
	for some := range slices.Chunk(pairs, 2*namesPerStep) {
		if _, err := p.step(ctx, shard, []string{k.origins(category), k.services(category)}, some, "origins"); err != nil {
			return err
		}
	}
	return nil
}

func (p Purger) freeEnv(ctx context.Context, shard int, category, env string) error {
	k, part := keysOf(p.Reader.layout, shard), inEnv(category, env)
	days, err := storedDays(ctx, p.Reader.client, k, part)
	for i := 0; i < len(days) && err == nil; i++ {
		err = p.Reader.client.Del(ctx, k.counts(part, days[i])).Err()
	}
	if err == nil {
		_, err = p.step(ctx, shard, []string{k.services(category), k.days(part)}, nil, "env", envField+env)
	}
	return err
}

// IDs forgets all the IDs of each shard in which no consumer has used them since a time.
func (p Purger) IDs(ctx context.Context, since time.Time) error {
	r := p.Reader
	queues, err := ledger.EachShard(ctx, r.client, r.layout, func(pipe redis.Pipeliner, shard int) *redis.IntCmd {
		return pipe.ZCard(ctx, keysOf(r.layout, shard).idQueue())
	})
	for shard, queue := range queues {
		k := keysOf(r.layout, shard)
		for more := int(queue.Val()); more > 0 && err == nil; {
			more, err = p.step(ctx, shard, []string{k.ids(), k.idQueue()}, nil, "ids", since.UnixMilli())
		}
	}
	return err
}
