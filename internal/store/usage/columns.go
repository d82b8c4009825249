package usage

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// eachColumn visits the days of a locked table, and reads those that have changed.
func (r *Reader) eachColumn(ctx context.Context, t *table, summaries []daySummary, visit func(calendar.Day, *column)) error {
	var changed []daySummary
	members := 0
	for _, h := range summaries {
		if c := t.columns[h.day]; c != nil && c.token == h.token {
			visit(h.day, c)
			continue
		}
		// A day has no more keys than uses, so many quiet days can share a pipeline.
		most := r.rangeMembers
		if h.total.Cmp(CountOf(uint64(most))) < 0 {
			most = int(h.total.low)
		}
		members += most
		if members > r.rangeMembers {
			if err := r.readColumns(ctx, t, changed, visit); err != nil {
				return err
			}
			changed, members = nil, most
		}
		changed = append(changed, h)
	}
	return r.readColumns(ctx, t, changed, visit)
}

// readColumns reads each day's summary before and after its counts. If the two differ, a flush
// came in between. The counts then serve this query, but are not cached.
func (r *Reader) readColumns(ctx context.Context, t *table, days []daySummary, visit func(calendar.Day, *column)) error {
	type replies struct {
		before, after *redis.SliceCmd
		set           *redis.ZSliceCmd
	}
	k, p := keysOf(r.layout, t.shard), r.client.Pipeline()
	all := make([]replies, len(days))
	for i, h := range days {
		all[i].before = p.HMGet(ctx, k.days(t.category), summaryFields(h.day, h.day)...)
		all[i].set = r.queueSet(ctx, p, k.counts(t.category, h.day))
		all[i].after = p.HMGet(ctx, k.days(t.category), summaryFields(h.day, h.day)...)
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for i, got := range all {
		day, members := days[i].day, got.set.Val()
		if !r.isWhole(got.set) {
			var err error
			if members, err = r.scanSet(ctx, k.counts(t.category, day)); err != nil {
				return err
			}
			if got.after = r.client.HMGet(ctx, k.days(t.category), summaryFields(day, day)...); got.after.Err() != nil {
				return got.after.Err()
			}
		}
		before, err := parseSummary(day, got.before.Val())
		if err != nil {
			return err
		}
		after, err := parseSummary(day, got.after.Val())
		if err != nil {
			return err
		}
		least := before.total
		if after.total.Cmp(least) < 0 { // Redis went back in time
			least = after.total
		}
		c := t.newColumn(members, least)
		t.forget(day)
		if before.token == after.token && t.bytes()+c.bytes() <= r.cache.budget {
			c.token, t.columns[day] = before.token, c
			t.columnBytes += c.bytes()
		}
		visit(day, c)
	}
	return nil
}
