package consumption

import (
	"cmp"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// column holds some of a series' readings. Their values are integers with one exponent for as
// long as they fit, and decimals from then on.
type column struct {
	times  []int64
	units  []int64
	exp    int
	wide   []schema.Decimal
	isWide bool
}

func (c *column) reset() { *c = column{times: c.times[:0], units: c.units[:0], wide: c.wide[:0]} }

func (c *column) value(i int) schema.Decimal {
	if c.isWide {
		return c.wide[i]
	}
	return schema.NewDecimal(c.units[i], c.exp)
}

func (c *column) sign(i int) int {
	if c.isWide {
		return c.wide[i].Sign()
	}
	return cmp.Compare(c.units[i], 0)
}

func (c *column) compare(i, j int) int {
	if c.isWide {
		return c.wide[i].Cmp(c.wide[j])
	}
	return cmp.Compare(c.units[i], c.units[j])
}

// rise returns the value at j less that at i.
func (c *column) rise(i, j int) schema.Decimal {
	if c.isWide {
		return c.wide[j].Sub(c.wide[i])
	}
	return schema.NewDecimal(c.units[j]-c.units[i], c.exp)
}

// admit prepares the column and a run for appendRun. It may rescale the integers of either.
func (c *column) admit(run *format.Run) {
	if len(c.times) == 0 {
		c.exp = run.Exp
	}
	if c.isWide || len(run.Wide) == 0 && rescale(c.units, &c.exp, run.Exp) && rescale(run.Units, &run.Exp, c.exp) {
		return
	}
	for i := range c.times {
		c.wide = append(c.wide, c.value(i))
	}
	c.units, c.isWide = c.units[:0], true
}

// rescale lowers an exponent to at most limit. If an integer would not fit, it changes nothing.
func rescale(units []int64, exp *int, limit int) (fits bool) {
	places := *exp - limit
	if places <= 0 {
		return true
	}
	if slices.ContainsFunc(units, func(u int64) bool { _, fits := format.Scale(u, places); return !fits }) {
		return false
	}
	for i, u := range units {
		units[i], _ = format.Scale(u, places)
	}
	*exp = limit
	return true
}

// appendRun appends a run's readings from one index up to another.
func (c *column) appendRun(run *format.Run, from, to int) {
	c.times = append(c.times, run.Times[from:to]...)
	if !c.isWide {
		c.units = append(c.units, run.Units[from:to]...)
		return
	}
	for i := from; i < to; i++ {
		c.wide = append(c.wide, run.Value(i))
	}
}

// reverseFrom reverses the readings from an index on.
func (c *column) reverseFrom(i int) {
	slices.Reverse(c.times[i:])
	if c.isWide {
		slices.Reverse(c.wide[i:])
	} else {
		slices.Reverse(c.units[i:])
	}
}

// move copies the reading at one index to another.
func (c *column) move(from, to int) {
	c.times[to] = c.times[from]
	if c.isWide {
		c.wide[to] = c.wide[from]
	} else {
		c.units[to] = c.units[from]
	}
}

func (c *column) truncate(length int) {
	c.times = c.times[:length]
	if c.isWide {
		c.wide = c.wide[:length]
	} else {
		c.units = c.units[:length]
	}
}
