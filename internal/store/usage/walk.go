package usage

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// shardReaders is how many shards a query reads at once, so that Redis answers
// for one while another's reply is being decoded.
const shardReaders = 3

// shardSum adds up one shard's days with add, and then merges its result into the answer with
// finish. Only one shard at a time runs finish.
type shardSum struct {
	add    func(calendar.Day, *column)
	finish func()
}

// walk feeds the query's days to one shardSum for each shard, and returns the first day that
// it included. If a shard's counts of a day have expired, it starts again after that day.
// Leaving out only that shard would give a wrong sum that looks complete.
func (r *Reader) walk(ctx context.Context, q Query, reset func(), begin func(*table) shardSum) (calendar.Day, error) {
	stored, err := ledger.New(r.client, r.layout).Retention(ctx)
	if err != nil {
		return 0, err
	}
	retentionDays := r.retentionDays
	if stored.Known() {
		retentionDays = stored.UsageDays
	}
	oldest := q.Today - calendar.Day(retentionDays) + 1
	if retentionDays > 0 {
		q.From = max(q.From, oldest)
	}
	shards := r.shardsOf(q.Filter)
	for {
		reset()
		summaries, err := r.summaries(ctx, q.Category, shards, q.From, q.To)
		if err != nil {
			return 0, err
		}
		var mu sync.Mutex
		firstComplete := q.From
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(shardReaders)
		for i, shard := range shards {
			if len(summaries[i]) == 0 {
				continue
			}
			group.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				t := r.cache.acquire(tableID{q.Category, shard})
				defer r.cache.release(t)
				for day := range t.columns {
					if retentionDays > 0 && day < oldest {
						t.forget(day)
					}
				}
				sum, first := begin(t), q.From
				err := r.eachColumn(ctx, t, summaries[i], func(day calendar.Day, c *column) {
					if c.incomplete {
						first = max(first, day+1)
					}
					sum.add(day, c)
				})
				mu.Lock()
				defer mu.Unlock()
				firstComplete = max(firstComplete, first)
				sum.finish()
				return err
			})
		}
		if err := group.Wait(); err != nil || firstComplete == q.From {
			return q.From, err
		}
		q.From = firstComplete
	}
}
