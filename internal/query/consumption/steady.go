package consumption

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/rollup"
	"github.com/tallymeter/tallymeter/schema"
)

// This file counts the usual readings, about which no rule has anything to say, with integers alone.
// Its results are those of totals.go and intervals.go, which count all other readings.

const (
	// nearNeighbours is how far from a rise to look for one that shows it is no jump.
	nearNeighbours = 8
	// maxRegular is how many of a run's integers can be added up without overflow.
	maxRegular = 500
)

// isPlain reports whether the buffer's integers alone decide what its readings count for.
func (m *Measurement) isPlain() bool {
	return !m.buffer.isWide && m.rules.maxPerHour.Sign() == 0 && len(m.doubts) == 0
}

// countSteady counts a whole series of running totals, if they never fall and have no jump. It
// reports whether it has done so.
func (m *Measurement) countSteady() bool {
	b := m.buffer
	if !m.isPlain() || m.hasSettled || m.hasDropped || !slices.IsSorted(b.units[:len(b.at)]) {
		return false
	}
	first, last := m.steadyEnds()
	if first >= last || !m.hasOrdinaryRises(first, last) {
		return false
	}
	m.first, m.last, m.hasSettled = moment{b.times[first], b.at[first]}, moment{b.times[last], b.at[last]}, true
	for p, q := first, first+1; p < last && b.at[p] < m.to; p, q = q, q+1 {
		if b.at[q] <= m.from {
			continue
		}
		if b.at[p] >= m.from {
			for limit := m.segmentEnd(b.at[p]); q < last && b.at[q+1] <= limit; {
				q++
			}
		}
		m.add(&use{start: b.at[p], end: b.at[q], coversFrom: b.at[p], base: b.value(p), amount: b.rise(p, q)})
	}
	return true
}

// steadyEnds returns the first and the last reading that no unseen one could prove faulty, or move.
func (m *Measurement) steadyEnds() (first, last int) {
	const shielded = rollup.FaultPasses * rollup.FaultRadius
	units := m.buffer.units
	last = len(m.buffer.at) - 1
	if m.rules.kind != Register {
		if !m.hasFirst {
			first++
		}
		return first, last
	}
	for changes := 0; !m.hasFirst && changes <= shielded && first < last; first++ {
		if units[first] != units[first+1] {
			changes++
		}
	}
	for changes := 0; !m.hasLast && changes < shielded && first < last; last-- {
		if units[last] != units[last-1] {
			changes++
		}
	}
	return first, last
}

// hasOrdinaryRises reports whether each rise takes some time, and each that counts is clearly no jump.
func (m *Measurement) hasOrdinaryRises(first, last int) bool {
	at, units := m.buffer.at, m.buffer.units
	for i := first; i < last; i++ {
		if at[i+1] <= at[i] {
			return false
		}
		if units[i+1] == units[i] || !m.overlaps(at[i], at[i+1]) {
			continue
		}
		rise, length, isOrdinary := float64(units[i+1]-units[i]), float64(at[i+1]-at[i]), false
		for j := max(i-nearNeighbours, first); j < min(i+nearNeighbours, last) && !isOrdinary; j++ {
			isOrdinary = j != i && rise*float64(at[j+1]-at[j]) < 0.999*jumpFactor*float64(units[j+1]-units[j])*length
		}
		if !isOrdinary {
			return false
		}
	}
	return true
}

// regularEnd returns the index up to which the amounts from i on fill one interval after another,
// and none is far above the one before it.
func (m *Measurement) regularEnd(i, count int) int {
	b, s, length := m.buffer, &m.intervals, m.rules.length
	stamp := s.end
	if !m.rules.stampsStart {
		stamp += length
	}
	if b.times[i] != stamp || s.counted <= 2 || s.end-s.start != length || s.coveredUntil != s.end ||
		day%length != 0 || !m.isPlain() || len(b.jumps.suspects) > 0 {
		return i
	}
	// Boundaries are evenly spaced only until the clocks change.
	until := int64(never)
	if _, change := m.plan.calendar.Time(s.start).ZoneBounds(); !change.IsZero() {
		until = change.UnixMilli()
	}
	if before, _ := m.grid.around(s.end); before != s.end {
		return i
	}
	before := max(b.units[i-1], -b.units[i-1])
	for count = min(count, i+maxRegular); i < count && b.times[i] == stamp && stamp+2*length < until; i, stamp = i+1, stamp+length {
		if amount := max(b.units[i], -b.units[i]); amount > jumpFactor*before {
			break
		} else if amount > 0 {
			before = amount
		}
	}
	return i
}

// countRegular counts the amounts from one index up to its regularEnd.
func (m *Measurement) countRegular(first, end int) {
	b, s, length := m.buffer, &m.intervals, m.rules.length
	origin := s.end
	startOf := func(i int) int64 { return origin + int64(i-first)*length }
	for p, q := first, first+1; p < end; p, q = q, q+1 {
		sum := b.units[p]
		if start := startOf(p); start >= m.from && start < m.to {
			for limit := m.segmentEnd(start); q < end && startOf(q+1) <= limit; q++ {
				sum += b.units[q]
			}
		}
		m.add(&use{start: startOf(p), end: startOf(q), coversFrom: startOf(p), amount: schema.NewDecimal(sum, b.exp)})
	}
	// Only the latest amounts can be neighbours of a later one.
	oldest := end
	for found := 0; oldest > first && found < jumpNeighbours; oldest-- {
		if b.units[oldest-1] != 0 {
			found++
		}
	}
	for i := oldest; i < end; i++ {
		if b.units[i] != 0 {
			b.jumps.add(startOf(i), startOf(i+1), b.value(i), false)
		}
	}
	s.start, s.end, s.coveredUntil, s.counted = startOf(end-1), startOf(end), startOf(end), s.counted+end-first
	m.last = moment{b.times[end-1], s.end}
}
