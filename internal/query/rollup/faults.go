package rollup

import "github.com/tallymeter/tallymeter/schema"

// The rules for faults count equal readings in a row as one sample.
const (
	// FaultPasses is how many times dips and spikes are sought. The second pass finds a fault
	// that another fault hid, as in 100, 99999, 101, 99999, 102.
	FaultPasses = 2
	// FaultRadius is how many samples on each side can decide whether a sample is faulty. A fall
	// up to longestFault samples away can mark it, and that fall is explained by samples up
	// to longestFault further on.
	FaultRadius = radius

	// longestFault is the most samples in a row that can be a dip or a spike.
	longestFault = 3
	radius       = 2 * longestFault
	// windowSize holds a fall's two samples and longestFault on each side.
	windowSize = 2 + 2*longestFault
)

// FaultAt looks at the samples i and i+1 of count, whose values it can compare. If the second is
// lower, it returns the shortest run that explains the fall, from start up to end. Between a dip
// and a spike of the same length, it returns the dip. Otherwise start equals end.
func FaultAt(i, count int, compare func(i, j int) int) (start, end int) {
	if i+1 >= count || compare(i, i+1) <= 0 {
		return 0, 0
	}
	// The two samples around a run must be in order, and the whole run must lie on one side of
	// both: below them if side is -1, and above them if side is +1.
	isFault := func(left, right, side int) bool {
		fits := left >= 0 && right < count && compare(left, right) <= 0
		for j := left + 1; fits && j < right; j++ {
			fits = compare(j, left) == side && compare(j, right) == side
		}
		return fits
	}
	for n := 1; n <= longestFault; n++ {
		if isFault(i, i+n+1, -1) {
			return i + 1, i + n + 1
		}
		if isFault(i-n, i+1, +1) {
			return i - n + 1, i + 1
		}
	}
	return 0, 0
}

// stretch is one or more equal readings in a row that belong to the same period.
type stretch struct {
	last       int64 // the time of the last
	count      int64
	period     *Period // nil outside the range
	afterRange bool
}

// sample is one or more equal readings in a row, on their way through the filters.
type sample struct {
	value  schema.Decimal
	first  stretch
	more   []stretch // if the readings span several periods
	faulty bool
}

func (s *sample) extend(next stretch) {
	last := &s.first
	if len(s.more) > 0 {
		last = &s.more[len(s.more)-1]
	}
	if last.period == next.period && last.afterRange == next.afterRange {
		last.last, last.count = next.last, last.count+next.count
	} else {
		s.more = append(s.more, next)
	}
}

func (s *sample) stretches(yield func(stretch) bool) {
	for i, more := 0, yield(s.first); more && i < len(s.more); i++ {
		more = yield(s.more[i])
	}
}

// faultFilter takes dips and spikes out of a sequence. It explains each fall by the samples
// around it as they came in, whether or not it has marked those as faulty. So the result for a
// sample depends only on radius samples on each side, and not on where a query began.
type faultFilter struct {
	window       [windowSize]sample // a ring
	seen         int
	checked, out int // how many falls have been checked, and how many samples have been passed on
	// contextOnly is how many samples at the start only serve as neighbours, because
	// what came before them is unknown.
	contextOnly int
}

func (s *faultFilter) at(i int) *sample { return &s.window[uint(i)%windowSize] }

// push adds a sample, or joins it to an equal one before it. Call pop until it fails before the
// next push.
func (s *faultFilter) push(next *sample) {
	if last := s.at(s.seen - 1); s.seen > 0 && last.value.Cmp(next.value) == 0 {
		// The series' first reading stays apart, since no rise ends with it.
		if s.seen == 1 && last.more == nil && s.contextOnly == 0 {
			last.more = append([]stretch{next.first}, next.more...)
			return
		}
		for part := range next.stretches {
			last.extend(part)
		}
		return
	}
	*s.at(s.seen) = *next
	s.seen++
	if s.seen-s.checked > 1+longestFault {
		s.checkFall()
	}
}

// end says that no sample follows.
func (s *faultFilter) end() {
	for s.checked < s.seen {
		s.checkFall()
	}
	s.checked += longestFault
}

// pop returns the next sound sample that no later fall can mark as faulty, or nil.
func (s *faultFilter) pop() *sample {
	for s.out < s.seen && s.out+longestFault <= s.checked {
		next := s.at(s.out)
		if s.out++; s.out <= s.contextOnly {
			continue
		}
		if !next.faulty {
			return next
		}
		for part := range next.stretches {
			if part.period != nil {
				part.period.Skipped += part.count
			}
		}
	}
	return nil
}

func (s *faultFilter) checkFall() {
	start, end := FaultAt(s.checked, s.seen, func(i, j int) int { return s.at(i).value.Cmp(s.at(j).value) })
	for s.checked++; start < end; start++ {
		s.at(start).faulty = true
	}
}
