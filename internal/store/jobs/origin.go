package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
)

// Origin identifies a job's table among others with the same name. The definition in a
// Position cannot do that.
type Origin struct {
	// File is the path of a SQLite file.
	File string `json:"file,omitempty"`
	// FirstID is the table's lowest ID, and FirstTime is what that row holds in TimeColumn.
	FirstID    *big.Int `json:"first_id,omitempty"`
	FirstTime  string   `json:"first_time,omitempty"`
	TimeColumn string   `json:"time_column,omitempty"`
	// FirstRow is a checksum of that row, by which a copy of a file is noticed.
	FirstRow uint32 `json:"first_row,omitempty"`
	// EarliestID is the lowest ID that the table has had since the job's cursor began.
	EarliestID *big.Int `json:"earliest_id,omitempty"`
	// LostRows is set once a shard has lacked rows that the table no longer had.
	LostRows *LostRows `json:"lost_rows,omitempty"`
	// CursorPastEnd is set once a run has found the table ending before the job's cursor.
	CursorPastEnd *CursorPastEnd `json:"cursor_past_end,omitempty"`
	// LateRows is how many rows a usage job has found before its cursor that it has not counted.
	LateRows int64 `json:"late_rows,omitempty"`
	// Forgotten is set once a usage job that has counted uses is forgotten. It is
	// the part of the job's definition that stands for the table's name.
	Forgotten string `json:"forgotten,omitempty"`
}

// LostRows is rows that Redis has lost and that no run can load again.
type LostRows struct {
	// First and Last are nil if the table is paged by key.
	First *big.Int `json:"first"`
	Last  *big.Int `json:"last"`
	// Found is when a run noticed, in Unix milliseconds.
	Found int64 `json:"found"`
}

// CursorPastEnd is a cursor that was past the table's last row.
type CursorPastEnd struct {
	Cursor *big.Int `json:"cursor"`
	LastID *big.Int `json:"last_id"`
}

// originsKey is a hash of each job's Origin, in JSON.
func (l *Log) originsKey() string { return l.layout.App + ":#backfill-origins" }

// Origins returns each job's origin by its name. A job that only an earlier release has run
// has none.
func (l *Log) Origins(ctx context.Context) (map[string]Origin, error) {
	texts, err := l.client.HGetAll(ctx, l.originsKey()).Result()
	if err != nil {
		return nil, err
	}
	return l.parseOrigins(texts)
}

func (l *Log) parseOrigins(texts map[string]string) (map[string]Origin, error) {
	origins := map[string]Origin{}
	for job, text := range texts {
		var origin Origin
		if err := json.Unmarshal([]byte(text), &origin); err != nil {
			return nil, fmt.Errorf("reading %q: %w", l.originsKey(), err)
		}
		origins[job] = origin
	}
	return origins, nil
}

// SetOrigin stores a job's origin.
func (l *Log) SetOrigin(ctx context.Context, job string, origin Origin) error {
	text, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return l.client.HSet(ctx, l.originsKey(), job, text).Err()
}
