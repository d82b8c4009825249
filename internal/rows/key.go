package rows

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"strings"
)

// Key is a row's values in the columns by which its table is paged. Only the database
// can order keys, since only it knows their types and collations. "" is no key.
//
// Each cell is a cellKind, a length of two bytes, and the value. Keys are stored with
// cursors, so this is part of the storage format.
type Key string

// maxKeyBytes bounds a Key. MySQL may sort by only the first 1,024 bytes of a value.
const maxKeyBytes = 1024

// cellKind says how a cell of a Key is given back to the database.
type cellKind byte

const (
	integerCell cellKind = 'i'
	floatCell   cellKind = 'f'
	decimalCell cellKind = 'd'
	textCell    cellKind = 't'
	binaryCell  cellKind = 'b'
)

const cellHead = 3

// cells gives each cell's kind and value. Numbers are spelled in decimal.
func (k Key) cells() iter.Seq2[cellKind, string] {
	return func(yield func(cellKind, string) bool) {
		for len(k) >= cellHead {
			end := min(len(k), cellHead+int(binary.BigEndian.Uint16([]byte(k[1:cellHead]))))
			if !yield(cellKind(k[0]), string(k[cellHead:end])) {
				return
			}
			k = k[end:]
		}
	}
}

// String spells a key for people, as in 7 or (S1, kwh, 0x0a1b).
func (k Key) String() string {
	var parts []string
	for kind, value := range k.cells() {
		if kind == binaryCell {
			value = "0x" + hex.EncodeToString([]byte(value))
		}
		parts = append(parts, strings.ToValidUTF8(value, "?"))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// Span is the keys after one, up to and including another. An end that is "" is open.
type Span struct{ After, UpTo Key }

// Table is a Source that is in a database.
type Table interface {
	Source
	// ReadSpan appends the first limit rows of a span to p, in the order of their keys and
	// without IDs. It and KeyAt are for a source that is paged by key.
	ReadSpan(ctx context.Context, span Span, limit int, p *Page) error
	// KeyAt returns the key of a span's nth row, counted from 1, or "" if it has fewer.
	KeyAt(ctx context.Context, span Span, n int64) (Key, error)
	// IsFiltered reports whether the database must look at more than the index to count rows.
	IsFiltered() bool
	// ChangeMark returns the highest value of the column "updated" after leaving out the
	// skip highest, or "" if there is none.
	ChangeMark(ctx context.Context, skip int64) (Key, error)
	// ChangedSince returns a view of the rows that may have changed from a mark on. It shares
	// the table's connections, and is not to be closed.
	ChangedSince(mark Key) Table
}
