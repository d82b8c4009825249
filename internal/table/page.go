// Package table reads rows in ID order, a page at a time, from SQL or from
// anything else that can be asked for the rows from an ID on.
package table

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rowid"
)

// Table is rows with unique IDs, and the same columns in each.
type Table interface {
	// Bounds returns a range that holds all present rows.
	Bounds(ctx context.Context) (rowid.Range, error)
	// Read gives p the rows in r by ascending ID, until it has been given limit.
	Read(ctx context.Context, r rowid.Range, limit int, p *Page) error
	// Back returns where the last n rows of r begin, or r.First if there are fewer.
	Back(ctx context.Context, r rowid.Range, n int64) (rowid.ID, error)
}

// Fault is something wrong with a table that trying again will not mend.
type Fault struct {
	Key     string // of the job, such as "columns.id"
	Message string
}

func (f *Fault) Error() string { return f.Key + ": " + f.Message }

// Page is rows with their cells as text. It holds no pointer for a row, so
// filling it again allocates nothing and the collector has nothing to follow.
type Page struct {
	IDs []rowid.ID
	// Text ends with the cell being written: append to it, then call EndCell.
	Text []byte

	columns int
	cells   []cell
	start   int
}

type cell struct{ start, end int } // end is -1 for NULL

// EndCell ends the next cell of the row whose ID was appended last.
func (p *Page) EndCell(null bool) {
	c := cell{p.start, len(p.Text)}
	if null {
		c.end = -1
	}
	p.cells, p.start = append(p.cells, c), len(p.Text)
}

// Cell returns a cell's text, and false if it is NULL.
func (p *Page) Cell(row, column int) ([]byte, bool) {
	c := p.cells[row*p.columns+column]
	if c.end < 0 {
		return nil, false
	}
	return p.Text[c.start:c.end:c.end], true
}

// fill reads up to limit rows of r, and returns what is left of r. It asks for
// one row more, or a repeated ID at the page's edge would be skipped unseen.
func (p *Page) fill(ctx context.Context, t Table, r rowid.Range, limit int) (rest rowid.Range, err error) {
	*p = Page{IDs: slices.Grow(p.IDs[:0], min(limit, 1<<13)+1), Text: p.Text[:0], cells: p.cells[:0]}
	if err := t.Read(ctx, r, limit+1, p); err != nil {
		return r, err
	}
	last := r.First.Minus(1)
	for i, id := range p.IDs {
		if id == last && i > 0 {
			return r, &Fault{"columns.id", fmt.Sprintf("is not unique: more than one row has the ID %v, so paging by it would skip rows", id)}
		} else if !last.Less(id) {
			return r, &Fault{"columns.id", fmt.Sprintf("the rows are not in ascending order: the ID %v came after %v", id, last)}
		}
		last = id
	}
	if len(p.IDs) > 0 {
		p.columns = len(p.cells) / len(p.IDs)
	}
	if len(p.IDs) <= limit {
		return rowid.Range{First: r.Last.Plus(1), Last: r.Last}, nil
	}
	rest, p.IDs = rowid.Range{First: p.IDs[limit], Last: r.Last}, p.IDs[:limit]
	return rest, nil
}
