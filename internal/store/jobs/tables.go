package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// Table is a table from which a job may have loaded readings. Over time, one job can read several.
type Table struct {
	Job string `json:"job"`
	// Hash is the part of the job's definition that stands for the table's name.
	Hash string `json:"hash"`
	// Name is "" if only the first release has read the table.
	Name string `json:"name,omitempty"`
	// File is the path of a SQLite file.
	File string `json:"file,omitempty"`
}

// tablesKey is a set of Tables, in JSON.
func (l *Log) tablesKey() string { return l.layout.App + ":#backfill-tables" }

// AddTable notes that a job has written readings from a table, or is about to.
func (l *Log) AddTable(ctx context.Context, table Table) error {
	text, err := json.Marshal(table)
	if err != nil {
		return err
	}
	return l.client.SAdd(ctx, l.tablesKey(), text).Err()
}

// DropTables notes that the readings of all tables are gone.
func (l *Log) DropTables(ctx context.Context) error { return l.client.Del(ctx, l.tablesKey()).Err() }

// Tables returns the tables that may have readings in Redis.
func (l *Log) Tables(ctx context.Context) ([]Table, error) {
	texts, err := l.client.SMembers(ctx, l.tablesKey()).Result()
	slices.Sort(texts)
	tables := make([]Table, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &tables[i]); err != nil {
			return nil, fmt.Errorf("reading %q: %w", l.tablesKey(), err)
		}
	}
	return tables, err
}
