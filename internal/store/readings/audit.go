package readings

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	// pinSource gives each index that exists the member Beyond, as write.lua does
	// in a cluster. No search reaches it, and it keeps an emptied index from
	// looking like a lost one.
	pinSource = `
for _, index in ipairs(KEYS) do
  if redis.call('EXISTS', index) == 1 then redis.call('ZADD', index, 0, ARGV[1]) end
end
return 0`
	// lostSource reports whether a sorted set lists a key that does not exist. It
	// looks at both in one step, since a sweep or a clear may be removing them.
	lostSource = `return redis.call('ZSCORE', KEYS[1], ARGV[1]) and 1 - redis.call('EXISTS', KEYS[2]) or 0`
	// lostListSource reports whether an unsealed bucket has neither of its lists. If ARGV[2]
	// is 1, it then takes the bucket out of the index.
	lostListSource = `
if not redis.call('ZSCORE', KEYS[1], ARGV[1]) or redis.call('TYPE', KEYS[2]).ok == 'list' or redis.call('EXISTS', KEYS[3]) == 1 then
  return 0
end
if ARGV[2] == '1' then redis.call('ZREM', KEYS[1], ARGV[1]) end
return 1`
)

// PinPermanentKeys returns the keys that never disappear once a shard of a cluster has them.
// It first adds a lasting member to each index, since Redis deletes a sorted set that becomes
// empty.
func PinPermanentKeys(ctx context.Context, client redis.UniversalClient, l *format.Layout, shard int) ([]string, error) {
	k := keysOf(l, shard)
	indexes := []string{k.bySite(), k.byMeter(), k.byAddress()}
	return append(indexes, k.shapes()), client.Eval(ctx, pinSource, indexes, Beyond).Err()
}

// Audit returns a key that a shard lists but does not have, or "". Buckets before
// keptFrom may have expired. With forget, it unlists every such key.
func Audit(ctx context.Context, client redis.UniversalClient, l *format.Layout, shard int, keptFrom int64, forget bool) (lost string, err error) {
	k := keysOf(l, shard)
	check := func(listings []listing) error {
		for some := range slices.Chunk(listings, pipelineCommands) {
			missing, err := findLost(ctx, client, some)
			if err != nil {
				return err
			}
			p := client.Pipeline()
			for _, entry := range missing {
				lost = entry.key
				if forget {
					k.unlist(ctx, p, entry.series, entry.numbers)
				}
			}
			if err := ledger.Exec(ctx, p); err != nil {
				return err
			}
		}
		return nil
	}
	err = k.eachSeries(ctx, client, func(series []string) error {
		sets := make([]listing, len(series))
		for i, name := range series {
			sets[i] = listing{set: k.bySite(), member: name, key: k.buckets(name), series: name}
		}
		if err := check(sets); err != nil {
			return err
		}
		return k.eachBucketOf(ctx, client, series, func(buckets []BucketID) error {
			var kept []listing
			for _, b := range buckets {
				if b.Number >= keptFrom {
					kept = append(kept, listing{k.buckets(b.Series), b.Number, k.bucket(b), b.Series, []int64{b.Number}})
				}
			}
			return check(kept)
		})
	})
	if err != nil || lost != "" && !forget {
		return lost, err
	}
	lostList, err := k.auditSecondLists(ctx, client, keptFrom, forget)
	return cmp.Or(lost, lostList), err
}

// auditSecondLists returns a list that the index of unsealed buckets has but Redis does not, or "".
func (k keys) auditSecondLists(ctx context.Context, client redis.UniversalClient, keptFrom int64, forget bool) (lost string, err error) {
	for cursor := uint64(0); ; {
		var membersAndScores []string
		if membersAndScores, cursor, err = client.ZScan(ctx, k.unsealed(), cursor, "", sweepPage).Result(); err != nil {
			return "", err
		}
		p, replies := client.Pipeline(), map[BucketID]*redis.Cmd{}
		for i := 0; i < len(membersAndScores); i += 2 {
			if b, ok := parseMember(membersAndScores[i]); ok && b.Number >= keptFrom {
				replies[b] = p.Eval(ctx, lostListSource, []string{k.unsealed(), k.bucket(b), k.secondList(b)}, b.member(), forget)
			}
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return "", err
		}
		for b, reply := range replies {
			if reply.Val() == int64(1) {
				lost = k.secondList(b)
			}
		}
		if cursor == 0 {
			return lost, nil
		}
	}
}

// listing is a member of a sorted set, and the key that it stands for.
type listing struct {
	set    string
	member any
	key    string
	// series and numbers are what unlist takes to remove the member.
	series  string
	numbers []int64
}

// findLost returns the listings whose key does not exist.
func findLost(ctx context.Context, client redis.UniversalClient, listings []listing) (lost []listing, err error) {
	p, exists := client.Pipeline(), make([]*redis.IntCmd, len(listings))
	for i, entry := range listings {
		exists[i] = p.Exists(ctx, entry.key)
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	suspects := map[int]*redis.Cmd{}
	for i, entry := range listings {
		if exists[i].Val() == 0 {
			suspects[i] = p.Eval(ctx, lostSource, []string{entry.set, entry.key}, entry.member)
		}
	}
	err = ledger.Exec(ctx, p)
	for i, reply := range suspects {
		if reply.Val() == int64(1) {
			lost = append(lost, listings[i])
		}
	}
	return lost, err
}
