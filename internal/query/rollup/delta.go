package rollup

import (
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/schema"
)

// LookBack is how many different readings before a range are enough to decide which readings inside it
// are faulty. More are needed if some of those are faulty themselves.
const LookBack = 2*FaultPasses*radius + 1

// Rules say what to make of a register's falls and rises. A zero sets no rule.
type Rules struct{ Rollover, MaxRise schema.Decimal }

// Delta sums the rises of a cumulative register. Give it the readings before
// the range through AddEarlier, then the rest through Add, then Close it. Each
// period's result is then the same as if it had been given the whole series.
type Delta struct {
	periods  Periods
	rules    Rules
	from, to int64

	// history holds the readings given to AddEarlier, latest first, and of equal ones in a row
	// only the latest. A run of zeros waits in zeros until the value before it shows whether it is faulty.
	history, zeros []Reading
	nextReplayAt   int // the length of history at which to check again whether it is enough
	started        bool

	positive bool // whether the latest reading other than 0 is above 0
	filters  [FaultPasses]faultFilter
	last     Reading // the latest sound reading
	hasLast  bool
	open     []*Period // whose readings are still in the filters
	end      int64     // the end of the last open period
	yield    func(Period) bool
	done     bool
}

// NewDelta returns a Delta for the rises that end after from, up to and including to.
func NewDelta(periods Periods, rules Rules, from, to int64) *Delta {
	return &Delta{periods: periods, rules: rules, from: from, to: to, nextReplayAt: LookBack, end: math.MinInt64}
}

// AddEarlier takes the readings before those for Add, latest first, and reports
// whether it needs an earlier one.
func (d *Delta) AddEarlier(r Reading) bool {
	sign := r.Value.Sign()
	if sign == 0 {
		if len(d.zeros) == 0 { // more of the same would not change the result
			d.zeros = append(d.zeros, r)
		}
		return true
	}
	if d.history == nil {
		d.positive, d.history = sign > 0, make([]Reading, 0, LookBack)
	}
	if sign < 0 {
		d.history = append(d.history, d.zeros...)
	}
	if n := len(d.history); n == 0 || d.history[n-1].Value.Cmp(r.Value) != 0 {
		d.history = append(d.history, r)
	}
	d.zeros = d.zeros[:0]
	if len(d.history) < d.nextReplayAt {
		return true
	}
	d.nextReplayAt = 2 * len(d.history)
	d.replay(radius)
	d.started = d.hasLast
	return !d.started
}

// replay sends the history through fresh filters.
func (d *Delta) replay(contextOnly int) {
	for i := range d.filters {
		d.filters[i] = faultFilter{contextOnly: contextOnly}
	}
	for _, r := range slices.Backward(d.history) {
		d.feed(0, &sample{value: r.Value, first: stretch{last: r.Time, count: 1}})
	}
}

// Start ends the calls of AddEarlier. From then on each finished period goes to yield, until
// yield returns false.
func (d *Delta) Start(yield func(Period) bool) {
	if !d.started { // AddEarlier has seen the series' first reading
		d.history = append(d.history, d.zeros...)
		d.replay(0)
	}
	d.history, d.zeros, d.yield = nil, nil, yield
}

// Add takes the next reading, which counts as taken at boundary, and reports
// whether more are needed. That goes on for some readings after the range.
func (d *Delta) Add(r Reading, boundary int64) bool {
	s := stretch{last: r.Time, count: 1, afterRange: boundary > d.to}
	if boundary > d.from && !s.afterRange {
		// A rise that ends on a period's first instant happened in the one before.
		if boundary > d.end {
			p := new(Period)
			p.Start, d.end = d.periods.Calendar.Period(d.periods.Step, boundary-1)
			d.open = append(d.open, p)
		}
		s.period = d.open[len(d.open)-1]
	}
	switch sign := r.Value.Sign(); {
	case sign != 0 || !d.positive:
		d.positive = sign > 0
		d.feed(0, &sample{value: r.Value, first: s})
	case s.period != nil:
		s.period.Skipped++
	}
	return !d.done && (!s.afterRange || len(d.open) > 0)
}

// Close finishes the remaining periods.
func (d *Delta) Close() {
	for i := range d.filters {
		d.filters[i].end()
		d.drain(i)
	}
	d.finishBefore(nil)
}

func (d *Delta) feed(pass int, s *sample) {
	if pass == FaultPasses {
		for part := range s.stretches {
			d.count(s.value, part)
		}
		return
	}
	d.filters[pass].push(s)
	d.drain(pass)
}

func (d *Delta) drain(pass int) {
	for s := d.filters[pass].pop(); s != nil; s = d.filters[pass].pop() {
		d.feed(pass+1, s)
	}
}

// count takes the next sound readings.
func (d *Delta) count(value schema.Decimal, s stretch) {
	if s.period != nil || s.afterRange {
		d.finishBefore(s.period)
	}
	if p := s.period; p != nil && d.hasLast {
		if p.Count == 0 {
			p.First = d.last
		}
		p.Count += s.count
		if rise, ok := d.rules.rise(d.last.Value, value); ok {
			p.Value = p.Value.Add(rise)
		} else {
			p.Resets++
		}
	}
	d.last, d.hasLast = Reading{s.last, value}, true
}

// finishBefore yields the open periods before stop, or all if it is nil.
func (d *Delta) finishBefore(stop *Period) {
	for ; len(d.open) > 0 && d.open[0] != stop; d.open = d.open[1:] {
		p := d.open[0]
		p.Last = d.last
		if p.Count == 0 {
			p.First = d.last
		}
		if !d.done && p.Count+p.Skipped > 0 {
			d.done = !d.yield(*p)
		}
	}
}

// rise returns what the register counted between two sound readings, or false for a reset.
func (r Rules) rise(from, to schema.Decimal) (schema.Decimal, bool) {
	rise := to.Sub(from)
	if rise.Sign() < 0 && r.Rollover.Sign() > 0 && from.Cmp(r.Rollover) <= 0 {
		rise = rise.Add(r.Rollover)
	}
	return rise, rise.Sign() >= 0 && (r.MaxRise.Sign() == 0 || rise.Cmp(r.MaxRise) <= 0)
}
