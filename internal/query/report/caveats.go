package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// silentDays is how many days before today may pass without any use before the report says so.
// It allows for a long weekend.
const silentDays = 3

func cause(code, format string, args ...any) caveat.Cause {
	return caveat.Cause{Code: code, Message: fmt.Sprintf(format, args...)}
}

// uncertainKeys returns the keys that may have had a use that went unseen. If all is true, any
// key may have.
//
// Rejected records that name no key may not have been uses at all. They are always a caveat,
// but they make keys uncertain only if they are over 1% of the window's records.
func (e Evidence) uncertainKeys(causes caveat.Causes) (all bool, keys map[string]bool) {
	keys = map[string]bool{}
	var unnamed, records int64
	for _, c := range causes {
		switch {
		case c.Unnamed > 0:
			unnamed += c.Unnamed
		case c.Scope.Key != "":
			keys[c.Scope.Key] = true
		default:
			all = true
		}
	}
	for _, byDay := range []map[calendar.Day]int64{e.Tallies.UsageApplied, e.Tallies.UsageRejected} {
		for day, n := range byDay {
			if day >= e.From {
				records += n
			}
		}
	}
	return all || unnamed*100 > records, keys
}

func (e Evidence) historyCauses() (causes caveat.Causes) {
	var covered, recent bool
	length := int(e.Today-e.From) + 1
	quiet := length
	for day := range e.Days {
		covered = covered || day <= e.From
		recent = recent || (e.Today-silentDays <= day && day <= e.Today)
		if e.From <= day && day <= e.Today {
			quiet--
		}
	}
	if !covered {
		causes = append(causes, cause(caveat.ShortHistory, "No use was recorded on or before %s, so counting does not cover the window. Ask for fewer days, or wait.", e.From))
	} else if 2*quiet > length {
		causes = append(causes, cause(caveat.ShortHistory, "No use was recorded on %d of the window's %d days.", quiet, length))
	}
	if !recent {
		causes = append(causes, cause(caveat.RecentSilence, "No use was recorded from %s to today, so reporting may have stopped.", e.Today-silentDays))
	}
	return causes
}

func (e Evidence) catalogCauses(rows []Row) (causes caveat.Causes) {
	states := map[State]int{}
	for _, row := range rows {
		states[row.State]++
	}
	if unlisted := states[Unlisted]; unlisted > states[Active] {
		causes = append(causes, cause(caveat.ManyUnlisted,
			"%d of the %d keys used are not in the catalog, so its query probably spells keys in another way.", unlisted, unlisted+states[Active]))
	}
	if e.Catalog != nil && e.Catalog.Stale != nil {
		causes = append(causes, cause(caveat.StaleCatalog, "The catalog is that of %s, since its last refresh failed: %v",
			e.Catalog.Loaded.In(e.Calendar.Zone()).Format(time.RFC3339), e.Catalog.Stale))
	}
	return causes
}

// silentGroups returns the set of groups with no active key.
func silentGroups(rows []Row) map[string]bool {
	silent := map[string]bool{}
	for _, row := range rows {
		for _, group := range row.Groups {
			was, seen := silent[group]
			silent[group] = (was || !seen) && row.State != Active
		}
	}
	maps.DeleteFunc(silent, func(_ string, is bool) bool { return !is })
	return silent
}

func silentGroupCauses(groups map[string]bool) caveat.Causes {
	const named = 10
	if len(groups) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(groups))
	list := strings.Join(names[:min(len(names), named)], ", ")
	if len(names) > named {
		list += fmt.Sprintf(" and %d more", len(names)-named)
	}
	return caveat.Causes{cause(caveat.SilentGroup, "No key of these groups was used, so they may not report at all: %s.", list)}
}
