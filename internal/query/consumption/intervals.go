package consumption

// This file measures the kind interval.

// intervalState is what one interval's place depends on, of the intervals before it.
type intervalState struct {
	next         int // the index in the buffer of the first reading that has not been counted
	counted      int
	start, end   int64 // of the latest interval
	coveredUntil int64
}

// settleIntervals counts the buffer's amounts. isLast says that no more will be added.
func (m *Measurement) settleIntervals(isLast bool) {
	b, s := m.buffer, &m.intervals
	count := len(b.times)
	if !isLast || !m.hasLast {
		count-- // an interval's place depends on the next reading
	}
	for s.next < count {
		if end := m.regularEnd(s.next, count); end > s.next {
			m.countRegular(s.next, end)
			s.next = end
		} else {
			m.countInterval(s.next)
			s.next++
		}
	}
	if first := s.next - 1; !isLast && first > 0 {
		b.move(first, 0)
		b.move(first+1, 1)
		b.truncate(2)
		s.next = 1
	}
}

func (m *Measurement) countInterval(i int) {
	b, s := m.buffer, &m.intervals
	u := use{amount: b.value(i)}
	u.start, u.end = m.placeInterval(i)
	if !m.hasSettled {
		m.first, m.hasSettled, s.coveredUntil = moment{b.times[i], u.start}, true, u.start
	} else if s.end-u.start > m.rules.slack() {
		u.notes = noteRepeat
		m.mark(s.start, s.end, noteRepeat)
	}
	s.start, s.end, u.coversFrom, m.last = u.start, u.end, s.coveredUntil, moment{b.times[i], u.end}
	// The first two lie before the range, and their places may depend on readings that were not read.
	if s.counted++; s.counted <= 2 && !m.hasFirst {
		return
	}
	if m.judge(&u) {
		m.add(&u)
		s.coveredUntil = max(s.coveredUntil, u.end)
	}
	for _, d := range m.doubts {
		if d.from <= b.times[i] && b.times[i] <= d.until {
			m.mark(u.start, u.end, d.note)
		}
	}
}

// placeInterval returns the interval of a reading's amount. A reading away from the boundaries has
// an interval of its own, as a gas day's has, unless that would overlap a neighbour's. Then it is
// taken for a late or an extra reading of the grid's interval that holds it.
func (m *Measurement) placeInterval(i int) (start, end int64) {
	times, slack := m.buffer.times, m.rules.slack()
	start, end, isOnGrid := m.grid.interval(times[i])
	if isOnGrid {
		return start, end
	}
	for _, j := range [...]int{i - 1, i + 1} {
		if j < 0 || j == len(times) {
			continue
		}
		if otherStart, otherEnd, _ := m.grid.interval(times[j]); min(end, otherEnd)-max(start, otherStart) > slack {
			return m.grid.holding(times[i])
		}
	}
	if before := m.intervals.end; m.hasSettled && distance(start, before) <= slack && before < end {
		start = before
	}
	return start, end
}
