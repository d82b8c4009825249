// Package report answers "which configs can we delete?". It owns the catalogs of the keys that
// exist, and gives each key a state from the evidence that package query gathers.
//
// Calling a live key unused is the worst mistake it could make. So it guarantees that a key is
// unused only if nothing suggests that a use could have gone unseen. In particular, the key's
// category, each of its groups and each service that ever read it must be retired, or must have
// reported throughout the window. Trouble elsewhere does not change the key's state.
package report

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// State says whether a key is in use.
type State string

// The states.
const (
	Active   State = "active"
	Unused   State = "unused"
	New      State = "new"
	Unknown  State = "unknown"
	Kept     State = "kept"
	Unlisted State = "unlisted"
)

// States are all the states.
var States = []State{Active, Unused, New, Unknown, Kept, Unlisted}

// Never is the last use of a key that has had none.
const Never calendar.Day = -1 << 31

// Row is one key with its state.
type Row struct {
	Key      string
	Groups   []string
	State    State
	Count    usage.Count
	LastUsed calendar.Day
}

// Report has the state of each of a category's keys.
type Report struct {
	From, CountsFrom calendar.Day // as in Evidence
	Rows             []Row        // in no order
	States           map[State]int
	Caveats          []caveat.Caveat // never nil
	// Groups are those of the rows, in order. If there are any, "" stands for the rows without one.
	Groups []string
	// Envs are all the environments that have reported, in order.
	Envs []string

	// Reasons are put into words only for the rows that are shown, from these.
	evidence     *Evidence
	doubts       *doubts
	keepPatterns []string
}

// Judge gives each key its state. It does no I/O.
func Judge(e Evidence) Report {
	senders := e.senders()
	rows := e.rows(senders)
	r := Report{
		From: e.From, CountsFrom: e.CountsFrom, Rows: rows, States: map[State]int{}, Groups: groupsOf(rows), Envs: e.envs(),
		evidence: &e, doubts: e.doubts(rows, senders), keepPatterns: e.Rules.keepPatterns(),
	}
	var found []*doubt
	for i := range rows {
		row := &rows[i]
		if row.State == Unused && matchesAny(r.keepPatterns, row.Key) {
			row.State = Kept
		} else if row.State == Unused {
			found = r.doubts.about(found[:0], row.Key, row.Groups)
			for _, d := range found {
				row.State, d.decisive = Unknown, true
			}
		}
		r.States[row.State]++
	}
	r.Caveats = r.doubts.caveats()
	return r
}

func groupsOf(rows []Row) []string {
	groups, seen := []string{}, map[string]bool{}
	ungrouped := false
	for _, row := range rows {
		ungrouped = ungrouped || len(row.Groups) == 0
		for _, group := range row.Groups {
			if !seen[group] {
				seen[group], groups = true, append(groups, group)
			}
		}
	}
	if ungrouped && len(groups) > 0 {
		groups = append(groups, "")
	}
	slices.Sort(groups)
	return groups
}
