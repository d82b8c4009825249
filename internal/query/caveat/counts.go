package caveat

import (
	"fmt"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// ExpiredCounts is the cause for an answer that begins on the day first, because
// the counts per key of earlier days are gone. omitted has the totals of the days
// that were asked for and left out. If nothing was used on them, the answer is right.
func ExpiredCounts(omitted map[calendar.Day]usage.Count, first calendar.Day) Causes {
	var uses usage.Count
	for _, count := range omitted {
		uses = uses.Add(count)
	}
	if uses.IsZero() {
		return nil
	}
	return Causes{{Code: RangeCut, Message: fmt.Sprintf(
		"Counts per key are kept only from %s on, so this answer leaves out earlier days of the range, on which the category had %s. "+
			"Ask from that day on, or raise usage.retention_days to keep more from now on.", first, plural(uses, "use"))}}
}

// DamagedGauges returns a cause for each gauge that an answer must leave out.
func DamagedGauges(gauges []usage.Gauge) (causes Causes) {
	for _, g := range gauges {
		if g.Damaged {
			causes = append(causes, Cause{Code: RecordsLost, Message: fmt.Sprintf(
				"Redis has lost the value or the time of the gauge %.80q, so it is left out until it is sent again.", g.Key)})
		}
	}
	return causes
}

// plural puts a number before a noun.
func plural(n any, noun string) string {
	if text := fmt.Sprint(n); text != "1" {
		return text + " " + noun + "s"
	}
	return "1 " + noun
}
