package report

import (
	"iter"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Question is what was asked about one category.
type Question struct {
	Category string
	// The window starts at From and has no end: a use dated after Today is a use.
	From, Today calendar.Day
	// Envs are the environments whose uses count, or empty for all. A use without one always counts.
	Envs  []string
	Rules Rules
}

// EvidenceFrom is the first day on which a report can bear on whether the window is covered.
func (q Question) EvidenceFrom() calendar.Day { return q.From - silentDays }

func (q Question) selects(env string) bool {
	return len(q.Envs) == 0 || env == "" || slices.Contains(q.Envs, env)
}

// retiresGroup reports whether a group is shut down everywhere, or in each environment that was asked for.
func (q Question) retiresGroup(name string) bool {
	runsIn := func(env string) bool { return !q.Rules.Retires(usage.Origin{Service: name, Env: env}) }
	return matchesAny(q.Rules.Retired, name) || len(q.Envs) > 0 && !slices.ContainsFunc(q.Envs, runsIn)
}

// Evidence is all that is known of one category.
type Evidence struct {
	Question
	Calendar *calendar.Calendar
	Catalog  *Catalog // nil if there is none
	Services usage.Services
	// LastUses are over all environments.
	LastUses usage.ByKey[calendar.Day]
	// Readers has those who ever read each key, latest first, for at least the keys that
	// NeedingReaders returns. It is nil if the category has no services.
	Readers map[string][]usage.Read
	// Counts are those of the environments that were asked for. They begin on CountsFrom, which is
	// after From if earlier counts have expired.
	Counts     usage.ByKey[usage.Count]
	CountsFrom calendar.Day
	// GroupDays are the days since EvidenceFrom on which keys were counted, labelled by SoleGroup.
	GroupDays usage.LabelledDays
	// RuleDays are like GroupDays, but labelled by RuleLabel. They are read only if a rule ignores keys.
	RuleDays usage.LabelledDays
	// Days has every day on which the category was used or held.
	Days    map[calendar.Day]usage.Count
	Tallies ledger.Tallies
	// Causes are those from the source of caveats that touch the category and the window.
	Causes caveat.Causes
}

// IsFiltered reports whether the question leaves out an environment that has reported.
func (e *Evidence) IsFiltered() bool {
	return slices.ContainsFunc(e.Services.All, func(s usage.Service) bool { return !e.selects(s.Env) })
}

// NeedingReaders returns the part of LastUses whose readers can bear on a verdict. Most keys are
// active, and it seldom matters who read those.
func (e *Evidence) NeedingReaders() map[string]calendar.Day {
	s, keys := e.senders(), map[string]calendar.Day{}
	unnamedGroups := e.groupsToJudgeByKeys(s)
	for key, day := range e.LastUses.All() {
		if (day < e.From || s.filtered || len(e.Rules.Ignore) > 0 || unnamedGroups[e.SoleGroup(key)]) && !e.Rules.Ignores(key) {
			keys[key] = day
		}
	}
	return keys
}

// entry returns what the catalog says of a key, or nil.
func (e *Evidence) entry(key string) *Entry {
	if e.Catalog != nil {
		if place, listed := e.Catalog.places[key]; listed {
			return &e.Catalog.Entries[place]
		}
	}
	return nil
}

func (e *Evidence) entries() []Entry {
	if e.Catalog == nil {
		return nil
	}
	return e.Catalog.Entries
}

// NeedsGroupDays reports whether GroupDays can bear on a verdict. They cannot if a
// service of the same name vouches for each group. It needs only the Catalog and the Services.
func (e *Evidence) NeedsGroupDays() bool {
	return len(e.groupsToJudgeByKeys(e.senders())) > 0
}

// SoleGroup returns the group that a use of the key shows to be reporting, or "". A key of
// several groups shows nothing about any of them.
func (e *Evidence) SoleGroup(key string) string {
	if entry := e.entry(key); entry != nil && len(entry.Groups) == 1 && !e.Rules.Ignores(key) {
		return entry.Groups[0]
	}
	return ""
}

// selectedReaders yields those who read a key in the environments that were asked for.
func (e *Evidence) selectedReaders(key string) iter.Seq[usage.Read] {
	return func(yield func(usage.Read) bool) {
		reads := e.Readers[key]
		if day, used := e.LastUses.Get(key); used && len(reads) == 0 {
			yield(usage.Read{Day: day, Time: e.Calendar.DayStart(day)})
		}
		for _, read := range reads {
			if e.selects(read.Env) && !yield(read) {
				return
			}
		}
	}
}

// lastSelectedUse returns the last day on which a key was used in the environments that were
// asked for, or Never.
func (e *Evidence) lastSelectedUse(key string) calendar.Day {
	last := Never
	for read := range e.selectedReaders(key) {
		last = max(last, read.Day)
	}
	return last
}
