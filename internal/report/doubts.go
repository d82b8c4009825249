package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// silentDays is how many days before today may pass without a use, as a long weekend does.
const silentDays = 3

func caveat(code, format string, args ...any) Caveat {
	return Caveat{code, fmt.Sprintf(format, args...)}
}

// rejections looks at all categories, since a rejected record may not show its own.
func (e Evidence) rejections() []Caveat {
	inWindow := func(byDay map[calendar.Day]int64) (sum int64) {
		for day, records := range byDay {
			if day >= e.From {
				sum += records
			}
		}
		return sum
	}
	rejected := inWindow(e.Tallies.UsageRejected)
	if all := rejected + inWindow(e.Tallies.UsageApplied); rejected*100 > all {
		return []Caveat{caveat(RecordsRejected, "%d of the window's %d usage records were rejected, and may have been uses. /v1/rejects says why.", rejected, all)}
	}
	return nil
}

func (e Evidence) history() (caveats []Caveat) {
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
		caveats = append(caveats, caveat(ShortHistory, "No use was recorded on or before %s, so counting does not cover the window. Ask for fewer days, or wait.", e.From))
	} else if 2*quiet > length {
		caveats = append(caveats, caveat(ShortHistory, "No use was recorded on %d of the window's %d days.", quiet, length))
	} else if len(e.Unfinished) > 0 {
		caveats = append(caveats, caveat(ShortHistory, "The backfill %s has not reached its last row, so uses are missing. Run it to the end.", strings.Join(e.Unfinished, ", ")))
	}
	if !recent {
		caveats = append(caveats, caveat(RecentSilence, "No use was recorded from %s to today, so reporting may have stopped.", e.Today-silentDays))
	}
	return caveats
}

func (e Evidence) catalogFit(rows []Row) (caveats []Caveat) {
	states := map[State]int{}
	for _, row := range rows {
		states[row.State]++
	}
	if unlisted := states[Unlisted]; unlisted > states[Active] {
		caveats = append(caveats, caveat(ManyUnlisted,
			"%d of the %d keys used are not in the catalog, so its query probably spells keys in another way.", unlisted, unlisted+states[Active]))
	}
	if e.Catalog != nil && e.Catalog.Stale != nil {
		caveats = append(caveats, caveat(StaleCatalog, "The catalog is that of %s, since its last refresh failed: %v",
			e.Catalog.Loaded.In(e.Calendar.Zone()).Format(time.RFC3339), e.Catalog.Stale))
	}
	return caveats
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

func silence(groups map[string]bool) []Caveat {
	const named = 10
	if len(groups) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(groups))
	list := strings.Join(names[:min(len(names), named)], ", ")
	if len(names) > named {
		list += fmt.Sprintf(" and %d more", len(names)-named)
	}
	return []Caveat{caveat(SilentGroup, "No key of these groups was used, so they may not report at all: %s.", list)}
}
