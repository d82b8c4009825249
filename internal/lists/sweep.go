package lists

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

//go:embed unlist.lua
var unlistSource string

var unlistScript = redis.NewScript(unlistSource)

// sweepPage bounds the series or buckets of one command or script.
const sweepPage = 200

// Sweep takes expired buckets, and series left with none, out of the indexes.
// If the retention has changed since the last sweep, it first gives every
// bucket its new expiry. Any number of sweeps and flushes may run at once.
func Sweep(ctx context.Context, client redis.UniversalClient, l *layout.Layout, retentionDays int, now time.Time) error {
	for shard := range l.Shards {
		s := sweep{client: client, layout: l, keys: keysOf(l, shard), days: retentionDays, now: now}
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("sweeping shard %d: %w", shard, err)
		}
	}
	return nil
}

type sweep struct {
	client  redis.UniversalClient
	layout  *layout.Layout
	keys    keys
	days    int
	now     time.Time
	changed bool
}

func (s *sweep) run(ctx context.Context) error {
	before, err := s.client.Get(ctx, s.keys.retention()).Int()
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	s.changed = before != s.days
	if !s.changed && s.days == 0 {
		return nil
	}
	for from := "-"; ; {
		page, err := s.client.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: s.keys.bySite(), ByLex: true, Start: from, Stop: "+", Count: sweepPage,
		}).Result()
		if err != nil {
			return err
		}
		if len(page) == 0 {
			break
		}
		if err := s.sweepSeries(ctx, page); err != nil {
			return err
		}
		from = "(" + page[len(page)-1]
	}
	if !s.changed {
		return nil
	}
	return s.client.Set(ctx, s.keys.retention(), s.days, 0).Err()
}

// sweepSeries goes through each series' buckets that are due, a page at a time.
func (s *sweep) sweepSeries(ctx context.Context, series []string) error {
	stop := "+inf"
	if !s.changed {
		stop = strconv.FormatInt(s.layout.PlaceOf(s.layout.SlotOf(s.now.AddDate(0, 0, -s.days).UnixMilli())).Bucket-1, 10)
	}
	starts := make(map[string]string, len(series))
	for _, name := range series {
		starts[name] = "-inf"
	}
	for len(starts) > 0 {
		p := s.client.Pipeline()
		pages := make(map[string]*redis.ZSliceCmd, len(starts))
		for name, start := range starts {
			pages[name] = p.ZRangeArgsWithScores(ctx, redis.ZRangeArgs{
				Key: s.keys.buckets(name), ByScore: true, Start: start, Stop: stop, Count: sweepPage,
			})
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
		for name, page := range pages {
			numbers := make([]int64, len(page.Val()))
			for i, z := range page.Val() {
				numbers[i] = int64(z.Score)
			}
			s.expire(ctx, p, name, numbers)
			if len(numbers) < sweepPage {
				delete(starts, name)
			} else {
				starts[name] = "(" + strconv.FormatInt(numbers[sweepPage-1], 10)
			}
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweep) expire(ctx context.Context, p redis.Pipeliner, series string, numbers []int64) {
	if len(numbers) == 0 {
		return
	}
	for _, number := range numbers {
		if key := s.keys.bucket(series, number); s.days == 0 {
			p.Persist(ctx, key)
		} else {
			p.ExpireAt(ctx, key, expiry(s.layout, number, s.days))
		}
	}
	s.keys.unlist(ctx, p, series, numbers)
}

// unlist queues a script that forgets those of a series' buckets that no longer
// exist, and the series itself if none is left.
func (k keys) unlist(ctx context.Context, p redis.Pipeliner, series string, numbers []int64) {
	site, rest, _ := strings.Cut(series, element.Separator)
	meter, address, _ := strings.Cut(rest, element.Separator)
	names := []string{k.bySite(), k.byMeter(), k.byAddress(), k.buckets(series)}
	args := []any{
		series,
		meter + element.Separator + site + element.Separator + address,
		address + element.Separator + site + element.Separator + meter,
		"",
	}
	for _, number := range numbers {
		names, args = append(names, k.bucket(series, number)), append(args, number)
	}
	unlistScript.Eval(ctx, p, names, args...)
}
