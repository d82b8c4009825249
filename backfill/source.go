package backfill

import (
	"context"
	"fmt"
	"sync"

	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/table"
)

// Source is a table that is not in SQL. One goroutine calls it at a time.
type Source interface {
	// Rows returns the first limit rows whose ID is from or more, by ascending
	// ID. Fewer than limit means that no more exist. A call that fails is made
	// again, up to the job's Retries.
	Rows(ctx context.Context, from int64, limit int) ([]Row, error)
}

// Row is one row of a Source.
type Row struct {
	// ID is unique, and the same in every run.
	ID int64
	// Fields holds the row's values by the names in Job.Columns, spelled as in
	// records. A field that is left out is NULL.
	Fields map[string]string
}

// sourceTable lets a Source be paged like SQL.
type sourceTable struct {
	source  Source
	calling *sync.Mutex // verify may begin a second scan while the first reads ahead
	columns []table.Column
}

func (sourceTable) Bounds(context.Context) (rowid.Range, error) {
	return rowid.Range{First: rowid.Min, Last: rowid.Signed(1<<63 - 1)}, nil
}

// Back counts IDs rather than rows, since a Source cannot be read backwards.
func (sourceTable) Back(_ context.Context, r rowid.Range, n int64) (rowid.ID, error) {
	return rowid.Higher(r.First, r.Last.Plus(1).Minus(uint64(n))), nil
}

func (s sourceTable) Read(ctx context.Context, r rowid.Range, limit int, p *table.Page) error {
	s.calling.Lock()
	defer s.calling.Unlock()
	rows, err := s.source.Rows(ctx, r.First.Int64(), limit)
	if err != nil {
		return fmt.Errorf("reading the source from ID %v: %w", r.First, err)
	}
	for _, row := range rows {
		if r.Last.Less(rowid.Signed(row.ID)) {
			break
		}
		p.IDs = append(p.IDs, rowid.Signed(row.ID))
		for _, column := range s.columns {
			text, present := row.Fields[column.Name]
			p.Text = append(p.Text, text...)
			p.EndCell(!present)
		}
	}
	return nil
}
