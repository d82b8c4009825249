// Package rollup owns the aggregates of readings. It reduces a series to one exact value for
// each period, and a period's value does not depend on where the query began to read. It takes
// readings in runs or one at a time, oldest first, and does no I/O.
package rollup

import (
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/format"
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

// Sink takes a series' finished periods, oldest first.
type Sink interface {
	// Add reports whether more are wanted.
	Add(Period) bool
}

// SinkFunc makes a Sink of a function.
type SinkFunc func(Period) bool

// Add calls f.
func (f SinkFunc) Add(p Period) bool { return f(p) }

// Func is a way to reduce a period's readings.
type Func struct {
	// add takes the readings of a run from index start to before end. It is nil if the period's
	// count and its first and last reading are enough.
	add func(f *Fold, run *format.Run, start, end int)
	// result gives the period's value.
	result func(f *Fold) schema.Decimal
	isSum  bool
}

// Funcs holds every aggregate but delta, by name.
var Funcs = map[string]Func{
	"sum":   {add: addUp, result: func(f *Fold) schema.Decimal { return f.sum.Value() }, isSum: true},
	"avg":   {add: addUp, result: func(f *Fold) schema.Decimal { return f.sum.Value().Div(f.open.Count, averagePlaces) }},
	"min":   extreme(-1, slices.Min),
	"max":   extreme(+1, slices.Max),
	"count": {result: func(f *Fold) schema.Decimal { return schema.NewDecimal(f.open.Count, 0) }},
	"first": {result: func(f *Fold) schema.Decimal { return f.open.First.Value }},
	"last":  {result: func(f *Fold) schema.Decimal { return f.open.Last.Value }},
}

func addUp(f *Fold, run *format.Run, start, end int) {
	if len(run.Wide) > 0 {
		for _, value := range run.Wide[start:end] {
			f.sum.AddDecimal(value)
		}
		return
	}
	var sum int64
	for _, units := range run.Units[start:end] {
		sum += units
	}
	f.sum.Add(sum, run.Exp)
}

func extreme(sign int, ofUnits func([]int64) int64) Func {
	offer := func(f *Fold, value schema.Decimal) {
		if value.Cmp(f.open.Value) == sign {
			f.open.Value = value
		}
	}
	return Func{
		add: func(f *Fold, run *format.Run, start, end int) {
			if len(run.Wide) == 0 {
				offer(f, schema.NewDecimal(ofUnits(run.Units[start:end]), run.Exp))
				return
			}
			for _, value := range run.Wide[start:end] {
				offer(f, value)
			}
		},
		result: func(f *Fold) schema.Decimal { return f.open.Value },
	}
}

// Fold applies a Func to each period.
type Fold struct {
	periods Periods
	fn      Func
	sink    Sink
	open    Period // whose Value is at first that of its first reading
	sum     Sum
	end     int64
}

// NewFold returns a Fold that serves one series after another.
func NewFold(periods Periods, fn Func) *Fold { return &Fold{periods: periods, fn: fn} }

// Start begins a series, whose finished periods go to a sink.
func (f *Fold) Start(sink Sink) { f.sink, f.open.Count, f.end = sink, 0, math.MinInt64 }

// Add takes the next readings, and reports whether more are wanted.
func (f *Fold) Add(run *format.Run) bool {
	if totals, ok := f.sink.(*Totals); ok && f.fn.isSum {
		totals.addRun(run)
		return true
	}
	for start, end := 0, 0; start < len(run.Times); start = end {
		if run.Times[start] >= f.end {
			if !f.finish() {
				return false
			}
			first := Reading{run.Times[start], run.Value(start)}
			f.open, f.sum = Period{Value: first.Value, First: first}, Sum{exp: run.Exp}
			f.open.Start, f.end = f.periods.Calendar.Period(f.periods.Step, first.Time)
		}
		for end < len(run.Times) && run.Times[end] < f.end {
			end++
		}
		if f.fn.add != nil {
			f.fn.add(f, run, start, end)
		}
		f.open.Count += int64(end - start)
		f.open.Last = Reading{run.Times[end-1], run.Value(end - 1)}
	}
	return true
}

// Close finishes the last period.
func (f *Fold) Close() { f.finish() }

func (f *Fold) finish() bool {
	p := f.open
	if p.Count == 0 {
		return true
	}
	p.Value = f.fn.result(f)
	f.open.Count = 0
	return f.sink.Add(p)
}
