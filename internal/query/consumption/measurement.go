package consumption

import (
	"math"
	"sync"

	"github.com/tallymeter/tallymeter/internal/query/rollup"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// Margin is how many changes of value on each side of the range are enough to measure a sound series.
const Margin = rollup.SteadyRises + 1

// settleAfter is how many readings a measurement collects before it counts them and lets them go.
const settleAfter = 512

// buffer is the memory that a measurement needs only while it takes readings.
type buffer struct {
	column
	// at has the time at which each running total counts as taken, as far as that is known.
	at          []int64
	sound, runs []int
	jumps       jumpFinder
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// moment is a reading's own time, and the time at which it counts.
type moment struct{ time, at int64 }

// Measurement works out what one field of one series used. Give it the readings before some
// instant through AddEarlier, those from that instant on through Add, and then call Finish. The
// instant must be at least Member.Reach before the range.
type Measurement struct {
	tally
	member *Member
	field  string
	plan   *Plan
	rules  *rules
	grid   grid
	doubts []doubt
	buffer *buffer

	// margin is how many changes to take on each side of the range, and changes how many have been
	// taken on the present side.
	margin, changes int
	// hasFirst and hasLast say that the series' first and last readings are among those taken.
	hasFirst, hasLast bool
	isForward         bool
	settleAt          int // the buffer's length at which to count its readings
	// first and last are the outermost readings that have been counted, if hasSettled.
	first, last            moment
	hasSettled, hasDropped bool
	intervals              intervalState
}

// Batch makes measurements that one goroutine works on.
type Batch struct {
	plan       *Plan
	boundaries boundaryCache
	cells      []cell
}

// NewBatch expects so many measurements, but can make more.
func (p *Plan) NewBatch(size int) *Batch {
	return &Batch{plan: p, cells: make([]cell, size*len(p.timeline.rows))}
}

// Start makes m a new measurement. The margin is Margin or more.
func (b *Batch) Start(m *Measurement, member *Member, field string, margin int) {
	p, rows := b.plan, len(b.plan.timeline.rows)
	if len(b.cells) < rows {
		b.cells = make([]cell, rows)
	}
	*m = Measurement{
		tally:  tally{timeline: p.timeline, from: p.from, to: p.to, cells: b.cells[:rows], spans: make([]spanSum, len(p.timeline.spans))},
		member: member, field: field, plan: p, rules: p.rulesOfField(member, field), doubts: p.doubtsOf(member.Series),
		margin: margin, hasFirst: true, hasLast: true, settleAt: settleAfter,
	}
	b.cells, m.grid = b.cells[rows:], grid{p.calendar, m.rules, &b.boundaries}
	if p.grouping.isSet {
		from, until := member.service()
		m.from, m.to = max(m.from, from), min(m.to, until)
	}
}

func (m *Measurement) takeBuffer() *buffer {
	if m.buffer == nil {
		m.buffer = buffers.Get().(*buffer)
		m.buffer.reset()
		m.buffer.jumps.reset()
		m.buffer.at = m.buffer.at[:0]
	}
	return m.buffer
}

// isIdle reports whether the buffer's reading at an index says that nothing was used.
func (m *Measurement) isIdle(i int) bool {
	if m.rules.kind == Interval {
		return m.buffer.sign(i) == 0
	}
	return i == 0 || m.buffer.compare(i-1, i) == 0
}

// countChange counts a reading outside the range toward the margin, and reports whether the margin
// is full. Only a register needs to look past idle readings, until a jump is suspected.
func (m *Measurement) countChange(isIdle bool) bool {
	if !isIdle || m.rules.kind != Register && m.margin == Margin {
		m.changes++
	}
	return m.changes >= m.margin
}

// AddEarlier takes runs, latest first, and reports whether it wants an earlier one.
func (m *Measurement) AddEarlier(run *format.Run) bool {
	b := m.takeBuffer()
	b.admit(run)
	for end := len(run.Times); end > 0; {
		start, kept := max(end-m.margin-1, 0), len(b.times)
		b.appendRun(run, start, end)
		b.reverseFrom(kept)
		for i := kept; i < len(b.times); i++ {
			b.move(i, kept)
			isIdle := m.isIdle(kept)
			// Of a long idle stretch, the readings near its ends are enough.
			if isIdle && kept >= 5 && m.isIdle(kept-1) && m.isIdle(kept-2) && m.isIdle(kept-3) && m.isIdle(kept-4) {
				b.move(kept-1, kept-2)
				b.move(kept, kept-1)
			} else {
				kept++
			}
			if m.countChange(isIdle) {
				b.truncate(kept)
				m.hasFirst = false
				return false
			}
		}
		b.truncate(kept)
		end = start
	}
	return true
}

func (m *Measurement) turnForward() {
	if !m.isForward {
		m.takeBuffer().reverseFrom(0)
		m.isForward, m.changes = true, 0
	}
}

// Add takes runs, oldest first, and reports whether it wants a later one.
func (m *Measurement) Add(run *format.Run) bool {
	m.turnForward()
	b := m.buffer
	b.admit(run)
	taken, beyond := len(b.times), m.plan.to+m.rules.reachAfter()
	b.appendRun(run, 0, len(run.Times))
	for i := taken; i < len(b.times); i++ {
		if b.times[i] > beyond && m.countChange(m.isIdle(i)) {
			b.truncate(i + 1)
			m.hasLast = false
			return false
		}
	}
	if len(b.times) >= m.settleAt {
		m.settle(false)
		m.settleAt = max(settleAfter, 2*len(b.times))
	}
	return true
}

func (m *Measurement) settle(isLast bool) {
	if m.rules.kind == Interval {
		m.settleIntervals(isLast)
	} else {
		m.settleTotals(isLast)
	}
}

// judge reports whether a use counts. It marks the time of one that does not.
func (m *Measurement) judge(u *use) bool {
	if limit := m.rules.maxPerHour; limit.Sign() > 0 &&
		magnitude(u.amount).Mul(schema.NewDecimal(hour, 0)).Cmp(limit.Mul(schema.NewDecimal(u.end-u.start, 0))) > 0 {
		u.notes = u.notes&^(noteWrap|noteRestart) | noteReset
	}
	if u.notes&noteReset != 0 {
		m.mark(u.start, u.end, u.notes)
		return false
	}
	if u.amount.Sign() != 0 {
		m.buffer.jumps.add(u.start, u.end, u.amount, m.overlaps(u.start, u.end))
	}
	return true
}

// Finish reports whether the measurement is complete. If it is not, the result depends on readings
// that lie further from the range, so start again with a larger margin.
func (m *Measurement) Finish() bool {
	m.turnForward()
	m.settle(true)
	isComplete := (m.hasFirst || m.hasSettled && m.first.at <= m.from) && (m.hasLast || m.hasSettled && m.last.at >= m.to) &&
		m.buffer.jumps.finish(&m.tally, m.hasFirst, m.hasLast)
	buffers.Put(m.buffer)
	m.buffer = nil
	if isComplete {
		m.doubtUnmeasured()
		if m.rules == m.member.rules {
			m.multiply(m.member.multiplier)
		}
		m.expect()
	}
	return isComplete
}

// expect sets the time that each row should account for.
func (m *Measurement) expect() {
	rows, first := m.timeline.rows, int64(math.MinInt64)
	from, until := m.member.service()
	if !m.plan.grouping.isSet {
		m.mark(m.from, from, noteOutOfService)
		m.mark(until, m.to, noteOutOfService)
	} else if from == -never && m.hasFirst && m.hasSettled {
		first = m.first.at
	}
	m.eachPart(m.from, m.to, func(row int32, length int64) {
		if rows[row].to > first {
			m.cells[row].expected += length
		}
	})
	if m.rules.kind != "" || m.member.IsUnreported {
		return
	}
	clear(m.spans)
	for i, c := range m.cells {
		if m.cells[i] = (cell{expected: c.expected}); c.expected > 0 {
			m.cells[i].notes = isUntyped
		}
	}
}
