// Package joblog keeps what Redis knows of backfill jobs: which there are, how
// far each has come, and its recent runs.
package joblog

import (
	"fmt"
	"strings"

	"github.com/tallymeter/tallymeter/internal/table"
)

// Source is a job's name in the ledgers.
func Source(job string) string { return "backfill:" + job }

// Position is how far one shard has a job's rows.
type Position struct {
	// Cursor is the last row's ID, or table.NoID.
	Cursor table.ID
	// Complete says that the table ended there.
	Complete bool
	// Definition stands for the settings that decided which rows came before
	// the cursor, and what they meant.
	Definition string
}

// String is the position's form in a ledger.
func (p Position) String() string {
	switch {
	case p.Cursor == table.NoID:
		return ""
	case p.Complete:
		return p.Cursor.String() + " complete " + p.Definition
	}
	return p.Cursor.String() + " partial " + p.Definition
}

// ParsePositions reads a job's position in each shard.
func ParsePositions(stored []string) ([]Position, error) {
	positions := make([]Position, len(stored))
	for shard, text := range stored {
		if text == "" {
			positions[shard].Cursor = table.NoID
			continue
		}
		parts := strings.Split(text, " ")
		cursor, ok := table.ParseID(parts[0])
		if !ok || len(parts) != 3 {
			return nil, fmt.Errorf("the ledger of shard %d holds %q, which is not a backfill's position", shard, text)
		}
		positions[shard] = Position{cursor, parts[1] == "complete", parts[2]}
	}
	return positions, nil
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
