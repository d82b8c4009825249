package readings

import (
	"context"
	_ "embed" // the script
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed slots.lua
var replaceSource string

// BucketID names one list.
type BucketID struct {
	Series string // as format.AppendName spells it
	Number int64
}

func (b BucketID) keys(l *format.Layout) keys { return keysOf(l, l.ShardOf([]byte(b.Series))) }

// SlotRange is the slots of a bucket from First to Last, both included.
type SlotRange struct {
	BucketID
	First, Last int
}

// ReadSlotRanges returns each range's elements, in one pipeline. Those of a
// missing bucket are empty.
func (r *Reader) ReadSlotRanges(ctx context.Context, ranges []SlotRange) ([][]string, error) {
	p := r.client.Pipeline()
	cmds := make([]*redis.StringSliceCmd, len(ranges))
	for i, s := range ranges {
		cmds[i] = p.LRange(ctx, s.keys(r.layout).bucket(s.Series, s.Number), int64(s.First), int64(s.Last))
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	elements := make([][]string, len(ranges))
	for i, s := range ranges {
		held := cmds[i].Val()
		elements[i] = append(held, make([]string, s.Last-s.First+1-len(held))...)
	}
	return elements, nil
}

// Replacement puts New in a slot that holds Old, whichever has the later time.
type Replacement struct {
	BucketID
	Index    int
	Old, New format.Element
	Shape    string // New's, in its stored form, if it has one
}

// Replace makes replacements in one pipeline. It reports for each whether the
// slot now holds New, which it does not if another writer came between.
func Replace(ctx context.Context, client redis.UniversalClient, l *format.Layout, replacements []Replacement) ([]bool, error) {
	p := client.Pipeline()
	cmds := make([]*redis.Cmd, len(replacements))
	for i, r := range replacements {
		k := r.keys(l)
		shape, _ := r.New.Shape()
		cmds[i] = p.Eval(ctx, replaceSource, []string{k.bucket(r.Series, r.Number), k.shapes()},
			r.Index, string(r.Old), string(r.New), shape[:], r.Shape)
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	done := make([]bool, len(cmds))
	for i, cmd := range cmds {
		done[i] = cmd.Val() == int64(1)
	}
	return done, nil
}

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
