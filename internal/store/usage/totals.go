package usage

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// shardReaders is how many shards a query reads at once, so that Redis answers
// for one while another's reply is being decoded.
const shardReaders = 3

// Query selects counts per key. From and To are both included.
type Query struct {
	Category string
	From, To calendar.Day
	// Today decides which days are retained.
	Today calendar.Day
	Filter
}

// KeyCount is the uses of a key.
type KeyCount struct {
	Key   string `json:"key"`
	Count Count  `json:"count"`
}

// Totals are the uses of the selected keys.
type Totals struct {
	// From is the query's, or the first day after it from which all counts are kept.
	From   calendar.Day
	Total  Count
	Active int
	Keys   []KeyCount // most used first, then by key
}

// Totals adds up a range. It returns the top keys, or with 0 all that were used.
func (r *Reader) Totals(ctx context.Context, q Query, top int) (Totals, error) {
	var totals Totals
	var best ranking
	selected := q.matcher()
	from, err := r.walk(ctx, q, func() { totals, best = Totals{}, ranking{top: top} }, func(t *table) shardSum {
		var sums []Count
		return shardSum{
			add: func(_ calendar.Day, c *column) {
				sums = append(sums, make([]Count, len(t.names)-len(sums))...)
				for i, number := range c.numbers {
					sums[number] = sums[number].Add(CountOf(c.counts[i]))
				}
			},
			finish: func() {
				for number, sum := range sums {
					if !sum.IsZero() && selected(t.names[number]) {
						totals.Total = totals.Total.Add(sum)
						totals.Active++
						best.offer(KeyCount{t.names[number], sum})
					}
				}
			},
		}
	})
	best.sortAndTrim()
	totals.From, totals.Keys = from, best.keys
	return totals, err
}

// Daily is the uses of the selected keys by day.
type Daily struct {
	From   calendar.Day // as in Totals
	Counts map[calendar.Day]Count
	// Rows is the number of keys used, added up over the days.
	Rows int
}

// Daily adds up each day of a range. For all keys, DayTotals is quicker and reaches further back.
func (r *Reader) Daily(ctx context.Context, q Query) (Daily, error) {
	var daily Daily
	selected := q.matcher()
	from, err := r.walk(ctx, q, func() { daily = Daily{Counts: map[calendar.Day]Count{}} }, func(t *table) shardSum {
		var wanted []bool
		sums, rows := map[calendar.Day]Count{}, 0
		return shardSum{
			add: func(day calendar.Day, c *column) {
				for _, name := range t.names[len(wanted):] {
					wanted = append(wanted, selected(name))
				}
				var sum Count
				for i, number := range c.numbers {
					if wanted[number] {
						sum, rows = sum.Add(CountOf(c.counts[i])), rows+1
					}
				}
				sums[day] = sum
			},
			finish: func() {
				daily.Rows += rows
				for day, sum := range sums {
					daily.Counts[day] = daily.Counts[day].Add(sum)
				}
			},
		}
	})
	daily.From = from
	return daily, err
}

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
				id := tableID{q.Category, shard}
				t := r.cache.acquire(id)
				defer r.cache.release(id, t)
				for day := range t.columns {
					if retentionDays > 0 && day < oldest {
						t.forget(day)
					}
				}
				sum, first := begin(t), q.From
				err := r.eachColumn(ctx, id, t, summaries[i], func(day calendar.Day, c *column) {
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

// ranking keeps the top keys without sorting the others.
type ranking struct {
	top  int // 0 keeps all
	keys []KeyCount
	full bool // a further key is kept only if it ranks before keys[top-1]
}

func byUse(a, b KeyCount) int {
	if order := b.Count.Cmp(a.Count); order != 0 {
		return order
	}
	return strings.Compare(a.Key, b.Key)
}

func (r *ranking) offer(k KeyCount) {
	if r.full && byUse(k, r.keys[r.top-1]) > 0 {
		return
	}
	r.keys = append(r.keys, k)
	if r.top > 0 && len(r.keys)/2 >= r.top {
		r.sortAndTrim()
	}
}

func (r *ranking) sortAndTrim() {
	slices.SortFunc(r.keys, byUse)
	if r.top > 0 && len(r.keys) >= r.top {
		r.keys, r.full = r.keys[:r.top], true
	}
}
