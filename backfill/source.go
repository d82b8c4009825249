package backfill

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// Source gives a job its rows from somewhere other than SQL. Pass one to
// [Loader.Add]. One goroutine calls it at a time.
type Source interface {
	// Rows returns the first limit rows whose ID is at least from, by ascending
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

// userSource adapts a program's Source to the interface that runs and verify read.
type userSource struct {
	source   Source
	identity string
	columns  []rows.Column
	calling  sync.Mutex // verify may begin a second scan while the first reads ahead
}

func userSourceOpener(source Source) sourceOpener {
	return func(_ context.Context, j *job) (rows.Source, error) {
		if j.settings.Columns.Updated != "" {
			return nil, j.refuse("columns.updated", "is for SQL tables only")
		}
		return &userSource{source: source, identity: "source " + cmp.Or(j.settings.Table, j.name), columns: j.mapping.Selected()}, nil
	}
}

func (s *userSource) Describe() rows.Description {
	return rows.Description{Identity: s.identity, ForwardOnly: true}
}

func (*userSource) Close() error { return nil }

func (*userSource) Bounds(context.Context) (rowid.Range, error) {
	return rowid.Range{First: rowid.Min, Last: rowid.Signed(1<<63 - 1)}, nil
}

// Back counts IDs rather than rows, since a Source cannot be read backwards.
func (*userSource) Back(_ context.Context, r rowid.Range, n int64) (rowid.ID, error) {
	return rowid.Higher(r.First, r.Last.Plus(1).Minus(uint64(n))), nil
}

func (s *userSource) Read(ctx context.Context, r rowid.Range, limit int, p *rows.Page) error {
	s.calling.Lock()
	defer s.calling.Unlock()
	found, err := s.source.Rows(ctx, r.First.Int64(), limit)
	if err != nil {
		return fmt.Errorf("reading the source from ID %v: %w", r.First, err)
	}
	for _, row := range found {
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
