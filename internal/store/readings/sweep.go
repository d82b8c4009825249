package readings

import (
	"context"
	_ "embed" // the script
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed unlist.lua
var unlistSource string

var unlistScript = redis.NewScript(unlistSource)

// sweepPage bounds the series or buckets of one command or script.
const sweepPage = 200

// Sweep takes a shard's expired buckets, and series left with none, out of the
// indexes. If the retention has changed, it first gives every bucket its new
// expiry. Any number of sweeps and flushes may run at once.
func (w Rewriter) Sweep(ctx context.Context, shard int, r ledger.Retention, now time.Time) error {
	client, l := w.Reader.client, w.Reader.layout
	k, swept := keysOf(l, shard), ledger.SweptRetentionKey(l, shard)
	before, err := client.Get(ctx, swept).Int()
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	s := sweep{
		reader: w.Reader, client: client, layout: l, keys: k, now: now,
		days: r.ReadingDays, keptFrom: KeptFrom(l, r, now), changed: r.Pending() || before != r.ReadingDays,
	}
	if !s.changed && s.days == 0 {
		return nil
	}
	firstKept := FirstKept(l, s.days, now)
	if err := w.Reader.RemoveMarks(ctx, shard, func(m Mark) bool { return m.Number < firstKept }); err != nil {
		return err
	}
	if s.changed && before > 0 {
		if err := s.inferExpired(ctx, FirstKept(l, before, now)); err != nil {
			return err
		}
	}
	if err := k.eachSeries(ctx, client, func(series []string) error { return s.sweepSeries(ctx, series) }); err != nil || before == s.days {
		return err
	}
	return client.Set(ctx, swept, s.days, 0).Err()
}

type sweep struct {
	reader   *Reader
	client   redis.UniversalClient
	layout   *format.Layout
	keys     keys
	keptFrom int64
	days     int
	now      time.Time
	changed  bool
}

// inferExpired is for data of the first release, which kept no note of what
// expired. If a series has a reading in the very first slot that is still kept,
// earlier ones are taken to have expired.
func (s *sweep) inferExpired(ctx context.Context, edge int64) error {
	oldest, err := s.client.ZScore(ctx, s.keys.oldest(), oldestMember).Result()
	if err == nil && int64(oldest) <= edge || err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	return s.keys.eachSeries(ctx, s.client, func(series []string) error {
		slot, scans := s.layout.SlotAt(format.Place{Bucket: edge}), make([]*Scan, len(series))
		for i, name := range series {
			scans[i] = s.reader.Forward(name, slot, slot)
		}
		if err := s.reader.Fetch(ctx, 1, scans...); err != nil {
			return err
		}
		p := s.client.Pipeline()
		for _, scan := range scans {
			err := scan.Deliver(ctx, func(*Reading) bool {
				s.noteOldest(ctx, p, UnknownOldest)
				return false
			})
			if err != nil && !errors.Is(err, format.ErrDamaged) { // queries report damage
				return err
			}
		}
		return ledger.Exec(ctx, p)
	})
}

func (s *sweep) noteOldest(ctx context.Context, p redis.Pipeliner, number int64) {
	p.ZAddLT(ctx, s.keys.oldest(), redis.Z{Score: float64(number), Member: oldestMember})
}

// sweepSeries goes through each series' buckets that are due, a page at a time.
func (s *sweep) sweepSeries(ctx context.Context, series []string) error {
	stop := "+inf"
	if !s.changed {
		stop = strconv.FormatInt(s.layout.BucketOf(s.now.AddDate(0, 0, -s.days).UnixMilli())-1, 10)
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
	s.noteOldest(ctx, p, numbers[0]) // the first release does not note it when it writes
	for _, number := range numbers {
		// The second list comes first, so that it cannot outlive a bucket that expires at once.
		b := BucketID{series, number}
		for _, key := range []string{s.keys.secondList(b), s.keys.bucket(b)} {
			if s.days == 0 {
				p.Persist(ctx, key)
			} else {
				p.ExpireAt(ctx, key, expiry(s.layout, number, s.days))
			}
		}
	}
	// A later bucket that is missing was lost, and stays listed for an audit to find.
	if due, _ := slices.BinarySearch(numbers, s.keptFrom); due > 0 {
		s.keys.unlist(ctx, p, series, numbers[:due])
	}
}

// unlist queues a script that forgets those of a series' buckets that no longer
// exist, and the series itself if none is left.
func (k keys) unlist(ctx context.Context, p redis.Pipeliner, series string, numbers []int64) {
	names := []string{k.bySite(), k.byMeter(), k.byAddress(), k.erasedOnly(), k.buckets(series)}
	args := []any{series, BySite.convert(series, ByMeter), BySite.convert(series, ByAddress), series, ""}
	for _, number := range numbers {
		names, args = append(names, k.bucket(BucketID{series, number})), append(args, number)
	}
	unlistScript.Eval(ctx, p, names, args...)
}
