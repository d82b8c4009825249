// Package rows reads the rows of a [Source], and turns them into records.
//
// A [Reader] gives out each row of a range of IDs once and in ID order, however
// many pages it reads at a time. It fails on a repeated ID rather than skip a
// row. It pages a [Table] that has no integer ID by its [Key]. A [Decoder] applies
// the same checks to a row as the consumer applies to a record.
// Only the files named sql*.go know about SQL, and none knows about Redis.
package rows

import (
	"context"
	"math/big"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// Source is rows that have unique IDs and the same columns. It is all that a
// backfill knows about where its rows come from. It must be safe for concurrent use.
type Source interface {
	// Describe returns what was learned when the source was opened. It does no I/O.
	Describe() Description
	// Bounds returns a range that holds all present rows.
	Bounds(ctx context.Context) (rowid.Range, error)
	// Read appends the first limit rows of r to p, by ascending ID.
	Read(ctx context.Context, r rowid.Range, limit int, p *Page) error
	// Back returns where the last n rows of r begin, or r.First if there are fewer.
	Back(ctx context.Context, r rowid.Range, n int64) (rowid.ID, error)
	Close() error
}

// Description tells one source from another, so that a cursor is never used on
// the wrong rows. Only Identity is required.
type Description struct {
	// Identity names the source in a way that survives a new host or password.
	Identity string
	// File is the source's path, if it is a file.
	File string
	// FirstID is the lowest ID, or nil if it is not known.
	FirstID *big.Int
	// FirstTime is the text of the first row in the column TimeColumn.
	FirstTime, TimeColumn string
	// FirstRow is a checksum of the first row's chosen columns, or 0.
	FirstRow uint32
	// CellOptions names the settings that change the text of this source's cells.
	CellOptions []string
	// ForwardOnly says that the source cannot find its last row. Its Bounds are
	// then every possible ID, and Back counts IDs in place of rows.
	ForwardOnly bool
	// Missing are the files that have loaded readings, and can no longer be read.
	Missing []string
	// ByKey says that the source is a Table whose rows have a Key in place of an integer ID.
	// It is then ForwardOnly, and a Reader numbers its rows from 1.
	ByKey bool
}

// Fault is something wrong with a source that trying again will not mend.
type Fault struct {
	Key     string // the job's setting that is at fault, such as "columns.id"
	Message string
}

func (f *Fault) Error() string { return f.Key + ": " + f.Message }
