// Package jobs owns the Redis keys that describe backfill jobs: which jobs there are, where
// their rows come from, and their recent runs. It also defines a job's position in the
// ledgers.
//
// It guarantees that a job is reported as loaded only if every shard has reached the end of
// its table.
package jobs

import (
	"fmt"
	"strings"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// Source is a job's name in the ledgers.
func Source(job string) string { return "backfill:" + job }

// A clear first marks every ledger, then deletes the readings, and then resets the cursors.
// Each flush of a readings job compares the mark, and a finished clear leaves a new mark. So a
// run that was paused during a clear cannot write the rows that it read before it.
const (
	ClearSource  = "backfill-clear"
	MarkClearing = "clearing "
	MarkCleared  = "cleared "
)

// PruneSource holds a token while a prune decides what to remove, and each removal compares it.
// Whoever writes a backfill's readings deletes the token first, and each flush checks that it is
// absent. So a prune cannot remove a reading that was loaded after it began to read the rows.
const PruneSource = "backfill-prune"

// Position is how far one shard has a job's rows.
type Position struct {
	// Cursor is the last row's ID, or rowid.None.
	Cursor rowid.ID
	// Complete says that the table ended there.
	Complete bool
	// Definition stands for the settings that decided which rows came before
	// the cursor, and what they meant.
	Definition string
	// Detail is whatever else the writer keeps with the cursor. It has no space.
	Detail string
	// Pass is what a job keeps with the cursor if its table is paged by key, or has a
	// column "updated". It has no space.
	Pass string
	// ByKey says that the table is paged by key. Cursor then counts the rows that have been read.
	ByKey bool
}

// These stand before a position's Pass.
const (
	passByKey = " key:"
	passByID  = " id:"
)

// String is the position's form in a ledger.
func (p Position) String() string {
	state := " partial "
	switch {
	case p.Cursor == rowid.None:
		return ""
	case p.Complete:
		state = " complete "
	}
	text := strings.TrimSpace(p.Cursor.String() + state + p.Definition + " " + p.Detail)
	switch {
	case p.ByKey:
		return text + passByKey + p.Pass
	case p.Pass != "":
		return text + passByID + p.Pass
	}
	return text
}

// ParsePositions reads a job's position in each shard.
func ParsePositions(stored []string) ([]Position, error) {
	positions := make([]Position, len(stored))
	for shard, text := range stored {
		if text == "" {
			positions[shard].Cursor = rowid.None
			continue
		}
		parts := strings.SplitN(text, " ", 3)
		cursor, ok := rowid.Parse(parts[0])
		if !ok || len(parts) != 3 {
			return nil, fmt.Errorf("the ledger of shard %d holds %q, which is not a backfill's position", shard, text)
		}
		p, rest := Position{Cursor: cursor, Complete: parts[1] == "complete"}, ""
		if rest, p.Pass, p.ByKey = strings.Cut(parts[2], passByKey); !p.ByKey {
			rest, p.Pass, _ = strings.Cut(rest, passByID)
		}
		p.Definition, p.Detail, _ = strings.Cut(rest, " ")
		positions[shard] = p
	}
	return positions, nil
}

// Highest returns the cursor of the shard that is furthest on.
func Highest(positions []Position) rowid.ID {
	highest := rowid.None
	for _, p := range positions {
		highest = rowid.Higher(highest, p.Cursor)
	}
	return highest
}

// Lowest returns the position that all shards have reached. It is complete if
// any shard at that cursor says so.
func Lowest(positions []Position) Position {
	lowest := positions[0]
	for _, p := range positions {
		if p.Cursor.Less(lowest.Cursor) || p.Cursor == lowest.Cursor && p.Complete {
			lowest = p
		}
	}
	return lowest
}
