package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// describedDoubts is how many doubts a reason spells out.
const describedDoubts = 3

// Reason says why an unknown key is unknown, or a kept one kept. It is empty for other rows.
func (r Report) Reason(row Row) string {
	switch row.State {
	case Kept:
		return r.evidence.Rules.Keep[r.keepPatterns[firstMatch(r.keepPatterns, row.Key)]]
	case Unknown:
		return r.evidence.describe(r.doubts.about(nil, row.Key, r.groupsOfKey(row.Key)))
	default:
		return ""
	}
}

// groupsOfKey returns all of a key's groups, of which a row from a View may have only some.
func (r Report) groupsOfKey(key string) []string {
	if entry := r.evidence.entry(key); entry != nil {
		return entry.Groups
	}
	return nil
}

// describe puts doubts into words. Those that need the operator come first, and then those that
// last longest. It gives a date only if time alone ends them all.
func (e *Evidence) describe(found []*doubt) string {
	// A group is often a service, and then one sentence tells of both.
	particular := slices.Clone(found)
	found = slices.DeleteFunc(found, func(d *doubt) bool {
		return d.cause.Code == caveat.SilentGroup && slices.ContainsFunc(particular, func(other *doubt) bool {
			return other.cause.Code == caveat.SilentService && other.subject == d.subject && other.coveredFrom == d.coveredFrom
		})
	})
	slices.SortStableFunc(found, func(a, b *doubt) int {
		if a.coveredFrom == Never || b.coveredFrom == Never {
			return cmp.Compare(a.coveredFrom, b.coveredFrom)
		}
		return cmp.Compare(b.coveredFrom, a.coveredFrom)
	})
	var sentences []string
	for _, d := range found[:min(len(found), describedDoubts)] {
		sentence := d.cause.Message
		if d.cause.ID != "" {
			sentence += fmt.Sprintf(" Once this is put right or accepted, consumer --acknowledge %s ends it.", d.cause.ID)
		}
		sentences = append(sentences, sentence)
	}
	if more := len(found) - describedDoubts; more > 0 {
		sentences = append(sentences, fmt.Sprintf("Further doubts about this key: %d.", more))
	}
	return strings.Join(sentences, " ") + e.whenToAsk(found[0].coveredFrom)
}

// whenToAsk returns a sentence, with a space before it, on when the window will begin on the day
// first. It is empty for Never.
func (e *Evidence) whenToAsk(first calendar.Day) string {
	switch date, days := first+e.Today-e.From, e.Today-first+1; {
	case first == Never:
		return ""
	case days < 1:
		return fmt.Sprintf(" Ask again on %s.", date)
	default:
		return fmt.Sprintf(" Ask again on %s, or now with days=%d.", date, days)
	}
}

// Note says what to check before an unused key is deleted. It is empty for other rows, and for
// most unused ones.
func (r Report) Note(row Row) string {
	e := r.evidence
	entry := e.entry(row.Key)
	if row.State != Unused || entry == nil {
		return ""
	}
	dated := *entry
	if dated.Created.IsZero() && row.LastUsed != Never {
		// The key existed when it was last used, which was before the window.
		dated.Created = e.Calendar.Time(e.Calendar.DayStart(row.LastUsed))
	}
	var sentences []string
	if warning := dated.Warning(e.Calendar.Time(e.Calendar.DayStart(e.From))); warning != "" {
		sentences = append(sentences, warning)
	}
	for _, group := range entry.Groups {
		if envs := r.doubts.envsInDoubt[group]; len(envs) > 0 {
			sentences = append(sentences, fmt.Sprintf("The service %s has not read this key in %s, but its reports from there cover only part of the window. "+
				"Check that it does not need the key there.", group, nameList(slices.Sorted(slices.Values(envs)))))
		}
		if r.doubts.presumedGroups[group] {
			sentences = append(sentences, fmt.Sprintf("The records of the group %s name no service, and its counts do not cover the window day by day, "+
				"so a late start or a pause in its reporting could have gone unseen. Sending a service ends this.", group))
		}
	}
	return strings.Join(sentences, " ")
}
