package report

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// silentDays is the longest silence that is no doubt. It allows for a long weekend.
const silentDays = 3

// history is the days on which a category, a group or a service reported, in order.
type history []calendar.Day

// historyOf returns the days that are in any of the lists.
func historyOf(lists ...[]calendar.Day) history {
	days := slices.Concat(lists...)
	slices.Sort(days)
	return slices.Compact(days)
}

func daysOf(ranges []usage.DayRange) (days history) {
	for _, r := range ranges {
		for day := r.From; day <= r.To; day++ {
			days = append(days, day)
		}
	}
	return days
}

// between returns the days from first to last, both included.
func (h history) between(first, last calendar.Day) history {
	start, _ := slices.BinarySearch(h, first)
	end, found := slices.BinarySearch(h, last)
	if found {
		end++
	}
	return h[min(start, end):end]
}

func (h history) has(day calendar.Day) bool {
	_, found := slices.BinarySearch(h, day)
	return found
}

func (h history) until(last calendar.Day) history { return h.between(Never, last) }

// last returns the last day, or Never.
func (h history) last() calendar.Day {
	if len(h) == 0 {
		return Never
	}
	return h[len(h)-1]
}

// gap says how a history fails to cover a window.
type gap struct {
	// silent says that reporting has stopped. day is then the last day with a report, or Never.
	// Otherwise it is the day on which reporting began, or came back after a silence.
	silent bool
	day    calendar.Day
}

// gap returns nil if there were reports from the window's first day or earlier until now, with
// no silence of over silentDays. A report that is dated after today vouches for nothing.
func (h history) gap(q *Question) *gap {
	h = h.until(q.Today)
	if h.last() < max(q.Today-silentDays, q.From) {
		return &gap{silent: true, day: h.last()}
	}
	for i := len(h) - 1; h[i] > q.From; i-- {
		if i == 0 || h[i]-h[i-1]-1 > silentDays {
			return &gap{day: h[i]}
		}
	}
	return nil
}
