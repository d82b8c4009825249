package rollup

const (
	// longestFault is the longest run of readings that can be a dip or a spike.
	longestFault = 3
	// radius is how many readings on each side can decide whether a reading is faulty. A fall
	// up to longestFault readings away can mark it, and that fall is explained by readings up
	// to longestFault further on.
	radius = 2 * longestFault
	// windowSize holds a fall's two readings and longestFault on each side.
	windowSize = 2 + 2*longestFault
)

// sample is a reading on its way through the filters.
type sample struct {
	Reading
	period     *Period // nil outside the range
	afterRange bool    // after the range
	faulty     bool
}

// faultFilter takes dips and spikes out of a sequence. It explains each fall by the readings
// around it as they came in, whether or not it has marked those as faulty. So the result for a
// reading depends only on radius readings on each side, and not on where a query began.
type faultFilter struct {
	window       [windowSize]sample // a ring
	seen         int
	checked, out int // how many falls have been checked, and how many samples have been passed on
	// contextOnly is how many samples at the start only serve as neighbours, because
	// what came before them is unknown.
	contextOnly int
}

func (s *faultFilter) at(i int) *sample { return &s.window[uint(i)%windowSize] }

// push adds a sample. Call pop until it fails before the next push.
func (s *faultFilter) push(next *sample) {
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
		s.out++
		switch {
		case s.out <= s.contextOnly:
		case !next.faulty:
			return next
		case next.period != nil:
			next.period.Skipped++
		}
	}
	return nil
}

// checkFall looks at the next two samples. If the second is lower, it marks as faulty the
// shortest run that explains the fall. Between a dip and a spike of the same length, it marks
// the dip.
func (s *faultFilter) checkFall() {
	i := s.checked
	s.checked++
	if i+1 >= s.seen || s.at(i).Value.Cmp(s.at(i+1).Value) <= 0 {
		return
	}
	for n := 1; n <= longestFault; n++ {
		if s.markFaulty(i, i+n+1, -1) || s.markFaulty(i-n, i+1, +1) {
			return
		}
	}
}

// markFaulty marks the run between two samples, and reports whether it did. It does so only if
// the two samples are in order and the whole run lies on one side of both: below them if side
// is -1, and above them if side is +1.
func (s *faultFilter) markFaulty(left, right, side int) bool {
	if left < 0 || right >= s.seen {
		return false
	}
	before, after := s.at(left).Value, s.at(right).Value
	if before.Cmp(after) > 0 {
		return false
	}
	for i := left + 1; i < right; i++ {
		if value := s.at(i).Value; value.Cmp(before) != side || value.Cmp(after) != side {
			return false
		}
	}
	for i := left + 1; i < right; i++ {
		s.at(i).faulty = true
	}
	return true
}
