// Package rollup owns the aggregates of readings. It reduces a series to one exact value for
// each period, and a period's value does not depend on where the query began to read. It takes
// readings one at a time, oldest first, and does no I/O.
package rollup

import (
	"math"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/schema"
)

// averagePlaces is the number of decimal places to which an average is rounded.
const averagePlaces = 12

// Reading is a value and its time in Unix milliseconds.
type Reading struct {
	Time  int64
	Value schema.Decimal
}

// Period is the result for one period that has data.
type Period struct {
	Start int64 // math.MinInt64 for calendar.StepAll
	Value schema.Decimal
	// Count is the number of readings, or for a delta of rises and resets.
	Count           int64
	Skipped, Resets int64
	First, Last     Reading
}

// Periods cuts time by a step.
type Periods struct {
	Calendar *calendar.Calendar
	Step     calendar.Step
}

// Func is a way to reduce a period's readings.
type Func struct {
	// next gives the running value after a further reading. Nil keeps the first.
	next func(running, value schema.Decimal) schema.Decimal
	// result gives the final value. Nil takes the running one.
	result func(p *Period) schema.Decimal
}

// Funcs holds every aggregate but delta, by name.
var Funcs = map[string]Func{
	"sum":   {next: schema.Decimal.Add},
	"avg":   {next: schema.Decimal.Add, result: func(p *Period) schema.Decimal { return p.Value.Div(p.Count, averagePlaces) }},
	"min":   {next: extreme(-1)},
	"max":   {next: extreme(+1)},
	"count": {result: func(p *Period) schema.Decimal { return schema.NewDecimal(p.Count, 0) }},
	"first": {},
	"last":  {result: func(p *Period) schema.Decimal { return p.Last.Value }},
}

func extreme(sign int) func(running, value schema.Decimal) schema.Decimal {
	return func(running, value schema.Decimal) schema.Decimal {
		if value.Cmp(running) == sign {
			return value
		}
		return running
	}
}

// Fold applies a Func to each period.
type Fold struct {
	periods Periods
	fn      Func
	yield   func(Period) bool
	open    Period
	end     int64
}

// NewFold returns a Fold that hands each finished period to yield, until that returns false.
func NewFold(periods Periods, fn Func, yield func(Period) bool) *Fold {
	return &Fold{periods: periods, fn: fn, yield: yield, end: math.MinInt64}
}

// Add takes the next reading, and reports whether more are wanted.
func (f *Fold) Add(r Reading) bool {
	if r.Time >= f.end {
		if !f.finish() {
			return false
		}
		f.open = Period{Value: r.Value, First: r}
		f.open.Start, f.end = f.periods.Calendar.Period(f.periods.Step, r.Time)
	} else if f.fn.next != nil {
		f.open.Value = f.fn.next(f.open.Value, r.Value)
	}
	f.open.Count++
	f.open.Last = r
	return true
}

// Close finishes the last period.
func (f *Fold) Close() { f.finish() }

func (f *Fold) finish() bool {
	p := f.open
	if p.Count == 0 {
		return true
	}
	if f.fn.result != nil {
		p.Value = f.fn.result(&f.open)
	}
	f.open.Count = 0
	return f.yield(p)
}
