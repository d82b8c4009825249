package rollup

const (
	// longestFault is the longest run of readings that can be a dip or a spike.
	longestFault = 3
	// reach is how many readings on either side decide a reading's fate: a fall
	// up to longestFault away can blame it, and looks as far again.
	reach = 2 * longestFault
	// windowSize holds a fall's two readings and longestFault on each side.
	windowSize = 2 + 2*longestFault
)

// sample is a reading on its way through the sieves.
type sample struct {
	Reading
	period *Period // nil outside the range
	late   bool    // after the range
	faulty bool
}

// sieve takes dips and spikes out of a sequence. It judges each fall by the
// readings around it as they came in, never by earlier verdicts. So a verdict
// depends on reach readings each way, and not on where a query began.
type sieve struct {
	window      [windowSize]sample // a ring
	seen        int
	judged, out int // how many falls have been judged, and samples passed on
	// blind is how many samples at the start only serve as neighbours, because
	// what came before them is unknown.
	blind int
}

func (s *sieve) at(i int) *sample { return &s.window[uint(i)%windowSize] }

// push adds a sample. Call pop until it fails before the next push.
func (s *sieve) push(next *sample) {
	*s.at(s.seen) = *next
	s.seen++
	if s.seen-s.judged > 1+longestFault {
		s.judge()
	}
}

// end says that no sample follows.
func (s *sieve) end() {
	for s.judged < s.seen {
		s.judge()
	}
	s.judged += longestFault
}

// pop returns the next sound sample that no later fall can blame, or nil.
func (s *sieve) pop() *sample {
	for s.out < s.seen && s.out+longestFault <= s.judged {
		next := s.at(s.out)
		switch s.out++; {
		case s.out <= s.blind:
		case !next.faulty:
			return next
		case next.period != nil:
			next.period.Skipped++
		}
	}
	return nil
}

// judge looks at the next two samples. If the second is lower, it blames the
// shortest run that explains the fall, and a dip before a spike.
func (s *sieve) judge() {
	i := s.judged
	s.judged++
	if i+1 >= s.seen || s.at(i).Value.Cmp(s.at(i+1).Value) <= 0 {
		return
	}
	for n := 1; n <= longestFault; n++ {
		if s.blame(i, i+n+1, -1) || s.blame(i-n, i+1, +1) {
			return
		}
	}
}

// blame marks the run between two samples, if those are in order and all of it
// lies to one side of both: below for -1, above for +1.
func (s *sieve) blame(left, right, side int) bool {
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
