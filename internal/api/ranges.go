package api

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	defaultDays = 30
	maxDays     = 36_600
)

var dateOnly = regexp.MustCompile(`^\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d{8})\s*$`)

// lastDays reads days, or returns 0. It excludes from and to.
func (p *params) lastDays() calendar.Day {
	days := p.number("days", 0, 1, maxDays)
	if days > 0 && (p.has("from") || p.has("to")) {
		p.refuse("days counts back from today, so it cannot be given with from or to")
	}
	return calendar.Day(days)
}

func (p *params) date(name string) calendar.Day {
	text := p.text(name)
	t, err := schema.ParseTime(text, time.UTC)
	if err != nil || !dateOnly.MatchString(text) {
		p.refuse("%s: %.80q is not a date such as 2026-03-08", name, text)
	}
	return calendar.Date(t.Date())
}

// dateRange reads days, from and to as dates, both included. Without to, the
// range ends today, and without from, it has 30 days.
func (s *server) dateRange(p *params) (from, to calendar.Day) {
	to = s.queries.Today()
	if days := p.lastDays(); days > 0 {
		return to - days + 1, to
	}
	if p.has("to") {
		to = p.date("to")
	}
	from = max(to-defaultDays+1, calendar.Date(1, time.January, 1))
	if p.has("from") {
		from = p.date("from")
	}
	if from > to {
		p.refuse("from (%s) is after to (%s)", from, to)
	}
	return from, to
}

// timeRange reads days, from and to as dates or instants, and returns Unix
// milliseconds with to excluded. An open end is math.MinInt64 or math.MaxInt64.
func (s *server) timeRange(p *params) (from, to int64) {
	if days := p.lastDays(); days > 0 {
		tomorrow := s.queries.Today() + 1
		return s.calendar.DayStart(tomorrow - days), s.calendar.DayStart(tomorrow)
	}
	from, to = math.MinInt64, math.MaxInt64
	if p.has("from") {
		from = s.instant(p, "from", 0)
	}
	if p.has("to") {
		to = s.instant(p, "to", 1)
	}
	if from > to || (from == to && dateOnly.MatchString(p.text("to"))) {
		p.refuse("from (%.80s) is after to (%.80s)", p.text("from"), p.text("to"))
	}
	return from, to
}

// lostPlus is an offset whose + was typed as it is, which a query reads as a space.
var lostPlus = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

// instant reads a time. A date stands for the start of the day so many days later.
func (s *server) instant(p *params, name string, later calendar.Day) int64 {
	text := p.text(name)
	if dateOnly.MatchString(text) {
		return s.calendar.DayStart(p.date(name) + later)
	}
	t, err := schema.ParseTime(lostPlus.ReplaceAllString(text, "$1+$2"), s.calendar.Zone())
	if err != nil {
		p.refuse("%s: %s", name, strings.TrimPrefix(err.Error(), string(schema.ReasonBadTime)+": "))
	}
	return t.UnixMilli()
}
