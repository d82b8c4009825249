// Package usage owns the Redis keys that hold usage. The counts are in one sorted set for
// each shard, day and category. Beside them are each day's total, each key's last day of use,
// the gauges, the evidence of who used each key, and the IDs of recent records. docs/storage.md lists the keys.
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

// readers is a hash of who last used each key. reads.go describes its values.
func (k keys) readers(category string) string { return string(k) + "#readers:" + category }

// origins is a hash from the ID of each origin that the shard has admitted to its encoded form.
// The field "size" counts them.
func (k keys) origins(category string) string { return string(k) + "#origins:" + category }

// services is a hash of the origins' days of reporting, and of the admitted envs. services.go
// describes its fields.
func (k keys) services(category string) string { return string(k) + "#services:" + category }

// inEnv names the part of a category's uses that was made in one env. That part has counts and
// days of its own, like a category.
func inEnv(category, env string) string { return category + "#" + env }

// ids is a hash of the records' IDs, and idQueue a sorted set that says when to forget them.
// ids.lua describes both.
func (k keys) ids() string     { return string(k) + "#ids" }
func (k keys) idQueue() string { return string(k) + "#id-queue" }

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
	names := []string{k.categories(), k.streamed(), k.ids()}
	for _, c := range categories {
		names = append(names, k.days(c), k.lastUse(c), k.gauges(c), k.gaugeTimes(c), k.readers(c), k.origins(c), k.services(c))
	}
	return names, err
}
