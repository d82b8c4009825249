package report

import (
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// groupEvidence shows on which days a group reported: those on which a service of its name did,
// or a key that belongs to it alone was used.
//
// Redis knows each day of a key's use only while the counts are kept, and never for a hold. Nor
// does GroupDays tell environments apart. For the days that are not known, a key is taken to have
// been used whenever one of its readers reported, up to that reader's last use of the group's keys.
// But a day on which no environment counted the group's keys is known to have had no count.
type groupEvidence struct {
	known   []calendar.Day
	readers map[usage.Origin]groupReader
}

// groupReader is what one origin has done with a group's own keys.
type groupReader struct {
	lastUse calendar.Day
	// uncounted says that it holds keys, which GroupDays does not show.
	uncounted bool
}

// groupVerdict says whether a group has reported throughout the window.
type groupVerdict struct {
	gap *gap
	// presumed says that there is no gap only if the days of senders without a name are taken.
	presumed bool
}

// groupsToJudgeByKeys returns the set of groups that are not retired, and for which no service of
// the same name has reported throughout the window.
func (e *Evidence) groupsToJudgeByKeys(s senders) map[string]bool {
	groups := map[string]bool{}
	for _, entry := range e.entries() {
		for _, name := range entry.Groups {
			if _, seen := groups[name]; !seen {
				groups[name] = !e.retiresGroup(name) && s.byName[name].gap(&e.Question) != nil
			}
		}
	}
	maps.DeleteFunc(groups, func(_ string, is bool) bool { return !is })
	return groups
}

// judgeGroups returns a verdict for each of the groupsToJudgeByKeys.
func (e *Evidence) judgeGroups(rows []Row, s senders) map[string]groupVerdict {
	groups := map[string]*groupEvidence{}
	for name := range e.groupsToJudgeByKeys(s) {
		g := &groupEvidence{known: slices.Clone(s.byName[name]), readers: map[usage.Origin]groupReader{}}
		if !s.filtered {
			g.known = append(g.known, e.GroupDays.Days[name]...)
		}
		groups[name] = g
	}
	for _, row := range rows {
		if g := groups[row.Group()]; g != nil && len(row.Groups) == 1 && row.LastUsed != Never {
			e.addKey(g, row)
		}
	}
	verdicts := map[string]groupVerdict{}
	for name, g := range groups {
		verdicts[name] = e.judgeGroup(name, g, s)
	}
	return verdicts
}

// addKey adds what one of the group's own keys shows.
func (e *Evidence) addKey(g *groupEvidence, row Row) {
	for read := range e.selectedReaders(row.Key) {
		g.known = append(g.known, read.Day)
		wasCounted := history(e.GroupDays.Days[row.Group()]).has(read.Day)
		isHold := read.Day >= e.CountsFrom && (row.Count.IsZero() || !wasCounted && read.Day <= e.Today)
		reader := g.readers[read.Origin]
		g.readers[read.Origin] = groupReader{
			lastUse:   max(reader.lastUse, read.Day),
			uncounted: reader.uncounted || isHold,
		}
	}
}

func (e *Evidence) judgeGroup(name string, g *groupEvidence, s senders) groupVerdict {
	var named, unnamed []calendar.Day
	countsShowAll := e.CountsFrom == e.From && !s.filtered
	for origin, reader := range g.readers {
		countsShowAll = countsShowAll && !reader.uncounted
		reported := s.services[origin]
		if origin == (usage.Origin{}) {
			reported = s.category
		}
		for _, day := range reported.between(e.EvidenceFrom(), reader.lastUse) {
			switch {
			case !reader.uncounted && day >= e.GroupDays.From && !history(e.GroupDays.Days[name]).has(day):
			case origin.Service != "":
				named = append(named, day)
			default:
				unnamed = append(unnamed, day)
			}
		}
	}
	days := historyOf(g.known, named)
	found := days.gap(&e.Question)
	// If the counts show the whole window, and nothing of the group came before, it began late.
	if found == nil || countsShowAll && len(days.until(e.From)) == 0 {
		return groupVerdict{gap: found}
	}
	found = historyOf(days, unnamed).gap(&e.Question)
	return groupVerdict{gap: found, presumed: found == nil}
}
