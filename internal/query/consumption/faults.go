package consumption

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/rollup"
)

// sift sets b.sound to the indexes of those of a register's first count readings that are no
// false zero, dip or spike. Where the series goes on beyond an end of the buffer, it also leaves
// out the readings that unseen ones could prove faulty.
func (b *buffer) sift(count int, goesBack, goesOn bool) {
	b.sound = b.sound[:0]
	isPositive := false
	for i := range count {
		if sign := b.sign(i); sign != 0 || !isPositive {
			b.sound, isPositive = append(b.sound, i), sign > 0
		}
	}
	var front, back int
	if goesBack {
		front = rollup.FaultRadius
	}
	if goesOn {
		back = rollup.FaultRadius
	}
	// One more run goes at the front, since it may be zeros that follow a positive reading.
	extra := min(front, 1)
	if falls := b.findRuns(); !falls {
		b.keepRuns(rollup.FaultPasses*front+extra, rollup.FaultPasses*back, nil)
		return
	}
	for range rollup.FaultPasses {
		b.keepRuns(front+extra, back, b.faultyRuns())
		b.findRuns()
		extra = 0
	}
}

// findRuns sets b.runs to where in b.sound each run of equal readings starts, and then to its
// length. It reports whether any run is lower than the one before.
func (b *buffer) findRuns() (falls bool) {
	b.runs = b.runs[:0]
	for k, i := range b.sound {
		order := 1
		if k > 0 {
			order = b.compare(i, b.sound[k-1])
		}
		if order != 0 {
			b.runs, falls = append(b.runs, k), falls || order < 0
		}
	}
	b.runs = append(b.runs, len(b.sound))
	return falls
}

func (b *buffer) faultyRuns() []bool {
	faulty := make([]bool, len(b.runs)-1)
	compare := func(i, j int) int { return b.compare(b.sound[b.runs[i]], b.sound[b.runs[j]]) }
	for i := range faulty {
		for run, end := rollup.FaultAt(i, len(faulty), compare); run < end; run++ {
			faulty[run] = true
		}
	}
	return faulty
}

// keepRuns takes so many runs off each end of b.sound, and the faulty ones out of it.
func (b *buffer) keepRuns(front, back int, faulty []bool) {
	end := len(b.runs) - 1 - back
	switch {
	case front >= end:
		b.sound = b.sound[:0]
	case !slices.Contains(faulty, true):
		b.sound = append(b.sound[:0], b.sound[b.runs[front]:b.runs[end]]...)
	default:
		kept := b.sound[:0]
		for run := front; run < end; run++ {
			if !faulty[run] {
				kept = append(kept, b.sound[b.runs[run]:b.runs[run+1]]...)
			}
		}
		b.sound = kept
	}
}
