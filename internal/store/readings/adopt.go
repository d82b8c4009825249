package readings

// The lists of format 1 are in no index. So the upgrade puts a mark into each shard's index of
// unsealed buckets, and sealers move the mark through the shard as they index its lists. The
// first mark is the empty member. Each later one is the member of the last bucket that was
// looked at, followed by markSuffix.

import (
	"context"
	_ "embed" // the script
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed adopt.lua
var adoptSource string

var adoptScript = redis.NewScript(adoptSource)

const markSuffix = "+"

// One step looks at the buckets of up to adoptSeries series, and at about sweepPage buckets.
const adoptSeries = 32

// adopt indexes the next lists after a mark.
func (w Rewriter) adopt(ctx context.Context, shard int, mark string) error {
	l, k := w.Reader.layout, keysOf(w.Reader.layout, shard)
	buckets, last, more, err := k.bucketsAfter(ctx, w.Reader.client, mark)
	if err != nil {
		return err
	}
	names, args := []string{k.unsealed()}, []any{mark, ""}
	if more {
		args[1] = last.member() + markSuffix
	}
	for _, b := range buckets {
		names, args = append(names, k.bucket(b)), append(args, dueAt(b.end(l), time.Unix(0, 0)), b.member())
	}
	return adoptScript.Run(ctx, w.Reader.client, names, args...).Err()
}

// bucketsAfter returns the next buckets after a mark, and the place that the next mark names.
func (k keys) bucketsAfter(ctx context.Context, client redis.UniversalClient, mark string) (buckets []BucketID, last BucketID, more bool, err error) {
	after, _ := parseMember(strings.TrimSuffix(mark, markSuffix))
	series, err := client.ZRangeArgs(ctx, redis.ZRangeArgs{
		Key: k.bySite(), ByLex: true, Start: "[" + after.Series, Stop: "(" + Beyond, Count: adoptSeries,
	}).Result()
	if err != nil {
		return nil, last, false, err
	}
	p, pages := client.Pipeline(), make([]*redis.ZSliceCmd, len(series))
	for i, name := range series {
		start := "-inf"
		if name == after.Series {
			start = "(" + strconv.FormatInt(after.Number, 10)
		}
		pages[i] = p.ZRangeArgsWithScores(ctx, redis.ZRangeArgs{Key: k.buckets(name), ByScore: true, Start: start, Stop: "+inf", Count: sweepPage})
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, last, false, err
	}
	for i, name := range series {
		for _, z := range pages[i].Val() {
			buckets = append(buckets, BucketID{name, int64(z.Score)})
		}
		if len(buckets) >= sweepPage {
			return buckets, buckets[len(buckets)-1], true, nil
		}
		last = BucketID{name, noLimit}
	}
	return buckets, last, len(series) == adoptSeries, nil
}
