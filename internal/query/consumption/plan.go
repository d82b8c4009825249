package consumption

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

const (
	// maxYears bounds the range, so that the time of a million series can be added up.
	maxYears = 250
	// batchCells is about how many rows and spans the measurements of one batch may hold.
	batchCells = 1 << 14
)

// Plan holds what one request needs for all series. It is safe for concurrent use.
type Plan struct {
	request  Request
	calendar *calendar.Calendar
	from, to int64
	field    string // as the query names it, or ""
	timeline *timeline
	grouping grouping
	// rules has each type by its name. That of "" is for series without a type.
	rules     map[string]*rules
	untyped   *rules
	doubts    map[string][]doubt // by site
	noteNames []string
	after     string // the key of the last series or group on the page before
}

// NewPlan checks a request about a range, whose to is excluded. The slot is the app's. Unless
// field is "", only that field gets rows.
func NewPlan(r Request, c *calendar.Calendar, slot calendar.Slot, from, to int64, field string) (p *Plan, err error) {
	if to-from > maxYears*366*day {
		return nil, fmt.Errorf("from and to are over %d years apart: shorten the range", maxYears)
	}
	if r.Top > 0 || r.Page == nil {
		r.Page = &Page{}
	}
	p = &Plan{request: r, calendar: c, from: from, to: to, field: field}
	if p.grouping, err = parseGrouping(r.GroupBy); err != nil {
		return nil, err
	}
	if p.after, err = p.grouping.parseToken(r.Page.After); err != nil {
		return nil, err
	}
	if err := cmp.Or(p.checkChoices(), p.parseTypes(slot), p.indexDoubts(r.Doubts)); err != nil {
		return nil, err
	}
	p.timeline, err = p.newTimeline()
	return p, err
}

func (p *Plan) checkChoices() error {
	r := &p.request
	if r.Top < 0 || r.Page.Limit < 0 {
		return errors.New("top and limit cannot be negative")
	}
	for _, status := range r.Statuses {
		if !slices.Contains([]string{Untyped, Missing, Doubtful, Partial, Estimated, Complete}, status) {
			return setting.Errorf("status", "is %.80q, but must be untyped, missing, doubtful, partial, estimated or complete", status)
		}
	}
	known := r.Meters.LabelNames()
	for _, name := range append(slices.Sorted(maps.Keys(r.Labels)), p.grouping.labels...) {
		switch {
		case len(known) == 0:
			return fmt.Errorf("label.%.80s: there are no labels, which are the further columns of readings.catalog", name)
		case !slices.Contains(known, name):
			return fmt.Errorf("label.%.80s: the catalog's labels are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (p *Plan) parseTypes(slot calendar.Slot) error {
	r, types := &p.request, map[string]Type{}
	if r.Meters != nil {
		maps.Copy(types, r.Meters.types)
	}
	types[""], p.rules = Type{}, map[string]*rules{}
	for name, t := range types {
		t.Kind, t.Every, t.Stamp = cmp.Or(r.Kind, t.Kind), cmp.Or(r.Every, t.Every, slot.String()), cmp.Or(r.Stamp, t.Stamp)
		parsed, err := t.parse("")
		if err != nil {
			return err
		}
		p.rules[name] = &parsed
	}
	p.untyped = p.rules[""]
	return nil
}

func (p *Plan) newTimeline() (*timeline, error) {
	r := &p.request
	steps, err := parsePeriods(p.calendar, cmp.Or(r.Step, "all"), r.Offset)
	if err != nil {
		return nil, err
	}
	var tariff *timetable
	if r.Tariff != nil {
		if tariff, err = r.Tariff.parse("tariff."); err != nil {
			return nil, err
		}
	}
	if r.Peak == "" {
		return newTimeline(p.from, p.to, steps, tariff, nil)
	}
	if !slices.Contains([]string{"15m", "30m", "hour", "day"}, r.Peak) {
		return nil, setting.Errorf("peak", "is %.80q, but must be 15m, 30m, hour or day", r.Peak)
	}
	// The spans move with the periods, so that the peak of gas days is a gas day.
	peak := newPeriods(p.calendar, r.Peak, steps.offset%shortestPeriod[r.Peak])
	return newTimeline(p.from, p.to, steps, tariff, &peak)
}

// BatchSize returns how many measurements a batch may have.
func (p *Plan) BatchSize() int {
	return max(batchCells/(1+len(p.timeline.rows)+len(p.timeline.spans)), 1)
}

// Fields returns the fields of a series that get rows, in order, with "" for a reading's own value.
// It returns nil if those are all that the series has. Do not change the result.
func (p *Plan) Fields(m *Member) []string {
	switch p.field {
	case "":
		return m.rules.fields
	case ValueField:
		return ownValue
	}
	return []string{p.field}
}

var ownValue = []string{""}

// rulesOfField treats a field that a series' type leaves out as it would a series without a type.
func (p *Plan) rulesOfField(m *Member, field string) *rules {
	if m.rules.fields != nil && !slices.Contains(m.rules.fields, field) {
		return p.untyped
	}
	return m.rules
}
