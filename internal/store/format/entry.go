package format

import "github.com/tallymeter/tallymeter/schema"

// Entry is a stored reading, or an erase, at its own time. Lists and blocks are both
// decoded to entries.
type Entry struct {
	Time     int64 // Unix milliseconds
	Value    schema.Decimal
	HasValue bool
	// Erased marks an erase, which keeps the readings that it beat from coming back.
	Erased bool
	// FromStream says that the stream wrote the entry, and not a backfill.
	FromStream bool
	// Fields is nil unless the reading has further values or attributes.
	Fields *Fields
}

// Fields are a reading's further values and attributes, in the order in which its shape
// names them.
type Fields struct {
	Shape      ShapeID
	Values     []schema.Decimal
	Attributes []string
}
