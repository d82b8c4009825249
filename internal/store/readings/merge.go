package readings

import (
	"container/heap"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// A merge reads about firstMembers at first, over all its ranges, and
// doubles that up to maxMembers as the caller goes on asking.
const (
	firstMembers   = 1024
	maxMembers     = 16384
	commandMembers = 1000
)

// indexRange is a range of one shard's index.
type indexRange struct {
	key       string
	from, to  string   // what is still to be read, as ZRANGE takes it
	members   []string // read and not yet merged, spelled for the search's order
	exhausted bool
}

// merge yields the members of some ranges of an index as one sorted sequence. The filter is
// applied after the merge. Otherwise a shard with no match would be read to its end for every
// page.
func (q *search) merge(ctx context.Context, by By, indexRanges []*indexRange, yield func(member string) bool) error {
	for held := firstMembers; len(indexRanges) > 0; held = min(2*held, maxMembers) {
		if err := q.refill(ctx, by, indexRanges, min(max(held/len(indexRanges), 4), commandMembers)); err != nil {
			return err
		}
		h := byHead(slices.DeleteFunc(indexRanges, func(s *indexRange) bool { return len(s.members) == 0 }))
		heap.Init(&h)
		for len(h) > 0 {
			s := h[0]
			if !yield(s.members[0]) {
				return nil
			}
			s.members = s.members[1:]
			if len(s.members) > 0 {
				heap.Fix(&h, 0)
			} else if s.exhausted {
				heap.Pop(&h)
			} else {
				break
			}
		}
		indexRanges = h
	}
	return nil
}

// refill reads count more members for each range that runs low.
func (q *search) refill(ctx context.Context, by By, indexRanges []*indexRange, count int) error {
	low := slices.DeleteFunc(slices.Clone(indexRanges), func(s *indexRange) bool { return s.exhausted || len(s.members) > count/2 })
	for chunk := range slices.Chunk(low, pipelineCommands) {
		p, pages := q.client.Pipeline(), make([]*redis.StringSliceCmd, len(chunk))
		for i, s := range chunk {
			pages[i] = p.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.key, ByLex: true, Start: s.from, Stop: s.to, Count: int64(count)})
		}
		for shard := range q.layout.Shards {
			q.erased.queue(ctx, p, shard)
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
		for i, s := range chunk {
			page := pages[i].Val()
			s.exhausted = len(page) < count
			if !s.exhausted {
				s.from = "(" + page[count-1]
			}
			s.members = slices.Grow(s.members, len(page))
			for _, member := range page {
				s.members = append(s.members, by.convert(member, q.order))
			}
		}
	}
	return nil
}

// byHead is a heap of ranges that have members.
type byHead []*indexRange

func (h byHead) Len() int           { return len(h) }
func (h byHead) Less(i, j int) bool { return h[i].members[0] < h[j].members[0] }
func (h byHead) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byHead) Push(s any)        { *h = append(*h, s.(*indexRange)) }

func (h *byHead) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
