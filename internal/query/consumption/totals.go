package consumption

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/rollup"
	"github.com/tallymeter/tallymeter/schema"
)

// This file measures the kinds whose readings are running totals: register, net and counter.

// settleTotals counts the rises between the buffer's readings, as far as later readings cannot
// change them. isLast says that no more will be added.
func (m *Measurement) settleTotals(isLast bool) {
	b, goesOn := m.buffer, !isLast || !m.hasLast
	m.place(goesOn)
	if isLast && m.countSteady() {
		return
	}
	if goesBack := !m.hasFirst || m.hasDropped; m.rules.kind == Register {
		b.sift(len(b.at), goesBack, goesOn)
	} else {
		b.sound = b.sound[:0]
		for i := range b.at {
			if i > 0 || !goesBack { // the place of the first depends on the reading before it
				b.sound = append(b.sound, i)
			}
		}
	}
	if len(b.sound) > 0 {
		m.countSound()
	}
	switch {
	case !isLast:
		m.dropSettled()
	case m.hasLast && m.hasSettled:
		m.mark(m.last.at, b.at[len(b.at)-1], noteSkipped)
	}
}

// place works out when each new reading counts as taken. That depends on the next reading.
func (m *Measurement) place(goesOn bool) {
	b := m.buffer
	times, count := b.times, len(b.times)
	if goesOn {
		count--
	}
	known, isWhole := &m.grid.cache.placed, len(b.at) == 0 && count > 0
	if isWhole && known.rules == m.rules && len(known.at) == count && slices.Equal(known.times, times) {
		b.at = append(b.at, known.at...)
		return
	}
	for i := len(b.at); i < count; i++ {
		at := times[i]
		if boundary, isNear := m.grid.snap(at); isNear && boundary != at {
			// Of two readings that are equally near, the earlier one takes the boundary.
			own := distance(at, boundary)
			if (i == 0 || own < distance(times[i-1], boundary)) && (i+1 == len(times) || own <= distance(times[i+1], boundary)) {
				at = boundary
			}
		}
		if m.rules.stampsStart {
			if at = m.grid.later(at); i > 0 {
				at = max(at, b.at[i-1])
			}
		}
		b.at = append(b.at, at)
	}
	if isWhole {
		known.rules, known.times, known.at = m.rules, append(known.times[:0], times...), append(known.at[:0], b.at...)
	}
}

// countSound counts the rises between the sound readings that it has not seen before.
func (m *Measurement) countSound() {
	b, sound := m.buffer, m.buffer.sound
	if m.hasSettled {
		seen, _ := slices.BinarySearchFunc(sound, m.last.time, func(i int, time int64) int { return int(min(max(b.times[i]-time, -1), 1)) })
		sound = sound[seen:]
	} else {
		m.first, m.hasSettled = moment{b.times[sound[0]], b.at[sound[0]]}, true
	}
	// Ordinary rises within one segment are counted as one, from the reading at since.
	since, limit := sound[0], int64(0)
	for k, q := range sound[1:] {
		p := sound[k]
		u := use{start: min(b.at[p], b.at[q]-1), end: b.at[q], coversFrom: b.at[p], amount: b.rise(p, q)}
		if q > p+1 {
			u.notes = noteSkipped
		}
		isOwn := u.amount.Sign() < 0 && m.explainFall(&u, p, q)
		counts, isWanted := m.judge(&u), m.overlaps(u.start, u.end)
		if since == p && isWanted && u.start >= m.from {
			limit = m.segmentEnd(u.start)
		}
		if isWanted && u.notes == 0 && u.start == b.at[p] && u.start >= m.from && u.end <= limit {
			continue
		}
		m.countStretch(since, p)
		if since = q; counts && isWanted {
			if !isOwn {
				u.base = b.value(p)
			}
			m.add(&u)
		}
	}
	last := sound[len(sound)-1]
	m.countStretch(since, last)
	m.last = moment{b.times[last], b.at[last]}
	m.doubtTotals(sound)
}

func (m *Measurement) countStretch(p, q int) {
	if b := m.buffer; p != q {
		m.add(&use{start: b.at[p], end: b.at[q], coversFrom: b.at[p], amount: b.rise(p, q)})
	}
}

// explainFall sets the amount and the notes of a use whose second reading is the lower. It reports
// whether the amount was counted from 0.
func (m *Measurement) explainFall(u *use, p, q int) (isFromZero bool) {
	b, rollover := m.buffer, m.rules.rollover
	wrapped := u.amount.Add(rollover)
	switch kind := m.rules.kind; {
	case kind == Counter && b.sign(q) >= 0:
		u.amount, u.notes = b.value(q), u.notes|noteRestart
		// It may have restarted on each day of a long silence, so the new value accounts only for the last.
		if known := max(day, m.rules.length); u.end-u.start > known+known/2 {
			u.start, u.coversFrom = u.end-known, u.end-known
		}
		return true
	case kind == Register && b.value(p).Cmp(rollover) <= 0 && wrapped.Sign() >= 0 && wrapped.Mul(schema.NewDecimal(10, 0)).Cmp(rollover) < 0:
		u.amount, u.notes = wrapped, u.notes|noteWrap
	case kind == Counter || kind == Register:
		u.notes |= noteReset
	}
	return false
}

// dropSettled frees the readings that no later rise depends on.
func (m *Measurement) dropSettled() {
	b, first := m.buffer, 0
	if k := len(b.sound) - 1; m.rules.kind != Register {
		first = max(len(b.at)-2, 0)
	} else {
		for changes := 0; k > 0 && first == 0; k-- {
			if b.compare(b.sound[k], b.sound[k-1]) != 0 {
				changes++
			}
			if changes == rollup.SteadyRises {
				first = b.sound[k-1]
			}
		}
	}
	m.hasDropped = m.hasDropped || first > 0
	// An idle register stays unsettled, but of its equal readings only those at boundaries matter.
	kept := 0
	for i := first; i < len(b.times); i++ {
		isInner := kept > 0 && i+1 < len(b.at) && b.times[i] != m.last.time && b.compare(kept-1, i) == 0 && b.compare(i, i+1) == 0
		if isInner && m.isUncut(b.at[kept-1], b.at[i+1]) {
			continue
		}
		if b.move(i, kept); i < len(b.at) {
			b.at[kept] = b.at[i]
		}
		kept++
	}
	b.at = b.at[:kept-(len(b.times)-len(b.at))]
	b.truncate(kept)
}
