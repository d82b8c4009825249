package usage

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// LabelledDays are the days on which some classes of keys were counted. A hold has no count, so
// it does not show here.
type LabelledDays struct {
	From calendar.Day              // as in Totals
	Days map[string][]calendar.Day // by label, in order
}

// DaysByLabel returns, for each label, the days of a range on which any key with that label was
// counted. label returns "" for a key that is of no interest, and is called concurrently.
func (r *Reader) DaysByLabel(ctx context.Context, q Query, label func(key string) string) (LabelledDays, error) {
	var all map[string][]calendar.Day
	from, err := r.walk(ctx, q, func() { all = map[string][]calendar.Day{} }, func(t *table) shardSum {
		byLabel := map[string]*[]calendar.Day{}
		var byNumber []*[]calendar.Day
		return shardSum{
			add: func(day calendar.Day, c *column) {
				for len(byNumber) < t.names.len() {
					l := label(t.names.at(len(byNumber)))
					if byLabel[l] == nil {
						byLabel[l] = new([]calendar.Day)
					}
					byNumber = append(byNumber, byLabel[l])
				}
				for number := range c.all {
					if days := byNumber[number]; len(*days) == 0 || (*days)[len(*days)-1] != day {
						*days = append(*days, day)
					}
				}
			},
			finish: func() {
				for l, days := range byLabel {
					merged := append(all[l], *days...)
					slices.Sort(merged)
					all[l] = slices.Compact(merged)
				}
			},
		}
	})
	delete(all, "")
	return LabelledDays{From: from, Days: all}, err
}
