package rollup

import (
	"sync"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// columns are readings whose values are integers, as in a format.Run, but of any number.
type columns struct {
	times, units []int64
	exp          int
}

var columnBuffers = sync.Pool{New: func() any { return new(columns) }}

func (c *columns) reading(i int) Reading {
	return Reading{c.times[i], schema.NewDecimal(c.units[i], c.exp)}
}

// align brings the columns and a run to one exponent, and reports whether all their values fit
// it. It may change the run's integers, but never a value of either.
func (c *columns) align(run *format.Run) bool {
	switch {
	case len(run.Wide) > 0:
		return false
	case len(c.units) == 0 || c.exp == run.Exp:
		c.exp = run.Exp
		return true
	case c.exp > run.Exp:
		return lowerExponent(c.units, &c.exp, run.Exp)
	}
	return lowerExponent(run.Units, &run.Exp, c.exp)
}

// lowerExponent changes nothing unless all the integers fit the lower exponent.
func lowerExponent(units []int64, exp *int, lower int) bool {
	if !format.ScaleAll(units, units, *exp-lower) {
		return false
	}
	*exp = lower
	return true
}
