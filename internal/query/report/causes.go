package report

import (
	"math"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// addCauses adds the doubts that come from the source of caveats.
//
// Rejected records that name no key may not have been uses at all. They are always a caveat,
// but they make keys unknown only if they are over 1% of the window's records.
func (d *doubts) addCauses() {
	e := d.evidence
	var unnamed []*doubt
	var unnamedRecords int64
	for _, c := range e.Causes {
		if c.Scope.Key != "" && e.Rules.Ignores(c.Scope.Key) {
			continue
		}
		d.causes = append(d.causes, c)
		switch each := e.causeDoubt(c); {
		case c.Unnamed > 0:
			unnamed, unnamedRecords = append(unnamed, each), unnamedRecords+c.Unnamed
		case c.Scope.Key != "":
			d.byKey[c.Scope.Key] = append(d.byKey[c.Scope.Key], each)
		default:
			d.all = append(d.all, each)
		}
	}
	if unnamedRecords*100 > e.recordsInWindow() {
		d.all = append(d.all, unnamed...)
	}
}

func (e *Evidence) causeDoubt(c caveat.Cause) *doubt {
	d := &doubt{cause: c, coveredFrom: Never}
	afterwards := caveat.Question{From: c.Scope.Until + 1, To: math.MaxInt64, LastUses: true}
	if c.Scope.Until != 0 && c.Scope.Until < math.MaxInt64 && len(caveat.Causes{c}.Touching(afterwards)) == 0 {
		d.coveredFrom = e.Calendar.DayOf(c.Scope.Until) + 1
	} else if c.Code == caveat.Lagging {
		d.cause.Message += " Ask again when /v1/status says that the consumers have caught up."
	}
	return d
}

func (e *Evidence) recordsInWindow() (records int64) {
	for _, byDay := range []map[calendar.Day]int64{e.Tallies.UsageApplied, e.Tallies.UsageRejected} {
		for day, n := range byDay {
			if day >= e.From {
				records += n
			}
		}
	}
	return records
}
