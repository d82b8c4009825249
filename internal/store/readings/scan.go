package readings

import (
	"context"
	"fmt"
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

// Reading is the content of a slot that is neither empty nor erased.
type Reading struct {
	Slot int64
	Time int64 // Unix milliseconds
	format.Content
}

// Scan walks some slots of one series, in either direction. Fetch reads ahead
// for many scans at once, and Deliver hands over what was read for one.
type Scan struct {
	reader   *Reader
	keys     keys
	series   string
	backward bool

	low, high   int64       // the slots not yet fetched, both included
	numbers     []int64     // the next buckets to fetch
	moreBuckets bool        // more buckets may follow those
	ranges      []listRange // fetched, not yet delivered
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
	s := &Scan{reader: r, keys: r.keysOf(series), series: series, backward: backward, low: low, high: high}
	if low > high {
		return s
	}
	first, last := r.layout.PlaceOf(low).Bucket, r.layout.PlaceOf(high).Bucket
	s.moreBuckets = last-first >= maxGuessedBuckets
	if s.moreBuckets {
		return s
	}
	s.numbers = make([]int64, last-first+1)
	for i := range s.numbers {
		s.numbers[i] = first + int64(i)
		if backward {
			s.numbers[i] = last - int64(i)
		}
	}
	return s
}

// Done reports whether the scan has delivered its last slot, or was stopped.
func (s *Scan) Done() bool { return len(s.ranges) == 0 && len(s.numbers) == 0 && !s.moreBuckets }

// Fetched is the number of slots that wait to be delivered.
func (s *Scan) Fetched() (slots int) {
	for i := range s.ranges {
		slots += s.ranges[i].count
	}
	return slots
}

// Fetch reads, for each scan, whole buckets until it has so many slots. It
// takes one round trip, or two if some scan has to ask for its buckets.
func (r *Reader) Fetch(ctx context.Context, slots int, scans ...*Scan) error {
	if err := r.list(ctx, min(slots/r.layout.BucketSlots+3, listedBuckets), scans); err != nil {
		return err
	}
	p := r.client.Pipeline()
	for _, s := range scans {
		for fetched := 0; fetched < slots && len(s.numbers) > 0; {
			fetched += s.queue(ctx, p)
		}
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for _, s := range scans {
		for i := range s.ranges {
			s.ranges[i].retryRefused(ctx, p)
		}
	}
	return ledger.Exec(ctx, p)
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
	for i, s := range asking {
		first, last := r.layout.PlaceOf(s.low).Bucket, r.layout.PlaceOf(s.high).Bucket
		args := []any{"zrange", s.keys.buckets(s.series), first, last, "byscore", "limit", 0, count, "rev"}
		if s.backward {
			args[2], args[3] = last, first
		} else {
			args = args[:len(args)-1]
		}
		replies[i] = redis.NewStringSliceCmd(ctx, args...)
		_ = p.Process(ctx, replies[i]) // it only queues
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for i, s := range asking {
		s.moreBuckets = len(replies[i].Val()) == count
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

// queue asks for the scan's part of its next bucket, and returns that part's length.
func (s *Scan) queue(ctx context.Context, p redis.Pipeliner) int {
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
	s.ranges = append(s.ranges, queueRange(ctx, p, s.keys.bucket(s.series, number), first, int(first-start), int(last-first+1)))
	return int(last - first + 1)
}

// Deliver hands the fetched readings to yield, which must copy what it keeps
// of the struct. If yield returns false, the scan is done.
func (s *Scan) Deliver(ctx context.Context, yield func(*Reading) bool) error {
	buffer := elementBuffers.Get().(*[]string)
	defer elementBuffers.Put(buffer)
	ranges, reading := s.ranges, new(Reading)
	s.ranges = nil
	for i := range ranges {
		part := &ranges[i]
		elements, err := part.elements((*buffer)[:0])
		if err != nil {
			return err
		}
		*buffer = elements
		for at := range elements {
			if s.backward {
				at = len(elements) - 1 - at
			}
			e := format.Element(elements[at])
			if !e.IsReading() {
				continue
			}
			if err := s.decode(ctx, e, part.slot+int64(at), reading); err != nil {
				return fmt.Errorf("element %d of the Redis list %q: %w", part.index+at, part.key, err)
			}
			if !yield(reading) {
				s.numbers, s.moreBuckets = nil, false
				return nil
			}
		}
	}
	return nil
}

func (s *Scan) decode(ctx context.Context, e format.Element, slot int64, into *Reading) (err error) {
	var shape *format.Shape
	if id, needed := e.Shape(); needed {
		if shape, err = s.reader.shape(ctx, s.keys, id); err != nil {
			return err
		}
	}
	l, offset := s.reader.layout, e.Offset()
	into.Slot, into.Time = slot, l.SlotStart(slot)+offset
	if offset != 0 && into.Time >= l.SlotStart(slot+1) {
		return format.ErrDamaged
	}
	into.Content, err = e.Decode(shape)
	return err
}

// Finish delivers and fetches until the scan is done.
func (s *Scan) Finish(ctx context.Context, yield func(*Reading) bool) error {
	for slots := SoloSlots / 16; ; slots = min(4*slots, SoloSlots) { // many scans end soon
		if err := s.Deliver(ctx, yield); err != nil || s.Done() {
			return err
		}
		if err := s.reader.Fetch(ctx, slots, s); err != nil {
			return err
		}
	}
}
