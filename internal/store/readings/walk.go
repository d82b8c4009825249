package readings

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// EachBucket visits the buckets that a shard lists, some series at a time.
func (r *Reader) EachBucket(ctx context.Context, shard int, visit func([]BucketID) error) error {
	k := keysOf(r.layout, shard)
	return k.eachSeries(ctx, r.client, func(series []string) error { return k.eachBucketOf(ctx, r.client, series, visit) })
}

// eachSeries visits the series that a shard lists, a page at a time.
func (k keys) eachSeries(ctx context.Context, client redis.UniversalClient, visit func(series []string) error) error {
	for from := "-"; ; {
		series, err := client.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: k.bySite(), ByLex: true, Start: from, Stop: "(" + Beyond, Count: sweepPage,
		}).Result()
		if err != nil || len(series) == 0 {
			return err
		}
		if err := visit(series); err != nil {
			return err
		}
		from = "(" + series[len(series)-1]
	}
}

func (k keys) eachBucketOf(ctx context.Context, client redis.UniversalClient, series []string, visit func([]BucketID) error) error {
	starts := make(map[string]string, len(series))
	for _, name := range series {
		starts[name] = "-inf"
	}
	for len(starts) > 0 {
		p := client.Pipeline()
		pages := make(map[string]*redis.StringSliceCmd, len(starts))
		for name, start := range starts {
			pages[name] = p.ZRangeArgs(ctx, redis.ZRangeArgs{Key: k.buckets(name), ByScore: true, Start: start, Stop: "+inf", Count: sweepPage})
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
		var found []BucketID
		for name, page := range pages {
			for _, member := range page.Val() {
				number, err := strconv.ParseInt(member, 10, 64)
				if err != nil {
					return fmt.Errorf("reading %q: %w", k.buckets(name), err)
				}
				found, starts[name] = append(found, BucketID{name, number}), "("+member
			}
			if len(page.Val()) < sweepPage {
				delete(starts, name)
			}
		}
		if err := visit(found); err != nil {
			return err
		}
	}
	return nil
}
