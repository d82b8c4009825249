package caveat

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// longestInterval is the longest time between two readings of a meter that is still in service.
const longestInterval = 62 * 24 * time.Hour

// Baseline is the reading from which a series' delta over a range is measured.
type Baseline struct {
	Series
	// Time is that of the delta's first good reading, or math.MinInt64 if the series has no delta.
	Time int64
}

// deltaReach has the times of the readings that a delta may take as taken at the ends of its range.
// They lie in the slots on both sides, unless the app keeps all readings.
type deltaReach struct {
	// Readings from from to baselinesEnd may count at the start, and none from to on counts.
	from, baselinesEnd, to int64
}

func newDeltaReach(q Question, l *format.Layout, keepsAll bool) deltaReach {
	around := func(ms int64) (from, to int64) {
		switch {
		case ms == math.MinInt64 || ms == math.MaxInt64:
			return ms, ms
		case keepsAll:
			return ms, ms + 1
		}
		return l.SlotStart(l.SlotOf(ms) - 1), l.SlotStart(l.SlotOf(ms) + 1)
	}
	var r deltaReach
	r.from, r.baselinesEnd = around(q.From)
	_, r.to = around(q.To)
	return r
}

// restsOn returns the time from which a missing reading could have been a series' baseline.
func (r deltaReach) restsOn(b Baseline) int64 {
	if b.Time >= r.baselinesEnd {
		return math.MinInt64 // the series has no good reading before the range
	}
	return b.Time
}

// touchingDelta is Touching for an answer that takes differences between readings.
//
// Such an answer also rests on the readings at the range's boundaries, and on each
// series' last reading before the range, however old. A reading that is missing
// between that one and the range would have been the baseline. The baselines are
// read only if some cause lies before the range.
func (causes Causes) touchingDelta(q Question, reach deltaReach, baselines iter.Seq2[Baseline, error]) (Causes, error) {
	q.From, q.To = reach.from, reach.to
	if q.From == math.MinInt64 {
		return causes.Touching(q), nil
	}
	touching, before := causes.Touching(q), q
	before.From = math.MinInt64
	earlier := slices.DeleteFunc(causes.Touching(before), func(c Cause) bool {
		// Long after a retention's edge, a series with no earlier reading is taken to be a new meter.
		return q.overlaps(c.Scope) || c.Code == RangeCut && q.From-c.Scope.Until > longestInterval.Milliseconds()
	})
	if len(earlier) == 0 {
		return touching, nil
	}
	slices.SortStableFunc(earlier, func(a, b Cause) int { return cmp.Compare(b.Scope.Until, a.Scope.Until) })
	for b, err := range baselines {
		if err != nil {
			return nil, err
		}
		b.Time = reach.restsOn(b)
		series := Question{Sites: only(b.Site), Meters: only(b.Meter), Addresses: only(b.Address), From: b.Time, To: q.To}
		for i := 0; i < len(earlier) && earlier[i].Scope.Until >= b.Time; {
			if series.overlaps(earlier[i].Scope) {
				touching = append(touching, earlier[i])
				earlier = slices.Delete(earlier, i, i+1)
			} else {
				i++
			}
		}
		if len(earlier) == 0 {
			break
		}
	}
	return touching, nil
}

func only(name string) Names { return Names{OneOf: []string{name}} }
