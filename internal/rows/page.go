package rows

import (
	"context"
	"fmt"
	"hash/crc64"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// Page is rows with their cells as text. All cells share one buffer, so filling
// a page again allocates nothing, and the garbage collector has little to scan.
type Page struct {
	IDs []rowid.ID
	// Text ends with the cell being written: append to it, then call EndCell.
	Text []byte

	columns int
	cells   []cell
	start   int

	// keys holds each row's Key, if the source is paged by key.
	keys    []byte
	keyEnds []int
	// decoded takes the place of the cells, if the source is CSV files.
	decoded *decodedRows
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

// Key returns the bytes of a row's Key, or nil if the source is not paged by key.
func (p *Page) Key(row int) []byte {
	switch {
	case len(p.keyEnds) == 0:
		return nil
	case row == 0:
		return p.keys[:p.keyEnds[0]]
	}
	return p.keys[p.keyEnds[row-1]:p.keyEnds[row]]
}

// Name spells a row's key or ID for people.
func (p *Page) Name(row int) string {
	if key := p.Key(row); key != nil {
		return Key(key).String()
	}
	return p.IDs[row].String()
}

// LastingID stands for the same row in every scan. It is the row's ID, or a hash of its key.
func (p *Page) LastingID(row int) rowid.ID {
	if key := p.Key(row); key != nil {
		return rowid.Signed(int64(crc64.Checksum(key, keyHash)))
	}
	return p.IDs[row]
}

var keyHash = crc64.MakeTable(crc64.ECMA)

// fill reads up to limit rows of r, and returns what is left of r. It asks for
// one extra row, so that it also notices an ID that repeats across two pages.
func (p *Page) fill(ctx context.Context, source Source, r rowid.Range, limit int) (rest rowid.Range, err error) {
	*p = Page{IDs: slices.Grow(p.IDs[:0], min(limit, 1<<13)+1), Text: p.Text[:0], cells: p.cells[:0], decoded: p.decoded}
	if err := source.Read(ctx, r, limit+1, p); err != nil {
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
