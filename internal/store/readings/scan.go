package readings

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	// maxGuessedBuckets is how many buckets a range may span and still be read
	// without asking which of them exist. That saves a round trip.
	maxGuessedBuckets = 16
	// listedBuckets bounds the reply to that question.
	listedBuckets = 512
	// SoloSlots is about how many slots to fetch at a time for a single scan.
	SoloSlots = 8192
)

// Scan walks some slots of one series, in either direction. Fetch reads ahead
// for many scans at once, and Deliver hands over what was read for one.
type Scan struct {
	reader   *Reader
	keys     keys
	series   string
	backward bool

	from, to    int64   // the times wanted, both included
	low, high   int64   // the slots not yet fetched, both included
	numbers     []int64 // the next buckets to fetch
	moreBuckets bool    // more buckets may follow those
	views       []view  // fetched, not yet delivered
}

// Forward starts a scan from slot low up to slot high.
func (r *Reader) Forward(series string, low, high int64) *Scan {
	return r.scan(series, low, high, false)
}

// Backward starts a scan from slot high down to slot low.
func (r *Reader) Backward(series string, low, high int64) *Scan {
	return r.scan(series, low, high, true)
}

func (r *Reader) scan(series string, low, high int64, backward bool) *Scan {
	s := &Scan{reader: r, keys: r.keysOf(series), series: series, backward: backward, from: -noLimit, to: noLimit}
	return s.aim(low, high)
}

// Within narrows a new scan to the times from from to to, both included. Of a slot with very
// many readings, it then fetches only the blocks that hold those times.
func (s *Scan) Within(from, to int64) *Scan {
	s.from, s.to = from, to
	return s.aim(max(s.low, s.reader.layout.SlotOf(from)), min(s.high, s.reader.layout.SlotOf(to)))
}

// ForEach returns a copy of a new scan for each of some series. That is much cheaper than
// starting a scan for each.
func (s *Scan) ForEach(series []string) []*Scan {
	copies, scans := make([]Scan, len(series)), make([]*Scan, len(series))
	for i, name := range series {
		copies[i], scans[i] = *s, &copies[i]
		copies[i].series, copies[i].keys = name, s.reader.keysOf(name)
	}
	return scans
}

func (s *Scan) aim(low, high int64) *Scan {
	s.low, s.high, s.numbers, s.moreBuckets = low, high, nil, false
	if low > high || s.from > s.to {
		return s
	}
	first, last := s.reader.layout.PlaceOf(low).Bucket, s.reader.layout.PlaceOf(high).Bucket
	if s.moreBuckets = last-first >= maxGuessedBuckets; !s.moreBuckets {
		s.guess(first, last)
	}
	return s
}

// guess takes it that the buckets from first to last exist, which saves asking.
func (s *Scan) guess(first, last int64) {
	s.numbers = make([]int64, last-first+1)
	for i := range s.numbers {
		s.numbers[i] = first + int64(i)
		if s.backward {
			s.numbers[i] = last - int64(i)
		}
	}
}

// Done reports whether the scan has delivered its last slot, or was stopped.
func (s *Scan) Done() bool { return len(s.views) == 0 && len(s.numbers) == 0 && !s.moreBuckets }

// Fetched is the number of slots that wait to be delivered.
func (s *Scan) Fetched() (slots int) {
	for i := range s.views {
		slots += s.views[i].count
	}
	return slots
}

// Fetch reads, for each scan, whole buckets until it has so many slots. It
// takes one round trip, or two if some scan has to ask for its buckets.
func (r *Reader) Fetch(ctx context.Context, slots int, scans ...*Scan) error {
	if err := r.list(ctx, min(slots/r.layout.BucketSlots+3, listedBuckets), scans); err != nil {
		return err
	}
	expected := func(s *Scan) int { return min(len(s.numbers), (slots+2*r.layout.BucketSlots-2)/r.layout.BucketSlots) }
	total := 0
	for _, s := range scans {
		total += expected(s)
	}
	space, views := make([]view, total), make([]*view, 0, total)
	for _, s := range scans {
		waiting := len(s.views)
		if n := expected(s); waiting == 0 {
			s.views, space = space[:0:n], space[n:]
		}
		for fetched := 0; fetched < slots && len(s.numbers) > 0; {
			fetched += s.nextView().count
		}
		for i := waiting; i < len(s.views); i++ {
			views = append(views, &s.views[i])
		}
	}
	return r.fetch(ctx, views)
}

// list asks for the next count buckets of the scans that know of none.
func (r *Reader) list(ctx context.Context, count int, scans []*Scan) error {
	var asking []*Scan
	for _, s := range scans {
		if s.moreBuckets && len(s.numbers) == 0 {
			asking = append(asking, s)
		}
	}
	if asking == nil {
		return nil
	}
	p := r.client.Pipeline()
	replies := make([]*redis.StringSliceCmd, len(asking))
	var (
		low, high int64
		backward  bool
		question  []any // most scans ask the same, of their own keys
	)
	for i, s := range asking {
		if i == 0 || s.low != low || s.high != high || s.backward != backward {
			low, high, backward = s.low, s.high, s.backward
			first, last := r.layout.PlaceOf(low).Bucket, r.layout.PlaceOf(high).Bucket
			if question = []any{"zrange", nil, first, last, "byscore", "limit", 0, count}; backward {
				question[2], question[3] = last, first
				question = append(question, "rev")
			}
		}
		args := slices.Clone(question)
		args[1] = s.keys.buckets(s.series)
		replies[i] = redis.NewStringSliceCmd(ctx, args...)
		_ = p.Process(ctx, replies[i]) // it only queues
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for i, s := range asking {
		s.moreBuckets, s.numbers = len(replies[i].Val()) == count, make([]int64, 0, len(replies[i].Val()))
		for _, member := range replies[i].Val() {
			number, err := strconv.ParseInt(member, 10, 64)
			if err != nil || number < r.layout.PlaceOf(s.low).Bucket || number > r.layout.PlaceOf(s.high).Bucket {
				return fmt.Errorf("the Redis key %q lists %q: %w", s.keys.buckets(s.series), member, format.ErrDamaged)
			}
			s.numbers = append(s.numbers, number)
		}
	}
	return nil
}

// nextView returns the scan's part of its next bucket, which is still to be fetched.
func (s *Scan) nextView() *view {
	l, number := s.reader.layout, s.numbers[0]
	start := l.SlotAt(format.Place{Bucket: number})
	first, last := max(s.low, start), min(s.high, start+int64(l.BucketSlots)-1)
	if s.backward {
		s.high = first - 1
	} else {
		s.low = last + 1
	}
	s.numbers = s.numbers[1:]
	if s.low > s.high {
		s.numbers, s.moreBuckets = nil, false
	}
	s.views = append(s.views, view{BucketID: BucketID{s.series, number}, keys: s.keys, index: int(first - start), count: int(last - first + 1)})
	v := &s.views[len(s.views)-1]
	from, to := s.timesOf(v)
	v.at = from
	if s.backward {
		v.at = to
	}
	return v
}

// timesOf returns the first and last time that the scan wants of a view.
func (s *Scan) timesOf(v *view) (from, to int64) {
	l := s.reader.layout
	first := v.firstSlot(l) + int64(v.index)
	return max(s.from, l.SlotStart(first)), min(s.to, l.SlotStart(first+int64(v.count))-1)
}
