package readings

import (
	"context"
)

// marginRounds bounds the fetches with which Around seeks the readings after a range.
const marginRounds = 3

// Range is a range of times that is to be read with the readings around it.
type Range struct {
	From, To int64 // To is excluded
	// Earliest and Latest bound all readings.
	Earliest, Latest int64
	// Slots is how many slots of the range to fetch at once, and Margin about how many readings
	// after it.
	Slots, Margin int
}

// Around returns two scans for each series. One runs backward from just before the range. The
// other runs from the range's start to the series' end, and has fetched its first part. Where
// both begin in the same block, that is fetched once.
func (r *Reader) Around(ctx context.Context, series []string, at Range) (earlier, onward []*Scan, err error) {
	l, margin := r.layout, int64(at.Margin)
	// The bounds are the same for every series.
	before := r.Backward("", l.SlotOf(at.Earliest), l.SlotOf(at.From-1)).Within(at.Earliest, at.From-1)
	after := r.Forward("", l.SlotOf(at.From), l.SlotOf(at.Latest)).Within(at.From, at.Latest)
	before.expect(before.high-margin, before.high)
	after.expect(after.low, l.SlotOf(at.To)+margin)

	earlier, onward = before.ForEach(series), after.ForEach(series)
	if err := r.Fetch(ctx, at.Slots+at.Margin+1, onward...); err != nil {
		return nil, nil, err
	}
	shared, ahead := make([]view, len(series)), make([]decodedAhead, len(series))
	aheadUntil := min(l.SlotStart(l.SlotOf(at.To)+margin+1)-1, at.Latest)
	for i := range series {
		earlier[i].views = shared[i : i : i+1]
		ahead[i].until = aheadUntil
		earlier[i].share(onward[i], &ahead[i])
	}
	// Without this, each series that ends soon after the range would take a round trip of its own.
	short, slots := onward, at.Margin
	for range marginRounds {
		var still []*Scan
		for _, s := range short {
			if s.wantsMore(at.To, at.Margin) {
				still = append(still, s)
			}
		}
		if short, slots = still, 4*slots; len(short) == 0 {
			break
		}
		if err := r.Fetch(ctx, slots, short...); err != nil {
			return nil, nil, err
		}
	}
	return earlier, onward, nil
}

// expect makes a new scan fetch the buckets of some slots, which must include its first, before
// it asks which others exist.
func (s *Scan) expect(low, high int64) {
	l := s.reader.layout
	first, last := l.PlaceOf(max(low, s.low)).Bucket, l.PlaceOf(min(high, s.high)).Bucket
	if s.moreBuckets && first <= last && last-first < maxGuessedBuckets {
		s.guess(first, last)
	}
}

// share gives a new backward scan its first bucket, if the other scan has fetched all of that.
func (s *Scan) share(other *Scan, ahead *decodedAhead) {
	if len(s.numbers) == 0 || len(other.views) == 0 {
		return
	}
	theirs := &other.views[0]
	if theirs.Number == s.numbers[0] && len(theirs.elements) == 0 && (theirs.kind == kindBlock || theirs.kind == kindNone) {
		v := s.nextView()
		v.kind, v.block, v.low, v.high = theirs.kind, theirs.block, theirs.low, theirs.high
		v.ahead, theirs.ahead = ahead, ahead
	}
}

// wantsMore reports whether a forward scan has fetched up to a time, and seems to hold too few
// readings after it. A wrong estimate costs only time.
func (s *Scan) wantsMore(after int64, readings int) bool {
	l := s.reader.layout
	if len(s.numbers) == 0 && !s.moreBuckets || l.SlotStart(s.low) <= after {
		return false
	}
	for i := len(s.views) - 1; i >= 0 && readings > 0; i-- {
		v := &s.views[i]
		if v.kind == kindBlocks {
			return false
		}
		if v.end(l) <= after {
			break
		}
		if v.kind == kindBlock {
			if first, last, count, err := v.span(l); err == nil && last > after {
				readings -= int(float64(count) * min(float64(last-after)/float64(last-first+1), 1))
			}
		}
		later := l.SlotOf(after) + 1 - v.firstSlot(l) - int64(v.index)
		for _, element := range v.elements[min(max(later, 0), int64(len(v.elements))):] {
			if element != "" {
				readings--
			}
		}
	}
	return readings > 0
}
