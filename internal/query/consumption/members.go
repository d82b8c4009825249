package consumption

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// Member is a series that gets rows, or is part of a group that does.
type Member struct {
	Series
	// Name is the series' name in the store.
	Name string
	// IsUnreported says that only the catalog knows the series.
	IsUnreported bool

	key        string // of its group
	entry      *Entry
	rules      *rules
	multiplier schema.Decimal
}

// Reach returns how long before the range a reading can lie and still count within it.
func (m *Member) Reach() int64 { return m.rules.reachBefore() }

func (m *Member) label(name string) string {
	if m.entry == nil {
		return ""
	}
	return m.entry.Labels[name]
}

func (m *Member) service() (from, until int64) {
	if m.entry == nil {
		return -never, never
	}
	return millisecond(m.entry.From, -never), millisecond(m.entry.Until, never)
}

// Fleet is the series that a query's filter chooses.
type Fleet struct {
	// Stored yields the names of those that have reported, in order. Unless after is nil, it may
	// leave out the series up to that one.
	Stored func(after *Series, yield func(name string) bool) error
	// Listed are the catalog's entries that the filter chooses, in order.
	Listed []*Entry
}

// Members yields the series of the request's page and of all later pages, in the order of the rows.
// Only a grouping in another order than that of the names makes it hold them all in memory.
func (p *Plan) Members(fleet Fleet, yield func(Member) bool) error {
	if p.from == p.to {
		return nil
	}
	if p.grouping.followsNames() {
		return p.inNameOrder(fleet, p.resumeAfter(), yield)
	}
	var all []*Member
	err := p.inNameOrder(fleet, nil, func(m Member) bool {
		all = append(all, &m)
		return true
	})
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b *Member) int { return strings.Compare(a.key, b.key) })
	for _, m := range all {
		if !yield(*m) {
			break
		}
	}
	return nil
}

// resumeAfter returns a series that is not after any of the page's.
func (p *Plan) resumeAfter() *Series {
	if p.after == "" {
		return nil
	}
	var s Series
	s.Site, s.Meter, s.Address = format.SplitName(p.after)
	return &s
}

// inNameOrder merges the stored series with the listed ones that never reported.
func (p *Plan) inNameOrder(fleet Fleet, after *Series, yield func(Member) bool) error {
	meters, more := p.request.Meters, true
	listed, err := p.withoutScattered(fleet)
	if err != nil {
		return err
	}
	offer := func(m Member) {
		if more && p.admit(&m) {
			more = yield(m)
		}
	}
	offerFirstListed := func() {
		if e := listed[0]; after == nil || e.series().Compare(*after) > 0 {
			offer(Member{Series: e.series(), Name: string(format.AppendName(nil, e.Site, e.Meter, e.Address)), IsUnreported: true, entry: e})
		}
	}
	err = fleet.Stored(after, func(name string) bool {
		m := Member{Name: name}
		m.Site, m.Meter, m.Address = format.SplitName(name)
		m.entry = meters.Entry(m.Site, m.Meter, m.Address)
		for ; len(listed) > 0 && listed[0].series().Compare(m.Series) <= 0; listed = listed[1:] {
			if listed[0] != m.entry {
				offerFirstListed()
			}
		}
		offer(m)
		return more
	})
	for ; err == nil && more && len(listed) > 0; listed = listed[1:] {
		offerFirstListed()
	}
	return err
}

// withoutScattered returns the listed entries that may not have reported. An entry's series follow
// it at once in the order of names, unless the catalog lacks a part before one that it has. Only
// then does this take a pass over the stored series.
func (p *Plan) withoutScattered(fleet Fleet) ([]*Entry, error) {
	meters := p.request.Meters
	if len(fleet.Listed) == 0 || meters.catalog.naming().followsNames() {
		return fleet.Listed, nil
	}
	reported := map[*Entry]bool{}
	err := fleet.Stored(nil, func(name string) bool {
		reported[meters.Entry(format.SplitName(name))] = true
		return true
	})
	return slices.DeleteFunc(slices.Clone(fleet.Listed), func(e *Entry) bool { return reported[e] }), err
}

// admit completes a member, and reports whether the request wants it.
func (p *Plan) admit(m *Member) bool {
	r := &p.request
	for name, values := range r.Labels {
		if !slices.Contains(values, m.label(name)) {
			return false
		}
	}
	if m.rules = p.untyped; r.Meters != nil {
		m.rules = p.rules[r.Meters.typeName(m.Meter, m.entry)]
	}
	if m.multiplier = m.rules.multiplier; m.entry != nil {
		m.multiplier = cmp.Or(m.entry.Multiplier, m.multiplier)
	}
	m.key = p.grouping.key(m)
	return m.key > p.after && (len(r.Units) == 0 || slices.Contains(r.Units, m.rules.unit))
}
