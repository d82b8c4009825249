package usage

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// expiryMargin keeps a day's counts a little past their retention, so that a query
// under way at midnight, or on a machine whose clock is slow, finds them whole.
const expiryMargin = time.Hour

func expiry(l *format.Layout, day calendar.Day, retentionDays int) time.Time {
	return time.UnixMilli(l.Calendar.DayStart(day + calendar.Day(retentionDays))).Add(expiryMargin)
}

// ApplyRetention gives every day's counts in a shard their expiry, which removes
// those that are too old. 0 days keeps all.
func ApplyRetention(ctx context.Context, client redis.UniversalClient, l *format.Layout, shard, retentionDays int) error {
	k := keysOf(l, shard)
	categories, err := client.SMembers(ctx, k.categories()).Result()
	if err != nil {
		return err
	}
	if categories, err = withEnvs(ctx, client, k, categories...); err != nil {
		return err
	}
	for _, category := range categories {
		days, err := storedDays(ctx, client, k, category)
		if err != nil {
			return err
		}
		// Freeing a large set takes time, so few share a pipeline.
		for some := range slices.Chunk(days, 4*pipelineSets) {
			p := client.Pipeline()
			for _, day := range some {
				if retentionDays == 0 {
					p.Persist(ctx, k.counts(category, day))
				} else {
					p.ExpireAt(ctx, k.counts(category, day), expiry(l, day, retentionDays))
				}
			}
			if err := ledger.Exec(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// withEnvs returns the categories, and the name of each one's part in each env of a shard.
func withEnvs(ctx context.Context, client redis.UniversalClient, k keys, categories ...string) ([]string, error) {
	all := slices.Clone(categories)
	for _, category := range categories {
		fields, err := client.HGetAll(ctx, k.services(category)).Result()
		if err != nil {
			return nil, err
		}
		for _, env := range envsIn(fields) {
			all = append(all, inEnv(category, env))
		}
	}
	return all, nil
}

// storedDays returns the days on which a shard has had a use or a hold.
func storedDays(ctx context.Context, client redis.UniversalClient, k keys, category string) ([]calendar.Day, error) {
	fields, err := client.HGetAll(ctx, k.days(category)).Result()
	var days []calendar.Day
	for field := range fields {
		if day, err := strconv.ParseInt(field, 10, 32); err == nil {
			days = append(days, calendar.Day(day))
		}
	}
	return days, err
}
