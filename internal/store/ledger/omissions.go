package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

// omissionsKey is a sorted set. A member is a change.Omission in JSON, and its score
// is the number of records. It is written with the position, so it rolls back with it.
func (l *Ledger) omissionsKey(shard int) string { return l.layout.Prefix(shard) + "#omissions" }

func addOmissions(c *Call, omissions map[change.Omission]int64) {
	c.Arg(change.KeptOmissions, len(omissions))
	for o, records := range omissions {
		c.Arg(records, plainJSON(o), plainJSON(o.WithoutNames()), plainJSON(o.Widest()))
	}
}

// StoredOmission is an omission with its records in all shards.
type StoredOmission struct {
	change.Omission
	Records int64

	member  string
	byShard map[int]int64
}

// omissionsVersionField is a field of the tallies that changes whenever a shard's
// omissions of one kind do. It grows by random steps, so that a value does not
// come back with other omissions after Redis has gone back in time.
func omissionsVersionField(kind change.Kind) string { return "omissions-version:" + string(kind) }

func versionStep() int64 { return 1 + rand.Int64N(1<<20) }

// OmissionsVersion returns a text that changes whenever the omissions of a kind do.
// undescribed is true if the first release, which stores no omissions, has also rejected records.
func (l *Ledger) OmissionsVersion(ctx context.Context, kind change.Kind) (version string, undescribed bool, err error) {
	fields := []string{omissionsVersionField(kind), describedField}
	for _, reason := range schema.Reasons() {
		fields = append(fields, rejectedField+":"+string(reason))
	}
	replies, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.SliceCmd {
		return p.HMGet(ctx, l.talliesKey(shard), fields...)
	})
	if err != nil {
		return "", false, err
	}
	for shard, reply := range replies {
		values := reply.Val()
		if values[0] != nil {
			version += fmt.Sprintf("%d:%s ", shard, values[0])
		}
		undescribed = undescribed || sum(values[2:]) > sum(values[1:2])
	}
	return version, undescribed, nil
}

// Omissions returns the omissions that nobody has acknowledged.
func (l *Ledger) Omissions(ctx context.Context) (omissions []*StoredOmission, err error) {
	replies, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.ZSliceCmd {
		return p.ZRangeWithScores(ctx, l.omissionsKey(shard), 0, -1)
	})
	if err != nil {
		return nil, err
	}
	byMember := map[string]*StoredOmission{}
	for shard, reply := range replies {
		for _, z := range reply.Val() {
			member, _ := z.Member.(string)
			o := byMember[member]
			if o == nil {
				o = &StoredOmission{member: member, byShard: map[int]int64{}}
				if err := json.Unmarshal([]byte(member), &o.Omission); err != nil {
					return nil, fmt.Errorf("reading %q: %w", l.omissionsKey(shard), err)
				}
				byMember[member], omissions = o, append(omissions, o)
			}
			o.byShard[shard] = int64(z.Score)
			o.Records += int64(z.Score)
		}
	}
	return omissions, nil
}

func sum(counts []any) (total int64) {
	for _, count := range counts {
		text, _ := count.(string)
		n, _ := strconv.ParseInt(text, 10, 64)
		total += n
	}
	return total
}

var removeIfUnchanged = redis.NewScript(`
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) == tonumber(ARGV[2]) then
  redis.call('HINCRBY', KEYS[2], ARGV[3], ARGV[4])
  redis.call('ZREM', KEYS[1], ARGV[1])
end
return 0`)

// RemoveOmission deletes an omission from each shard in which it has not grown since it was read.
func (l *Ledger) RemoveOmission(ctx context.Context, o *StoredOmission) error {
	for shard, records := range o.byShard {
		keys := []string{l.omissionsKey(shard), l.talliesKey(shard)}
		if err := removeIfUnchanged.Run(ctx, l.client, keys, o.member, records, omissionsVersionField(o.Kind), versionStep()).Err(); err != nil {
			return err
		}
	}
	return nil
}
