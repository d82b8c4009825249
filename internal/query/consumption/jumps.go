package consumption

import (
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/schema"
)

// A jump is a rise whose rate is over jumpFactor times that of each of the jumpNeighbours rises
// on either side.
const (
	jumpFactor     = 100
	jumpNeighbours = 50
)

// rise is a change other than 0 that counts. A net register's falls are judged as rises are.
type rise struct {
	start, end int64
	amount     schema.Decimal
	rate       float64 // never negative, and only approximate
}

func magnitude(d schema.Decimal) schema.Decimal {
	if d.Sign() < 0 {
		return schema.Decimal{}.Sub(d)
	}
	return d
}

func approximate(d schema.Decimal) float64 {
	if coef, exp, isNarrow := d.Parts(); isNarrow {
		return float64(coef) * math.Pow10(exp)
	}
	return d.Float64()
}

// dwarfs reports whether r is over jumpFactor times as fast as another rise.
func (r *rise) dwarfs(other *rise) bool {
	if r.rate < 0.999*jumpFactor*other.rate {
		return false
	}
	own := magnitude(r.amount).Mul(schema.NewDecimal(other.end-other.start, 0))
	return own.Cmp(magnitude(other.amount).Mul(schema.NewDecimal(jumpFactor*(r.end-r.start), 0))) > 0
}

// suspect is a rise that has dwarfed all its neighbours so far.
type suspect struct {
	rise
	earlier, later int // how many neighbours it has been compared with
}

// jumpFinder takes a series' rises, oldest first.
type jumpFinder struct {
	recent   [jumpNeighbours]rise // a ring
	seen     int
	suspects []suspect
	// jumps are the suspects that have met all their later neighbours.
	jumps []suspect
}

func (f *jumpFinder) reset() { f.seen, f.suspects, f.jumps = 0, f.suspects[:0], f.jumps[:0] }

// add takes the next rise. Unless isWanted, it serves only as a neighbour.
func (f *jumpFinder) add(start, end int64, amount schema.Decimal, isWanted bool) {
	r := rise{start, end, amount, math.Abs(approximate(amount)) / float64(end-start)}
	if len(f.suspects) > 0 {
		f.trySuspects(&r)
	}
	earlier := min(f.seen, jumpNeighbours)
	for i := 1; isWanted && i <= earlier; i++ {
		isWanted = r.dwarfs(&f.recent[(f.seen-i)%jumpNeighbours])
	}
	if isWanted {
		f.suspects = append(f.suspects, suspect{rise: r, earlier: earlier})
	}
	f.recent[f.seen%jumpNeighbours] = r
	f.seen++
}

func (f *jumpFinder) trySuspects(next *rise) {
	left := f.suspects[:0]
	for _, s := range f.suspects {
		switch s.later++; {
		case !s.dwarfs(next):
		case s.later == jumpNeighbours:
			f.jumps = append(f.jumps, s)
		default:
			left = append(left, s)
		}
	}
	f.suspects = left
}

// finish marks the jumps. It is told whether the series' first and last rises have been added,
// and reports false if it needs more neighbours.
func (f *jumpFinder) finish(t *tally, hasFirst, hasLast bool) bool {
	for _, s := range slices.Concat(f.jumps, f.suspects) {
		if s.earlier < jumpNeighbours && !hasFirst || s.later < jumpNeighbours && !hasLast {
			return false
		}
		if s.earlier+s.later > 0 {
			t.mark(s.start, s.end, noteJump)
		}
	}
	return true
}
