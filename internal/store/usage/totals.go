package usage

import (
	"context"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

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
			add: func(_ calendar.Day, c *column) { sums = t.addTo(sums, c) },
			finish: func() {
				for number, sum := range sums {
					if !sum.IsZero() && selected(t.names.at(number)) {
						totals.Total = totals.Total.Add(sum)
						totals.Active++
						best.offer(KeyCount{t.names.at(number), sum})
					}
				}
			},
		}
	})
	best.sortAndTrim()
	totals.From, totals.Keys = from, best.keys
	return totals, err
}

// addTo adds a column to sums, which are by the keys' numbers.
func (t *table) addTo(sums []Count, c *column) []Count {
	sums = extend(sums, t.names.len())
	for number, count := range c.all {
		sums[number] = sums[number].Add(CountOf(count))
	}
	return sums
}

// Counts returns the uses of every key that has any, and the first day that they include.
func (r *Reader) Counts(ctx context.Context, q Query) (counts ByKey[Count], from calendar.Day, err error) {
	from, err = r.walk(ctx, q, func() { counts = newByKey[Count](r.layout) }, func(t *table) shardSum {
		var sums []Count
		return shardSum{
			add: func(_ calendar.Day, c *column) { sums = t.addTo(sums, c) },
			finish: func() {
				present := make([]bool, len(sums))
				for number, sum := range sums {
					present[number] = !sum.IsZero()
				}
				counts.parts[t.shard] = keyedPart[Count]{t.names.snapshot(), sums, present}
			},
		}
	})
	return counts, from, err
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
				for len(wanted) < t.names.len() {
					wanted = append(wanted, selected(t.names.at(len(wanted))))
				}
				var sum Count
				for number, count := range c.all {
					if wanted[number] {
						sum, rows = sum.Add(CountOf(count)), rows+1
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
