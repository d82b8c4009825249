package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

// Fields of a shard's tallies, before the colon.
const (
	displacedField     = "displaced"
	duplicateField     = "duplicate"
	filteredField      = "filtered"
	rejectedField      = "rejected"       // :reason
	usageAppliedField  = "usage-applied"  // :day
	usageRejectedField = "usage-rejected" // :day
	// The rejected records that were also stored as omissions. The first release stores none.
	describedField      = "described"
	usageDescribedField = "usage-described" // :day
)

func tallyFields(tallies map[change.Tally]int64) map[string]int64 {
	fields := map[string]int64{}
	for t, count := range tallies {
		if t.Duplicate {
			fields[duplicateField] += count
			continue
		}
		if t.Filtered {
			fields[filteredField] += count
			continue
		}
		daily := usageAppliedField
		if t.Reason != "" {
			daily = usageRejectedField
			fields[rejectedField+":"+string(t.Reason)] += count
			fields[describedField] += count
			if t.Usage {
				fields[usageDescribedField+":"+strconv.Itoa(int(t.Day))] += count
			}
		}
		if t.Usage {
			fields[daily+":"+strconv.Itoa(int(t.Day))] += count
		}
	}
	return fields
}

// Tallies are the counts of records over all shards.
type Tallies struct {
	Rejected  map[schema.Reason]int64
	Displaced int64
	// Duplicates counts the usage records that changed nothing, because their IDs had been applied.
	Duplicates int64
	// Filtered counts the records that the mappings of topics have left out.
	Filtered int64
	// The stream's usage records, by the day of their Kafka timestamps.
	UsageApplied, UsageRejected map[calendar.Day]int64
	// Described counts the rejected records that were stored as omissions, and
	// UsageDescribed those of them that UsageRejected counts.
	Described      int64
	UsageDescribed map[calendar.Day]int64
}

// Tallies reads the counts of records.
func (l *Ledger) Tallies(ctx context.Context) (Tallies, error) {
	t := Tallies{
		Rejected:       map[schema.Reason]int64{},
		UsageApplied:   map[calendar.Day]int64{},
		UsageRejected:  map[calendar.Day]int64{},
		UsageDescribed: map[calendar.Day]int64{},
	}
	replies, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.MapStringStringCmd {
		return p.HGetAll(ctx, l.talliesKey(shard))
	})
	if err != nil {
		return t, err
	}
	for shard, reply := range replies {
		for field, value := range reply.Val() {
			count, err := strconv.ParseInt(value, 10, 64)
			if err != nil {
				return t, fmt.Errorf("reading %s of %q: %w", field, l.talliesKey(shard), err)
			}
			name, detail, _ := strings.Cut(field, ":")
			day, _ := strconv.Atoi(detail)
			switch name {
			case displacedField:
				t.Displaced += count
			case duplicateField:
				t.Duplicates += count
			case filteredField:
				t.Filtered += count
			case rejectedField:
				t.Rejected[schema.Reason(detail)] += count
			case describedField:
				t.Described += count
			case usageDescribedField:
				t.UsageDescribed[calendar.Day(day)] += count
			case usageAppliedField:
				t.UsageApplied[calendar.Day(day)] += count
			case usageRejectedField:
				t.UsageRejected[calendar.Day(day)] += count
			}
		}
	}
	return t, nil
}

// Rejects returns the latest rejections, newest first.
func (l *Ledger) Rejects(ctx context.Context) ([]change.Reject, error) {
	rejects, err := readJSONEntries[change.Reject](ctx, l, func(p redis.Pipeliner, shard int) *redis.StringSliceCmd {
		return p.LRange(ctx, l.rejectsKey(shard), 0, -1)
	})
	slices.SortStableFunc(rejects, func(a, b change.Reject) int { return cmp.Compare(b.Time, a.Time) })
	return rejects[:min(len(rejects), change.KeptRejects)], err
}

// readJSONEntries decodes the JSON entries that one command finds in each shard.
func readJSONEntries[T any](ctx context.Context, l *Ledger, queue func(redis.Pipeliner, int) *redis.StringSliceCmd) ([]T, error) {
	replies, err := EachShard(ctx, l.client, l.layout, queue)
	if err != nil {
		return nil, err
	}
	all := []T{}
	for _, reply := range replies {
		for _, text := range reply.Val() {
			var entry T
			if err := json.Unmarshal([]byte(text), &entry); err != nil {
				return nil, fmt.Errorf("reading %q: %w", reply.Args()[1], err)
			}
			all = append(all, entry)
		}
	}
	return all, nil
}
