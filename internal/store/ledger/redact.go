package ledger

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// replaceElements takes pairs of an old and a new element. It finds them by value, since a
// flush may have moved them.
var replaceElements = redis.NewScript(`
local replacements = {}
for i = 1, #ARGV, 2 do replacements[ARGV[i]] = ARGV[i + 1] end
for i, old in ipairs(redis.call('LRANGE', KEYS[1], 0, -1)) do
  if replacements[old] then redis.call('LSET', KEYS[1], i - 1, replacements[old]) end
end
return 0`)

// RedactRejects replaces each of a shard's latest rejections with what redact makes of it.
func (l *Ledger) RedactRejects(ctx context.Context, shard int, redact func(change.Reject) change.Reject) error {
	stored, err := l.client.LRange(ctx, l.rejectsKey(shard), 0, -1).Result()
	if err != nil {
		return err
	}
	var pairs []any
	for _, old := range stored {
		var r change.Reject
		if err := json.Unmarshal([]byte(old), &r); err != nil {
			return fmt.Errorf("reading %q: %w", l.rejectsKey(shard), err)
		}
		if redacted := string(plainJSON(redact(r))); redacted != old {
			pairs = append(pairs, old, redacted)
		}
	}
	if pairs == nil {
		return nil
	}
	return replaceElements.Run(ctx, l.client, []string{l.rejectsKey(shard)}, pairs...).Err()
}

// RemoveOmissions deletes those of a shard's omissions for which remove returns true.
func (l *Ledger) RemoveOmissions(ctx context.Context, shard int, remove func(change.Omission) bool) error {
	stored, err := l.client.ZRangeWithScores(ctx, l.omissionsKey(shard), 0, -1).Result()
	if err != nil {
		return err
	}
	for _, z := range stored {
		o := &StoredOmission{byShard: map[int]int64{shard: int64(z.Score)}}
		o.member, _ = z.Member.(string)
		if err := json.Unmarshal([]byte(o.member), &o.Omission); err != nil {
			return fmt.Errorf("reading %q: %w", l.omissionsKey(shard), err)
		}
		if !remove(o.Omission) {
			continue
		}
		if err := l.RemoveOmission(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// AllRejects returns every rejection that a shard keeps, which are more than Rejects gives.
func (l *Ledger) AllRejects(ctx context.Context) ([]change.Reject, error) {
	return readJSONEntries[change.Reject](ctx, l, func(p redis.Pipeliner, shard int) *redis.StringSliceCmd {
		return p.LRange(ctx, l.rejectsKey(shard), 0, -1)
	})
}
