package calendar

import (
	"fmt"
	"math"
	"time"
)

// Step is a kind of local period over which readings are aggregated.
type Step string

// The steps. A week starts on Monday.
const (
	StepHour  Step = "hour"
	StepDay   Step = "day"
	StepWeek  Step = "week"
	StepMonth Step = "month"
	StepYear  Step = "year"
	StepAll   Step = "all"
)

// ParseStep reads the name of a step.
func ParseStep(text string) (Step, error) {
	switch step := Step(text); step {
	case StepHour, StepDay, StepWeek, StepMonth, StepYear, StepAll:
		return step, nil
	}
	return "", fmt.Errorf("%q is not a step: use hour, day, week, month, year or all", text)
}

// String returns the step's name.
func (s Step) String() string { return string(s) }

// Period returns the period that holds ms, with start <= ms < end. The one
// period of StepAll runs from math.MinInt64 to math.MaxInt64.
func (c *Calendar) Period(step Step, ms int64) (start, end int64) {
	switch step {
	case StepHour:
		return c.hour(ms)
	case StepDay:
		day := c.DayOf(ms)
		return c.DayStart(day), c.DayStart(day + 1)
	case StepWeek:
		const firstMonday = 4 // 1970-01-05
		monday := Day(floorDiv(int64(c.DayOf(ms))-firstMonday, 7)*7 + firstMonday)
		return c.DayStart(monday), c.DayStart(monday + 7)
	case StepMonth:
		year, month, _ := c.DayOf(ms).Date()
		return c.DayStart(Date(year, month, 1)), c.DayStart(Date(year, month+1, 1))
	case StepYear:
		year, _, _ := c.DayOf(ms).Date()
		return c.DayStart(Date(year, time.January, 1)), c.DayStart(Date(year+1, time.January, 1))
	default:
		return math.MinInt64, math.MaxInt64
	}
}

// hour also ends a period where the offset changes, so a repeated hour is two
// periods, and a shift of half an hour leaves a short one.
func (c *Calendar) hour(ms int64) (start, end int64) {
	shift := cyclesPastTable(ms) * cycle
	ms -= shift
	i := c.spanAt(ms)
	offset := c.spans[i].offset
	start = floorDiv(ms+offset, msPerHour)*msPerHour - offset
	end = start + msPerHour
	if i+1 < len(c.spans) {
		end = min(end, c.spans[i+1].start)
	}
	return max(start, c.spans[i].start) + shift, end + shift
}
