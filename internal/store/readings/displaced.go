package readings

// In an app that keeps one reading for each slot, a slot has lost a record once it has been sent
// two of different times. That does not depend on their order, on batches or on replays. The
// flush marks such a slot in the same step as it writes the data.
//
// A shard's marks are the members of one sorted set, with all scores 0. A bucket has at most two
// marks, one for each source of the records that lost:
//
//	series, 0, the bucket's number plus bucketBias in decimal, "s" or "b", ":", a bit for each slot

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	// bucketBias gives every bucket's number bucketDigits digits, so that marks sort by it.
	bucketBias   = 2e12
	bucketDigits = 13
	// markPage is how many marks are read or removed at a time.
	markPage = 500
)

// Mark says which slots of one bucket have lost a reading or an erase to another.
type Mark struct {
	BucketID
	// FromStream is false if the records that lost were a backfill's rows.
	FromStream bool
	Slots      []int64 // in rising order; at least one

	member string
}

// markPrefix begins both marks of a bucket.
func markPrefix(b BucketID) string {
	return b.Series + format.Separator + strconv.FormatInt(b.Number+bucketBias, 10)
}

// newMark is what one call adds to a mark.
type newMark struct {
	bucket     BucketID
	fromStream bool
	indexes    []int
}

// addMarks adds the arguments of plan_displaced to a call.
func addMarks(c *ledger.Call, k keys, marks []newMark) {
	c.Key(k.displaced())
	c.Arg(len(marks))
	for _, m := range marks {
		c.Arg(m.bucket.member(), m.fromStream, len(m.indexes))
		for _, index := range m.indexes {
			c.Arg(index)
		}
	}
}

func (r *Reader) parseMarks(k keys, members []string) ([]Mark, error) {
	marks := make([]Mark, len(members))
	for i, member := range members {
		parts := strings.SplitN(member, format.Separator, 4)
		rest := parts[len(parts)-1]
		head, bits, _ := strings.Cut(rest, ":")
		number, err := strconv.ParseInt(strings.TrimRight(head, "sb"), 10, 64)
		m := Mark{FromStream: strings.HasSuffix(head, "s"), member: member}
		m.BucketID = BucketID{strings.Join(parts[:len(parts)-1], format.Separator), number - bucketBias}
		for index := range min(8*len(bits), r.layout.BucketSlots) {
			if bits[index/8]>>(index%8)&1 == 1 {
				m.Slots = append(m.Slots, m.firstSlot(r.layout)+int64(index))
			}
		}
		if err != nil || len(parts) != 4 || len(head) != bucketDigits+1 || m.Slots == nil {
			return nil, damaged(k.displaced(), format.ErrDamaged)
		}
		marks[i] = m
	}
	return marks, nil
}

// CountMarks returns the number of marks in each shard.
func (r *Reader) CountMarks(ctx context.Context) ([]int64, error) {
	replies, err := ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.IntCmd {
		return p.ZCard(ctx, keysOf(r.layout, shard).displaced())
	})
	counts := make([]int64, len(replies))
	for shard, reply := range replies {
		counts[shard] = reply.Val()
	}
	return counts, err
}

// SlotRange is a series' slots from Low to High, both included.
type SlotRange struct {
	Series    string
	Low, High int64
}

// MarksIn returns the marks that have a slot in one of some ranges. Of each range it returns
// all, or else at least the first few. It takes one round trip.
func (r *Reader) MarksIn(ctx context.Context, ranges []SlotRange, few int) (found []Mark, err error) {
	const outside = 2 // the marks of a range's first bucket may have only earlier slots
	p, replies := r.client.Pipeline(), make([]*redis.StringSliceCmd, len(ranges))
	for i, q := range ranges {
		name := func(bucket int64) string { return markPrefix(BucketID{q.Series, bucket}) }
		replies[i] = p.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: r.keysOf(q.Series).displaced(), ByLex: true, Count: int64(few + outside + 1),
			Start: "[" + name(r.layout.PlaceOf(q.Low).Bucket), Stop: "(" + name(r.layout.PlaceOf(q.High).Bucket+1),
		})
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	for i, q := range ranges {
		marks, err := r.parseMarks(r.keysOf(q.Series), replies[i].Val())
		if err != nil {
			return nil, err
		}
		for _, m := range marks {
			if at, _ := slices.BinarySearch(m.Slots, q.Low); at < len(m.Slots) && m.Slots[at] <= q.High {
				found = append(found, m)
			}
		}
	}
	return found, nil
}

// EachMark hands a shard's marks to take, a page at a time, until it returns false or fails.
func (r *Reader) EachMark(ctx context.Context, shard int, take func([]Mark) (more bool, err error)) error {
	k := keysOf(r.layout, shard)
	for start := "-"; ; {
		p := r.client.Pipeline()
		page := p.ZRangeArgs(ctx, redis.ZRangeArgs{Key: k.displaced(), ByLex: true, Start: start, Stop: "+", Count: markPage})
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
		marks, err := r.parseMarks(k, page.Val())
		if err != nil {
			return err
		}
		if more, err := take(marks); !more || err != nil || len(marks) < markPage {
			return err
		}
		start = "(" + marks[len(marks)-1].member
	}
}

// RemoveMark removes a mark, unless it has grown since it was read.
func (r *Reader) RemoveMark(ctx context.Context, m Mark) error {
	return r.client.ZRem(ctx, r.keysOf(m.Series).displaced(), m.member).Err()
}

// RemoveMarks removes those of a shard's marks for which isOver returns true.
func (r *Reader) RemoveMarks(ctx context.Context, shard int, isOver func(Mark) bool) error {
	return r.EachMark(ctx, shard, func(marks []Mark) (bool, error) {
		var members []any
		for _, m := range marks {
			if isOver(m) {
				members = append(members, m.member)
			}
		}
		if members == nil {
			return true, nil
		}
		return true, r.client.ZRem(ctx, keysOf(r.layout, shard).displaced(), members...).Err()
	})
}

// replaceMarkSource replaces a mark, unless it has grown since it was read. An empty one is no mark.
const replaceMarkSource = `
if redis.call('ZREM', KEYS[1], ARGV[1]) == 1 and ARGV[2] ~= '' then redis.call('ZADD', KEYS[1], 0, ARGV[2]) end
return 0`

// unmarkSlots takes the slots of some ranges out of a shard's marks. Each range begins with a
// bucket and ends within it.
func (w Rewriter) unmarkSlots(ctx context.Context, k keys, ranges []SlotRange) error {
	ranges = slices.DeleteFunc(ranges, func(r SlotRange) bool { return r.High < r.Low })
	marks, err := w.Reader.MarksIn(ctx, ranges, 0)
	if err != nil {
		return err
	}
	p := w.Reader.client.Pipeline()
	for _, m := range marks {
		r := ranges[slices.IndexFunc(ranges, func(r SlotRange) bool { return r.Series == m.Series })]
		member, bitsAt := []byte(m.member), len(markPrefix(m.BucketID))+len("s:")
		for _, slot := range m.Slots {
			if index := int(slot - r.Low); slot <= r.High {
				member[bitsAt+index/8] &^= 1 << (index % 8)
			}
		}
		if m.Slots[len(m.Slots)-1] <= r.High {
			member = nil
		}
		p.Eval(ctx, replaceMarkSource, []string{k.displaced()}, m.member, string(member))
	}
	return ledger.Exec(ctx, p)
}
