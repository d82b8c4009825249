package consumption

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"time"
)

// longestSilence is the longest time between two readings of a meter that is still in service.
// Readings that may be missing before a series' first or after its last bear on no row further away.
const longestSilence = 62 * day

// never is beyond all readings, and leaves room to add to it.
const never = math.MaxInt64 / 2

// doubt is a Doubt that is ready for use.
type doubt struct {
	meter, address string
	from, until    int64
	note           notes
}

func millisecond(t time.Time, open int64) int64 {
	if t.IsZero() {
		return open
	}
	return t.UnixMilli()
}

// indexDoubts gives each code a note, and files the doubts by site.
func (p *Plan) indexDoubts(all []Doubt) error {
	p.noteNames, p.doubts = append(slices.Clone(noteNames), DisplacedNote), map[string][]doubt{}
	for _, d := range all {
		bit := slices.Index(p.noteNames, d.Code)
		if bit < 0 {
			bit, p.noteNames = len(p.noteNames), append(p.noteNames, d.Code)
		}
		switch {
		case bit < len(noteNames):
			return fmt.Errorf("a doubt has the code %q, but needs one that is not a note of its own", d.Code)
		case bit >= 64:
			return fmt.Errorf("the doubts have over %d different codes", 64-len(noteNames))
		}
		p.doubts[d.Site] = append(p.doubts[d.Site], doubt{d.Meter, d.Address, millisecond(d.From, -never), millisecond(d.Until, never), 1 << bit})
	}
	return nil
}

func (p *Plan) doubtsOf(s Series) (found []doubt) {
	if len(p.doubts) == 0 {
		return nil
	}
	for _, site := range slices.Compact([]string{"", s.Site}) {
		for _, d := range p.doubts[site] {
			if (d.meter == "" || d.meter == s.Meter) && (d.address == "" || d.address == s.Address) {
				found = append(found, d)
			}
		}
	}
	return found
}

// AddDisplaced says that the series lost a reading from one time to another, both included. Call
// it before AddEarlier.
func (m *Measurement) AddDisplaced(from, until int64) {
	if last := len(m.doubts) - 1; last >= 0 && m.doubts[last].note == noteDisplaced && m.doubts[last].until == from-1 {
		m.doubts[last].until = until
		return
	}
	m.doubts = append(m.doubts, doubt{from: from, until: until, note: noteDisplaced})
}

// Extent returns the times outside which no doubt can touch a finished measurement.
func (m *Measurement) Extent() (from, until int64) {
	from, until = m.from-longestSilence, m.to+longestSilence
	if m.hasSettled && m.hasFirst {
		from = min(from, m.first.time)
	} else if m.hasSettled {
		from = m.first.time
	}
	if m.hasSettled && m.hasLast {
		until = max(until, m.last.time)
	} else if m.hasSettled {
		until = m.last.time
	}
	return from, until
}

// doubtTotals marks the rises between some sound readings that a doubt touches: those that start
// or end with a reading in doubt, and those during which a reading may be missing.
func (m *Measurement) doubtTotals(sound []int) {
	b, last := m.buffer, len(sound)-1
	for _, d := range m.doubts {
		p := sort.Search(len(sound), func(k int) bool { return b.times[sound[k]] >= d.from }) - 1
		q := sort.Search(len(sound), func(k int) bool { return b.times[sound[k]] > d.until })
		if p < last && q > 0 {
			m.mark(b.at[sound[max(p, 0)]], b.at[sound[min(q, last)]], d.note)
		}
	}
}

// doubtUnmeasured marks the time that readings which may be missing would have accounted for.
func (m *Measurement) doubtUnmeasured() {
	for _, d := range m.doubts {
		from, to := m.reachOf(d)
		if m.rules.kind == Interval || !m.hasSettled {
			m.mark(from, to, d.note)
			continue
		}
		if m.hasFirst && d.from <= m.first.time {
			m.mark(from, min(m.first.at, to+longestSilence), d.note)
		}
		if m.hasLast && d.until >= m.last.time {
			m.mark(max(m.last.at, from-longestSilence), to, d.note)
		}
	}
}

// reachOf returns the time that a doubt's readings account for by themselves.
func (m *Measurement) reachOf(d doubt) (from, to int64) {
	// The calendar need not be asked about times far from the range.
	from = min(max(d.from, m.from-2*longestSilence), m.to+2*longestSilence)
	until := min(max(d.until, m.from-2*longestSilence), m.to+2*longestSilence)
	switch {
	case m.rules.kind == Interval:
		start, end, _ := m.grid.interval(from)
		_, lastEnd := m.grid.holding(until)
		return start, max(end, lastEnd)
	case m.rules.stampsStart:
		return m.grid.later(from), m.grid.later(until)
	}
	return from, until
}
