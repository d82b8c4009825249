// Package usage owns the Redis keys that hold usage. The counts are in one sorted set for
// each shard, day and category. Beside them are each day's total, each key's last day of use,
// and the gauges. docs/storage.md lists the keys.
//
// It guarantees that a query never returns part of a day. The counts of each day are checked
// against that day's total, and if some have expired, the answer begins after that day.
package usage

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// keys names one shard's keys. No category can hold a '#'.
type keys string

func keysOf(l *format.Layout, shard int) keys { return keys(l.Prefix(shard)) }

// counts is a sorted set of keys, scored by their uses on one day.
func (k keys) counts(category string, day calendar.Day) string {
	return string(k) + day.String() + ":" + category
}

// gauges is a sorted set of keys, scored by their values.
func (k keys) gauges(category string) string { return string(k) + category }

// gaugeTimes is a hash of each gauge's time and its source's rank, with a space
// between them.
func (k keys) gaugeTimes(category string) string { return string(k) + "#gauge-times:" + category }

// lastUse is a sorted set of keys, scored by their last day of use.
func (k keys) lastUse(category string) string { return string(k) + "#last:" + category }

// days is a hash with the three dayFields of every day on which a key was used or held. A key
// is held by a use with a count of 0, which only moves its last day of use.
func (k keys) days(category string) string { return string(k) + "#days:" + category }

// categories is a set.
func (k keys) categories() string { return string(k) + "#categories" }

// streamed is a sorted set of categories, scored by the time of the earliest
// use that the stream has counted.
func (k keys) streamed() string { return string(k) + "#streamed" }

// A day's total is high*totalBase + low. In one field, large counts could
// overflow HINCRBY in the middle of a flush.
const totalBase = 1_000_000_000

// dayFields names a day's fields in the days hash. The token is random, and
// changes with every write to the day's counts.
func dayFields(day calendar.Day) (low, high, token string) {
	low = strconv.Itoa(int(day))
	return low, low + ":high", low + ":token"
}

// PermanentKeys returns the keys that never expire once a shard has them. A day's counts are
// not among them, so every query checks those against the day's total instead.
func PermanentKeys(ctx context.Context, client redis.UniversalClient, l *format.Layout, shard int) ([]string, error) {
	k := keysOf(l, shard)
	categories, err := client.SMembers(ctx, k.categories()).Result()
	names := []string{k.categories(), k.streamed()}
	for _, c := range categories {
		names = append(names, k.days(c), k.lastUse(c), k.gauges(c), k.gaugeTimes(c))
	}
	return names, err
}
