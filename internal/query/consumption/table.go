package consumption

import (
	"cmp"
	"slices"
	"strings"
)

// Table turns finished measurements into rows. It holds the sums of one group at a time.
type Table struct {
	plan    *Plan
	yield   func(Row) bool
	stopped bool

	// first is the first member of the present series or group, and sums are that group's.
	first Member
	sums  []*groupSum
	// lastKey is that of the latest series or group that gave a row, and given is their number.
	lastKey string
	given   int

	top       []Row
	noteLists map[notes][]string
}

// groupSum adds up the series of a group that have one field and one unit.
type groupSum struct {
	field, unit string
	cells       []cell
	spans       []spanSum
	counts      []StatusCounts
}

// NewTable returns a table whose rows go to yield, until that returns false.
func (p *Plan) NewTable(yield func(Row) bool) *Table {
	p.request.Page.Next = ""
	return &Table{plan: p, yield: yield, noteLists: map[notes][]string{}}
}

// Add takes measurements in the order of Plan.Members, and reports whether it wants another.
func (t *Table) Add(m *Measurement) bool {
	if m.member.key != t.first.key {
		t.finishGroup()
		if page := t.plan.request.Page; !t.stopped && page.Limit > 0 && t.given == page.Limit {
			page.Next, t.stopped = token(t.lastKey), true
		}
		t.first = *m.member
	}
	switch {
	case t.stopped:
	case t.plan.grouping.isSet:
		t.sumFor(m).add(m)
	default:
		t.giveRows(&groupSum{field: m.field, unit: m.rules.unit, cells: m.cells, spans: m.spans})
	}
	return !t.stopped
}

// Close gives the remaining rows.
func (t *Table) Close() {
	t.finishGroup()
	t.keepLargest()
	for i := 0; i < len(t.top) && !t.stopped; i++ {
		t.stopped = !t.yield(t.top[i])
	}
}

func (t *Table) sumFor(m *Measurement) *groupSum {
	field := ""
	if t.plan.grouping.field {
		field = m.field
	}
	at, found := slices.BinarySearchFunc(t.sums, m, func(s *groupSum, m *Measurement) int {
		return cmp.Or(strings.Compare(s.field, field), strings.Compare(s.unit, m.rules.unit))
	})
	if !found {
		t.sums = slices.Insert(t.sums, at, &groupSum{
			field: field, unit: m.rules.unit,
			cells: make([]cell, len(m.cells)), spans: make([]spanSum, len(m.spans)), counts: make([]StatusCounts, len(m.cells)),
		})
	}
	return t.sums[at]
}

func (s *groupSum) add(m *Measurement) {
	for i := range m.cells {
		sum, c := &s.cells[i], &m.cells[i]
		*sum = cell{sum.amount.Add(c.amount), sum.covered + c.covered, sum.expected + c.expected, sum.notes | c.notes}
		if c.expected > 0 {
			s.counts[i].add(c.status())
		}
	}
	for i, span := range m.spans {
		if span.isMeasured {
			s.spans[i] = spanSum{s.spans[i].amount.Add(span.amount), true}
		}
	}
}

func (t *Table) finishGroup() {
	for _, s := range t.sums {
		t.giveRows(s)
	}
	t.sums = t.sums[:0]
}

func (t *Table) giveRows(s *groupSum) {
	p, parts := t.plan, t.plan.grouping.parts(t.first.Series)
	shared := Row{Site: parts.Site, Meter: parts.Meter, Address: parts.Address, Field: s.field, Unit: s.unit, Labels: t.labels()}
	peaks := t.peaks(s)
	for i := 0; i < len(s.cells) && !t.stopped; i++ {
		c, at, row := &s.cells[i], &p.timeline.rows[i], shared
		if row.Status = c.status(); len(p.request.Statuses) > 0 && !t.hasWantedStatus(row.Status, at) {
			continue
		}
		row.Band, row.From, row.To, row.Notes = at.band, p.calendar.Time(at.from), p.calendar.Time(at.to), t.notes(c, row.Status)
		if row.HasValue = row.Status != Untyped && row.Status != Missing; row.HasValue {
			row.Value, row.Coverage = c.amount, c.coverage()
		}
		if row.HasPeak = row.HasValue && peaks != nil; row.HasPeak {
			row.Peak, row.PeakTime = s.spans[peaks[i]].amount, p.calendar.Time(p.timeline.spans[peaks[i]].start)
		}
		if s.counts != nil {
			row.Series = s.counts[i]
		}
		t.give(&row)
	}
}

// hasWantedStatus leaves out a meter that is missing because it was not in service, which would
// otherwise need attention for ever.
func (t *Table) hasWantedStatus(status string, at *rowTime) bool {
	from, until := t.first.service()
	isExcused := status == Missing && !t.plan.grouping.isSet && (at.to <= from || at.from >= until)
	return !isExcused && slices.Contains(t.plan.request.Statuses, status)
}

func (t *Table) give(row *Row) {
	if t.lastKey != t.first.key {
		t.lastKey, t.given = t.first.key, t.given+1
	}
	switch most := t.plan.request.Top; {
	case most == 0:
		t.stopped = !t.yield(*row)
	case row.HasValue && (len(t.top) < most || t.top[most-1].Value.Cmp(row.Value) < 0):
		// The first rows, up to most, are kept in order, so the last of them is a bar to pass.
		if t.top = append(t.top, *row); len(t.top)%most == 0 {
			t.keepLargest()
		}
	}
}

// keepLargest keeps rows with equal values in the order in which they came.
func (t *Table) keepLargest() {
	slices.SortStableFunc(t.top, func(a, b Row) int { return b.Value.Cmp(a.Value) })
	t.top = t.top[:min(len(t.top), t.plan.request.Top)]
}

func (t *Table) labels() (labels map[string]string) {
	g := &t.plan.grouping
	if !g.isSet && t.first.entry != nil {
		return t.first.entry.Labels
	}
	if g.labels != nil {
		labels = make(map[string]string, len(g.labels))
	}
	for _, name := range g.labels {
		labels[name] = t.first.label(name)
	}
	return labels
}

// peaks returns the index of each row's first largest span, or nil if the request has no peak.
func (t *Table) peaks(s *groupSum) []int {
	if len(s.spans) == 0 {
		return nil
	}
	peaks := slices.Repeat([]int{-1}, len(s.cells))
	for i, span := range s.spans {
		if best := &peaks[t.plan.timeline.spans[i].row]; span.isMeasured && (*best < 0 || span.amount.Cmp(s.spans[*best].amount) > 0) {
			*best = i
		}
	}
	return peaks
}

func (t *Table) notes(c *cell, status string) []string {
	set := c.notes
	switch {
	case status == Untyped:
		set = 0
	case c.expected == 0:
		set |= noteOutOfService
	case c.covered < c.expected:
		set |= noteGap
	}
	list, known := t.noteLists[set]
	if !known {
		list = set.spell(t.plan.noteNames)
		t.noteLists[set] = list
	}
	return list
}
