// Package calendar maps instants to the days, slots and periods of one zone.
//
// Instants are Unix milliseconds. Days follow each other without gap or
// overlap, whatever the zone's clocks did: a day begins at the first instant
// that shows its date, and does not end because the clocks go back across
// midnight.
package calendar

import (
	"fmt"
	"math"
	"time"
	_ "time/tzdata" // so that zones load on a machine without a zone database
)

// No zone changed its offset before 1800, and from 2100 on all follow yearly
// rules, which repeat with the Gregorian cycle of 400 years. So a table that
// ends in 2500 answers for all time.
const (
	tableStart = -62091 * msPerDay
	tableEnd   = 193579 * msPerDay
	cycleDays  = 146097
	cycle      = cycleDays * msPerDay
)

// A span is a stretch of time with one offset from UTC. It lasts until the next one starts.
type span struct {
	start   int64
	offset  int64
	reached Day // the latest date shown before start
}

// Calendar is immutable, and safe for concurrent use.
type Calendar struct {
	zone  *time.Location
	spans []span
}

// Load returns the calendar of the zone with an IANA name. The machine's own
// zone is refused, since no result may depend on where a program runs.
func Load(name string) (*Calendar, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("%q is not an IANA time zone such as UTC or Europe/Amsterdam", name)
	}
	return New(zone), nil
}

// New returns the calendar of zone. It tabulates the zone's offsets, so keep the result.
func New(zone *time.Location) *Calendar {
	c := &Calendar{zone: zone}
	last := span{start: math.MinInt64, offset: offsetOf(c.Time(tableStart)), reached: math.MinInt32}
	c.spans = append(c.spans, last)
	for t := c.Time(tableStart); t.UnixMilli() < tableEnd; {
		_, end := t.ZoneBounds()
		if end.IsZero() {
			break
		}
		if !end.After(t) { // under a yearly rule, ZoneBounds ends a leap year one day early
			end = t.Add(24 * time.Hour)
		}
		t = end
		if start, offset := t.UnixMilli(), offsetOf(t); offset != last.offset {
			last = span{start, offset, last.dayOf(start - 1)}
			c.spans = append(c.spans, last)
		}
	}
	return c
}

func offsetOf(t time.Time) int64 {
	_, seconds := t.Zone()
	return int64(seconds) * 1000
}

func (s span) dayOf(ms int64) Day { return max(Day(floorDiv(ms+s.offset, msPerDay)), s.reached) }

// Zone returns the calendar's zone.
func (c *Calendar) Zone() *time.Location { return c.zone }

// Time returns the instant in the calendar's zone.
func (c *Calendar) Time(ms int64) time.Time { return time.UnixMilli(ms).In(c.zone) }

// DayOf returns the day d for which DayStart(d) <= ms < DayStart(d+1).
func (c *Calendar) DayOf(ms int64) Day {
	cycles := cyclesPastTable(ms)
	ms -= cycles * cycle
	return c.spans[c.spanAt(ms)].dayOf(ms) + Day(cycles*cycleDays)
}

// DayStart returns the first instant of the day, also where its midnight is
// skipped or repeated. A date that the zone skips whole starts when the next does.
func (c *Calendar) DayStart(d Day) int64 {
	cycles := cyclesPastTable(int64(d) * msPerDay)
	d -= Day(cycles * cycleDays)
	i := 0 // becomes the last span that starts with d still to come
	for n := len(c.spans); n > 1; n -= n / 2 {
		if c.spans[i+n/2].reached < d {
			i += n / 2
		}
	}
	return max(int64(d)*msPerDay-c.spans[i].offset, c.spans[i].start) + cycles*cycle
}

// spanAt searches by hand because slices.BinarySearchFunc pays a call per step, for every record.
func (c *Calendar) spanAt(ms int64) int {
	i := 0
	for n := len(c.spans); n > 1; n -= n / 2 {
		if c.spans[i+n/2].start <= ms {
			i += n / 2
		}
	}
	return i
}

func cyclesPastTable(ms int64) int64 {
	if ms < tableEnd {
		return 0
	}
	return (ms-tableEnd)/cycle + 1
}
