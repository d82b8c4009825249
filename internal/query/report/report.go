// Package report answers "which configs can we delete?". It owns the catalogs of the keys that
// exist, and gives each key a state from the evidence that package query gathers.
//
// Calling a live key unused is the worst mistake it could make. So it guarantees that a key is
// unused only if nothing suggests that a use could have gone unseen.
package report

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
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
	Unlisted State = "unlisted"
)

// Evidence is all that is known of one category.
type Evidence struct {
	Calendar *calendar.Calendar
	// The window starts at From and has no end: a use dated after Today is a use.
	From, Today calendar.Day
	Catalog     *Catalog // nil if there is none
	LastUses    map[string]calendar.Day
	// Counts begin on CountsFrom, which is after From if earlier counts have expired.
	Counts     []usage.KeyCount
	CountsFrom calendar.Day
	// Days has every day on which the category was used or held.
	Days    map[calendar.Day]usage.Count
	Tallies ledger.Tallies
	// Causes are those from the source of caveats that touch the category and the window.
	Causes caveat.Causes
}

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
}

// Judge gives each key its state. It does no I/O.
func Judge(e Evidence) Report {
	rows := e.rows()
	r := Report{From: e.From, CountsFrom: e.CountsFrom, Rows: rows, States: map[State]int{}}
	causes := slices.Concat(e.Causes, e.historyCauses(), e.catalogCauses(rows))
	allUncertain, uncertain := e.uncertainKeys(causes)
	silent := silentGroups(rows)
	r.Caveats = append(causes, silentGroupCauses(silent)...).Caveats()
	for i := range rows {
		row := &rows[i]
		if row.State == Unused && (allUncertain || uncertain[row.Key] || slices.ContainsFunc(row.Groups, func(g string) bool { return silent[g] })) {
			row.State = Unknown
		}
		r.States[row.State]++
	}
	return r
}

// rows gives each key the state that it would have if no use could have gone unseen.
func (e Evidence) rows() []Row {
	var entries []Entry
	var listing map[string]int
	if e.Catalog != nil {
		entries, listing = e.Catalog.Entries, e.Catalog.places
	}
	rows := make([]Row, 0, max(len(entries), len(e.LastUses)))
	others := make(map[string]int, cap(rows)-len(entries)) // the places of keys that the catalog lacks
	start := e.Calendar.DayStart(e.From)
	for _, entry := range entries {
		row := Row{Key: entry.Key, Groups: entry.Groups, State: Unused, LastUsed: Never}
		if !entry.Created.IsZero() && entry.Created.UnixMilli() >= start {
			row.State = New
		}
		rows = append(rows, row)
	}
	for key, day := range e.LastUses {
		used := day >= e.From
		place, listed := listing[key]
		switch {
		case listed:
		case e.Catalog == nil:
			place, rows = len(rows), append(rows, Row{Key: key, State: Unused})
		case used:
			place, rows = len(rows), append(rows, Row{Key: key, State: Unlisted})
		default:
			continue // no longer in the catalog, nor in use
		}
		rows[place].LastUsed = day
		if !listed {
			others[key] = place
		}
		if used && rows[place].State != Unlisted {
			rows[place].State = Active
		}
	}
	for _, k := range e.Counts {
		place, found := listing[k.Key]
		if !found {
			place, found = others[k.Key]
		}
		if found {
			// Counts and last uses are read one after the other. Either proves a use.
			rows[place].Count = k.Count
			if rows[place].State != Unlisted {
				rows[place].State = Active
			}
		}
	}
	return rows
}
