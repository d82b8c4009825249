package readings

import (
	"cmp"
	"context"
	_ "embed" // the script
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed erase.lua
var eraseSource string

var eraseScript = redis.NewScript(viewSource + digestSource + eraseSource)

// callDeletions bounds the buckets that one call deletes. A dense one has hundreds of blocks.
const callDeletions = 16

// Erase removes from a shard the readings of each series up to the time that until gives for it,
// and the name of a series that has none left. Any number of erases, seals and flushes may run at once.
func (w Rewriter) Erase(ctx context.Context, shard int, until func(series string) (ms int64, erased bool)) error {
	client, k := w.Reader.client, keysOf(w.Reader.layout, shard)
	return k.eachSeries(ctx, client, func(series []string) error {
		times := map[string]int64{}
		var erased []string
		for _, name := range series {
			if ms, ok := until(name); ok {
				times[name], erased = ms, append(erased, name)
			}
		}
		return k.eachBucketOf(ctx, client, erased, func(buckets []BucketID) error {
			for attempt := 0; len(buckets) > 0; attempt++ {
				if attempt == maxConflicts {
					return fmt.Errorf("cannot erase from shard %d, because other writers keep changing a bucket", shard)
				}
				var err error
				if buckets, err = w.eraseBuckets(ctx, k, buckets, times); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// deletion is a bucket that holds only erased readings.
type deletion struct {
	BucketID
	digest string // of the view that showed this, or "" if the bucket's times show it
}

// eraseBuckets returns the buckets that changed before they could be deleted.
func (w Rewriter) eraseBuckets(ctx context.Context, k keys, buckets []BucketID, until map[string]int64) ([]BucketID, error) {
	l := w.Reader.layout
	var (
		deletions = map[string][]deletion{}
		rewrites  []*rewrite
		ranges    []SlotRange
	)
	for _, b := range buckets {
		switch ms := until[b.Series]; {
		case b.Number < l.BucketOf(ms):
			deletions[b.Series] = append(deletions[b.Series], deletion{BucketID: b})
		case b.Number == l.BucketOf(ms):
			rewrites = append(rewrites, w.removeUntil(b, ms, func(digest string) {
				deletions[b.Series] = append(deletions[b.Series], deletion{b, digest})
			}))
			ranges = append(ranges, SlotRange{b.Series, b.firstSlot(l), l.SlotOf(ms) - 1})
		}
	}
	if err := cmp.Or(w.run(ctx, rewrites, nil), firstError(rewrites)); err != nil {
		return nil, err
	}
	if err := w.unmarkSlots(ctx, k, ranges); err != nil {
		return nil, err
	}
	return w.deleteBuckets(ctx, k, deletions)
}

// removeUntil returns the rewrite that removes a bucket's entries up to a time. If that would leave
// the bucket empty, the rewrite leaves it alone and calls emptied with the digest of its view.
func (w Rewriter) removeUntil(b BucketID, until int64, emptied func(digest string)) (r *rewrite) {
	r = w.newRewrite(b, -noLimit, func(c *contents) (store bool, next int64) {
		erased := format.Search(c.entries, until+1)
		c.entries = c.entries[erased:]
		switch {
		case len(c.entries) > 0:
			return erased > 0, done
		case c.low == -noLimit && c.high == noLimit:
			emptied(r.digest())
			return false, done
		}
		return erased > 0, c.high + 1
	})
	return r
}

func (w Rewriter) deleteBuckets(ctx context.Context, k keys, deletions map[string][]deletion) (changed []BucketID, err error) {
	var calls []*ledger.Call
	var names []string // the series of each call
	for series, all := range deletions {
		for some := range slices.Chunk(all, callDeletions) {
			c := &ledger.Call{}
			c.Key(k.bySite(), k.byMeter(), k.byAddress(), k.erasedOnly(), k.buckets(series), k.unsealed(), k.sharedBytes(), k.displaced())
			c.Arg(series, BySite.convert(series, ByMeter), BySite.convert(series, ByAddress), series)
			for _, d := range some {
				c.Key(k.bucket(d.BucketID), k.secondList(d.BucketID))
				c.Arg(d.Number, d.member(), markPrefix(d.BucketID), d.digest)
			}
			calls, names = append(calls, c), append(names, series)
		}
	}
	replies, err := w.Ledger.Send(ctx, eraseScript, calls)
	for i, reply := range replies {
		for _, text := range reply {
			number, _ := strconv.ParseInt(text, 10, 64) // the script returns what it was sent
			changed = append(changed, BucketID{names[i], number})
		}
	}
	return changed, err
}

// EachErasedOnly visits the series that Find leaves out because they have only ever had erases.
func (r *Reader) EachErasedOnly(ctx context.Context, visit func(series string)) error {
	for shard := range r.layout.Shards {
		for start := "-"; start != ""; {
			names, err := r.client.ZRangeArgs(ctx, redis.ZRangeArgs{
				Key: keysOf(r.layout, shard).erasedOnly(), ByLex: true, Start: start, Stop: "+", Count: sweepPage,
			}).Result()
			if err != nil {
				return err
			}
			start = ""
			for _, name := range names {
				visit(name)
				start = "(" + name
			}
		}
	}
	return nil
}

// SeriesOfKey returns the series whose name is part of one of a shard's keys, if there is one.
func SeriesOfKey(l *format.Layout, shard int, key string) (series string, found bool) {
	if series, found = strings.CutPrefix(key, keysOf(l, shard).buckets("")); found {
		return series, true
	}
	for _, kind := range []string{"#r:", "#w:"} {
		if member, found := strings.CutPrefix(key, l.Prefix(shard)+kind); found {
			b, ok := parseMember(member)
			return b.Series, ok
		}
	}
	return "", false
}
