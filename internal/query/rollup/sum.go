package rollup

import (
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// Sum is an exact sum that takes one integer addition for as long as it can. The zero value is 0.
type Sum struct {
	units int64
	exp   int
	rest  *schema.Decimal // what did not fit units, or nil
}

// Add adds units × 10^exp.
func (s *Sum) Add(units int64, exp int) {
	if !s.addIfEasy(units, exp) {
		s.addScaled(units, exp)
	}
}

// addIfEasy is small enough to be inlined into a loop, which Add is not.
func (s *Sum) addIfEasy(units int64, exp int) bool {
	sum := s.units + units
	if exp != s.exp || (sum^s.units)&(sum^units) < 0 {
		return false
	}
	s.units = sum
	return true
}

func (s *Sum) addScaled(units int64, exp int) {
	lower := min(exp, s.exp)
	own, ownFits := format.Scale(s.units, s.exp-lower)
	added, addedFits := format.Scale(units, exp-lower)
	if ownFits && addedFits {
		s.units, s.exp = own+added, lower
		return
	}
	rest := s.Value()
	*s = Sum{units: units, exp: exp, rest: &rest}
}

// AddDecimal adds a value.
func (s *Sum) AddDecimal(d schema.Decimal) {
	if coef, exp, isNarrow := d.Parts(); isNarrow {
		s.Add(coef, exp)
		return
	}
	rest := s.Value().Add(d)
	*s = Sum{rest: &rest}
}

// Value returns the sum.
func (s *Sum) Value() schema.Decimal {
	value := schema.NewDecimal(s.units, s.exp)
	if s.rest != nil {
		return value.Add(*s.rest)
	}
	return value
}
