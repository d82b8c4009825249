package consumption

import (
	"math"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// shortestPeriod has each step's least length on the local clock, which an offset must stay under.
var shortestPeriod = map[string]int64{
	"15m": 15 * minute, "30m": 30 * minute, "hour": hour, "day": day, "week": 7 * day,
	"month": 28 * day, "quarter": 90 * day, "year": 365 * day, "all": 0,
}

// periods cuts time by a step on the local calendar.
type periods struct {
	calendar *calendar.Calendar
	step     string
	slot     calendar.Slot // for the steps 15m and 30m
	offset   int64
}

func parsePeriods(c *calendar.Calendar, step, offset string) (periods, error) {
	shortest, known := shortestPeriod[step]
	if !known {
		return periods{}, setting.Errorf("step", "is %.80q, but must be 15m, 30m, hour, day, week, month, quarter, year or all", step)
	}
	length, err := parseLength(offset)
	switch {
	case err != nil:
		return periods{}, setting.Errorf("offset", "%w", err)
	case length > 0 && step == "all":
		return periods{}, setting.Errorf("offset", "moves the start of each period, so it needs a step, as in step=month&offset=14d")
	case length > 0 && length >= shortest:
		return periods{}, setting.Errorf("offset", "is %.80q, but must be shorter than every period of the step %s", offset, step)
	}
	return newPeriods(c, step, length), nil
}

func newPeriods(c *calendar.Calendar, step string, offset int64) periods {
	slot, _ := calendar.ParseSlot(step) // the other steps have no use for it
	return periods{calendar: c, step: step, slot: slot, offset: offset}
}

// endOf returns the end of the period that holds an instant.
func (p periods) endOf(ms int64) int64 {
	if p.step == "all" {
		return math.MaxInt64
	}
	start, end := p.unmoved(ms)
	if moved := p.move(start); moved > ms {
		return moved
	}
	return p.move(end)
}

// unmoved returns the period that would hold an instant if there were no offset.
func (p periods) unmoved(ms int64) (start, end int64) {
	c := p.calendar
	switch p.step {
	case "15m", "30m":
		return c.Boundaries(p.slot, ms)
	case "quarter":
		year, month, _ := c.DayOf(ms).Date()
		month -= (month - time.January) % 3
		return c.DayStart(calendar.Date(year, month, 1)), c.DayStart(calendar.Date(year, month+3, 1))
	}
	return c.Period(calendar.Step(p.step), ms)
}

// move applies the offset to the start of a period. It counts days and hours on the local clock,
// so a gas day begins at 06:00 also when the clocks have changed that night. A clock time that
// occurs twice is taken at its first occurrence, and one that is skipped at the jump.
func (p periods) move(start int64) int64 {
	if p.offset == 0 || shortestPeriod[p.step] < day {
		return start + p.offset
	}
	c := p.calendar
	date := c.DayOf(start) + calendar.Day(p.offset/day)
	midnight, clock := c.DayStart(date), int64(date)*day+p.offset%day
	moved := max(clock-zoneOffset(c, midnight), midnight)
	if changed := zoneOffset(c, moved); changed != zoneOffset(c, midnight) {
		change, _ := c.Time(moved).ZoneBounds()
		return max(clock-changed, change.UnixMilli())
	}
	return moved
}

// zoneOffset returns how far the local clock is ahead of UTC at an instant.
func zoneOffset(c *calendar.Calendar, ms int64) int64 {
	_, seconds := c.Time(ms).Zone()
	return int64(seconds) * 1000
}
