package readings

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	// maxSortedSeries is the most series that a search sorts in memory for each page. With
	// more, it walks the index that has the wanted order, although that index does not narrow
	// the search.
	maxSortedSeries = 5000
	// pipelineCommands bounds one pipeline of index commands.
	pipelineCommands = 2048
)

// Find yields the names of the matching series, in an order, until yield
// returns false. Unless after is "", it starts behind the series of that name,
// at a cost that does not depend on how many come before.
func (r *Reader) Find(ctx context.Context, filter Filter, order By, after string, yield func(name string) bool) error {
	q := search{Reader: r, filter: filter.escaped(), order: order, erased: erasedOnly{reader: r, shards: map[int]*redis.StringSliceCmd{}}}
	q.narrows = slices.ContainsFunc(filter[:], func(c Condition) bool { return c.named() || c.Prefix != "" })
	var failure error
	q.yield = func(name string) bool {
		var erased bool
		erased, failure = q.erased.has(ctx, name)
		return failure == nil && (erased || yield(name))
	}
	if after != "" {
		q.after = BySite.convert(after, order)
	}
	if err := q.run(ctx); err != nil {
		return err
	}
	return failure
}

// run chooses the cheapest way to search.
func (q *search) run(ctx context.Context) error {
	f, order := &q.filter, q.order
	if n := len(f[BySite].OneOf) * len(f[ByMeter].OneOf) * len(f[ByAddress].OneOf); n > 0 && n <= pipelineCommands {
		return q.lookUp(ctx)
	}
	if order == BySite {
		// For one meter or address, its index is in the order of names too.
		for _, by := range [...]By{BySite, ByAddress, ByMeter} {
			if f[by].named() {
				return q.merge(ctx, by, q.indexRanges(by, q.resume), q.offer)
			}
		}
	}
	for by, c := range f {
		if By(by) == order || !c.named() && c.Prefix == "" {
			continue
		}
		if done, err := q.sortIfFew(ctx, By(by)); done || err != nil {
			return err
		}
	}
	return q.merge(ctx, order, q.indexRanges(order, q.resume), q.offer)
}

type search struct {
	*Reader
	filter  Filter
	narrows bool // whether the filter has any condition
	order   By
	after   string // a member of the order's index, or ""
	erased  erasedOnly
	yield   func(name string) bool
}

// offer yields a member of the order's index, if it is wanted.
func (q *search) offer(member string) bool {
	return member <= q.after || q.narrows && !q.filter.matches(q.order.parts(member)) || q.yield(q.order.convert(member, BySite))
}

func (q *search) offerSorted(members []string) {
	slices.Sort(members)
	for _, member := range members {
		if !q.offer(member) {
			return
		}
	}
}

// lookUp asks each fully named series' own shard whether it exists.
func (q *search) lookUp(ctx context.Context) error {
	p, scores := q.client.Pipeline(), map[string]*redis.FloatCmd{}
	for _, site := range q.filter[BySite].OneOf {
		for _, meter := range q.filter[ByMeter].OneOf {
			for _, address := range q.filter[ByAddress].OneOf {
				name := BySite.member(parts{site, meter, address})
				scores[name] = p.ZScore(ctx, q.keysOf(name).bySite(), name)
				q.erased.queue(ctx, p, q.layout.ShardOf([]byte(name)))
			}
		}
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	var members []string
	for name, score := range scores {
		if score.Err() == nil {
			members = append(members, BySite.convert(name, q.order))
		}
	}
	q.offerSorted(members)
	return nil
}

// sortIfFew answers from an index in another order, if that narrows the search enough.
func (q *search) sortIfFew(ctx context.Context, by By) (done bool, err error) {
	var filled []*indexRange
	total := int64(0)
	for chunk := range slices.Chunk(q.indexRanges(by, nil), pipelineCommands) {
		p, counts := q.client.Pipeline(), make([]*redis.IntCmd, len(chunk))
		for i, s := range chunk {
			counts[i] = p.ZLexCount(ctx, s.key, s.from, s.to)
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return false, err
		}
		for i, count := range counts {
			total += count.Val()
			if total > maxSortedSeries {
				return false, nil
			}
			if count.Val() > 0 {
				filled = append(filled, chunk[i])
			}
		}
	}
	members := make([]string, 0, total)
	err = q.merge(ctx, by, filled, func(member string) bool {
		members = append(members, member)
		return true
	})
	if err == nil {
		q.offerSorted(members)
	}
	return true, err
}

// indexRanges returns the ranges of all shards' indexes that can hold a match. If lowest is
// given, it returns the member at which the range of a prefix may begin, so that a later page
// skips the earlier ones.
func (q *search) indexRanges(by By, lowest func(by By, prefix string) string) []*indexRange {
	var all []*indexRange
	for _, prefix := range q.filter.prefixes(by) {
		from, to := prefix, prefix+Beyond
		if lowest != nil && q.after != "" {
			from = max(from, lowest(by, prefix))
		}
		if from >= to {
			continue
		}
		for shard := range q.layout.Shards {
			all = append(all, &indexRange{key: by.index(keysOf(q.layout, shard)), from: "[" + from, to: "(" + to})
		}
	}
	return all
}

// resume returns a member at or just before the first one that follows q.after.
func (q *search) resume(by By, prefix string) string {
	if by == q.order {
		return q.after
	}
	value, _, _ := strings.Cut(prefix, format.Separator)
	p := BySite.parts(q.after)
	switch {
	case by == ByMeter && value < p[ByMeter]:
		p[ByAddress] = Beyond // this meter is done with that site
	case by == ByMeter && value > p[ByMeter]:
		p[ByAddress] = ""
	}
	p[by] = value
	return by.member(p)
}
