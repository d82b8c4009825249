package report

import (
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Verdict is all that a report says about one key.
type Verdict struct {
	Row
	// Reason is a sentence or more, whatever the state.
	Reason, Note string
	// Readers are those in the environments that were asked for, latest first.
	Readers []usage.Read
	// Caveats are those of the report that touch the key.
	Caveats []caveat.Caveat
}

// Verdict explains a key's state. It also takes a key that has no row.
func (r Report) Verdict(key string) Verdict {
	e := r.evidence
	v := Verdict{Row: Row{Key: key, Groups: r.groupsOfKey(key), State: Unknown, LastUsed: e.lastSelectedUse(key)}}
	_, wasUsed := e.LastUses.Get(key)
	switch i := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Key == key }); {
	case i >= 0:
		v.Row = r.Rows[i]
		v.Reason, v.Note = r.explain(v.Row), r.Note(v.Row)
	case e.Rules.Ignores(key):
		v.Reason = fmt.Sprintf("The key is not judged, because it matches the pattern %q. Remove that from %s to get a verdict.",
			e.Rules.Ignore[firstMatch(e.Rules.Ignore, key)], ruleKey(e.Category, "ignore"))
	case wasUsed:
		v.State, v.Reason = Unlisted, fmt.Sprintf("The key is not in the catalog, and has not been used since the window began on %s.", e.From)
	default:
		v.Reason = "No use of the key has ever been recorded, and no catalog lists it. Check its spelling and its category, or add it to the catalog."
	}
	v.Readers = slices.Collect(e.selectedReaders(key))
	v.Caveats = r.caveatsOf(v.Row)
	return v
}

func (r Report) caveatsOf(row Row) []caveat.Caveat {
	causes := slices.DeleteFunc(slices.Clone(r.doubts.causes), func(c caveat.Cause) bool { return c.Scope.Key != "" && c.Scope.Key != row.Key })
	if row.State == Unknown {
		// The doubts about a service, a group or a spelling are not among the report's causes.
		for _, d := range r.doubts.about(nil, row.Key, row.Groups) {
			if d.subject != "" {
				causes = append(causes, d.cause)
			}
		}
	}
	return causes.Caveats()
}

func (r Report) explain(row Row) string {
	e := r.evidence
	switch row.State {
	case Active:
		return fmt.Sprintf("The key was used in the window, last on %s.", row.LastUsed)
	case Unlisted:
		return fmt.Sprintf("The key was used in the window, last on %s, but it is not in the catalog.", row.LastUsed)
	case New:
		return fmt.Sprintf("The key has not been used, but it was created only on %s, after the window began.",
			e.Calendar.DayOf(e.entry(row.Key).Created.UnixMilli()))
	case Unused:
		return fmt.Sprintf("The key has not been used since the window began on %s. All who are known to read it have reported throughout, or are retired.", e.From)
	default:
		return r.Reason(row)
	}
}
