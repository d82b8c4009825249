package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/change"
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

// Omissions returns the omissions that nobody has acknowledged. undescribed is true
// if records were also rejected by the first release, which stores no omissions.
func (l *Ledger) Omissions(ctx context.Context) (omissions []*StoredOmission, undescribed bool, err error) {
	fields := []string{describedField}
	for _, reason := range schema.Reasons() {
		fields = append(fields, rejectedField+":"+string(reason))
	}
	var tallies []*redis.SliceCmd
	replies, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.ZSliceCmd {
		tallies = append(tallies, p.HMGet(ctx, l.talliesKey(shard), fields...))
		return p.ZRangeWithScores(ctx, l.omissionsKey(shard), 0, -1)
	})
	if err != nil {
		return nil, false, err
	}
	byMember := map[string]*StoredOmission{}
	for shard, reply := range replies {
		undescribed = undescribed || sum(tallies[shard].Val()[1:]) > sum(tallies[shard].Val()[:1])
		for _, z := range reply.Val() {
			member, _ := z.Member.(string)
			o := byMember[member]
			if o == nil {
				o = &StoredOmission{member: member, byShard: map[int]int64{}}
				if err := json.Unmarshal([]byte(member), &o.Omission); err != nil {
					return nil, false, fmt.Errorf("reading %q: %w", l.omissionsKey(shard), err)
				}
				byMember[member], omissions = o, append(omissions, o)
			}
			o.byShard[shard] = int64(z.Score)
			o.Records += int64(z.Score)
		}
	}
	return omissions, undescribed, nil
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
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) == tonumber(ARGV[2]) then redis.call('ZREM', KEYS[1], ARGV[1]) end
return 0`)

// RemoveOmission deletes an omission from each shard in which it has not grown since it was read.
func (l *Ledger) RemoveOmission(ctx context.Context, o *StoredOmission) error {
	for shard, records := range o.byShard {
		if err := removeIfUnchanged.Run(ctx, l.client, []string{l.omissionsKey(shard)}, o.member, records).Err(); err != nil {
			return err
		}
	}
	return nil
}
