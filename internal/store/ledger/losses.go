package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// unreadKey is a hash of the losses that have a Reason. They are kept out of the
// set of lost ranges, where the first release would take them for dropped ranges,
// and where each hole of a compacted topic would be one more member.
//
// A field is a change.Loss in JSON, with its numbers left at 0. Its value has those
// numbers as "FROM REMOVED TO UNTIL", which ledger.lua merges.
func (l *Ledger) unreadKey(shard int) string { return l.layout.Prefix(shard) + "#unread" }

func addLosses(c *Call, losses []change.Loss) {
	var dropped, unread []any
	for _, loss := range losses {
		if loss.Reason == "" {
			dropped = append(dropped, plainJSON(loss))
			continue
		}
		field, end := loss, ""
		field.From, field.To, field.Until = 0, 0, 0
		if loss.From < loss.To {
			end = fmt.Sprint(loss.To, loss.Until)
		}
		unread = append(unread, plainJSON(field), loss.From, loss.Removed, end)
	}
	for _, args := range [][]any{dropped, unread} {
		c.Arg(len(args))
		c.Arg(args...)
	}
}

// Losses returns what any shard lacks, in order. Ranges with one reason do not overlap.
func (l *Ledger) Losses(ctx context.Context) ([]change.Loss, error) {
	var unread []*redis.MapStringStringCmd
	losses, err := readJSONEntries[change.Loss](ctx, l, func(p redis.Pipeliner, shard int) *redis.StringSliceCmd {
		unread = append(unread, p.HGetAll(ctx, l.unreadKey(shard)))
		return p.SMembers(ctx, l.lostKey(shard))
	})
	if err != nil {
		return nil, err
	}
	seen := map[[2]string]bool{} // Shards mostly hold the same.
	for shard, reply := range unread {
		for field, numbers := range reply.Val() {
			if seen[[2]string{field, numbers}] {
				continue
			}
			seen[[2]string{field, numbers}] = true
			loss, err := parseUnread(field, numbers)
			if err != nil {
				return nil, fmt.Errorf("reading %q: %w", l.unreadKey(shard), err)
			}
			losses = append(losses, loss)
		}
	}
	return union(losses), nil
}

func parseUnread(field, numbers string) (loss change.Loss, err error) {
	if err = json.Unmarshal([]byte(field), &loss); err == nil {
		_, err = fmt.Sscan(numbers, &loss.From, &loss.Removed, &loss.To, &loss.Until)
	}
	return loss, err
}

func union(losses []change.Loss) []change.Loss {
	byLogAndReason := func(a, b change.Loss) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Log, b.Log), cmp.Compare(a.Reason, b.Reason))
	}
	slices.SortFunc(losses, func(a, b change.Loss) int { return cmp.Or(byLogAndReason(a, b), cmp.Compare(a.From, b.From)) })
	var merged []change.Loss
	for _, loss := range losses {
		if n := len(merged) - 1; n >= 0 && byLogAndReason(merged[n], loss) == 0 && loss.From <= merged[n].To {
			last := &merged[n]
			last.To, last.Until, last.Removed = max(last.To, loss.To), max(last.Until, loss.Until), max(last.Removed, loss.Removed)
			last.Kind = cmp.Or(last.Kind, loss.Kind)
		} else {
			merged = append(merged, loss)
		}
	}
	return merged
}
