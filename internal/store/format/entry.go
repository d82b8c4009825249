package format

import (
	"cmp"
	"slices"

	"github.com/tallymeter/tallymeter/schema"
)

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

// Content gives the entry's fields the names that shape has for them. shape is ignored if the
// entry has no fields.
func (e *Entry) Content(shape *Shape) (Content, error) {
	c := Content{Value: e.Value, HasValue: e.HasValue}
	if e.Fields == nil {
		return c, nil
	}
	if len(shape.Values) != len(e.Fields.Values) || len(shape.Attributes) != len(e.Fields.Attributes) {
		return c, ErrDamaged
	}
	for i, name := range shape.Values {
		c.Values = append(c.Values, schema.Field{Name: name, Value: e.Fields.Values[i]})
	}
	for i, name := range shape.Attributes {
		c.Attributes = append(c.Attributes, schema.Attribute{Name: name, Value: e.Fields.Attributes[i]})
	}
	return c, nil
}

// Element is the inverse of Element.Entry.
func (e *Entry) Element(slotStart int64) Element {
	r := schema.Reading{Value: e.Value, HasValue: e.HasValue, Erase: e.Erased}
	var shape ShapeID
	if e.Fields != nil {
		shape = e.Fields.Shape
		for _, value := range e.Fields.Values {
			r.Values = append(r.Values, schema.Field{Value: value})
		}
		for _, text := range e.Fields.Attributes {
			r.Attributes = append(r.Attributes, schema.Attribute{Value: text})
		}
	}
	return Element(AppendElement(nil, &r, e.FromStream, uint32(e.Time-slotStart), shape))
}

// beats reports whether e replaces old, which has the same time and came before it.
func (e *Entry) beats(old *Entry) bool { return e.FromStream || !old.FromStream }

// Winners takes entries in the order of their arrival, and returns the winner of each time,
// oldest first. It reuses the slice.
func Winners(entries []Entry) []Entry {
	rising := 1
	for rising < len(entries) && entries[rising-1].Time < entries[rising].Time {
		rising++
	}
	if rising >= len(entries) {
		return entries
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Time, b.Time) })
	winners := entries[:1]
	for _, e := range entries[1:] {
		if last := &winners[len(winners)-1]; last.Time != e.Time {
			winners = append(winners, e)
		} else if e.beats(last) {
			*last = e
		}
	}
	return winners
}

// Merge returns the winners of two results of Winners, of which earlier arrived first. It
// may append to earlier.
func Merge(earlier, later []Entry) []Entry {
	if len(earlier) == 0 || len(later) == 0 || earlier[len(earlier)-1].Time < later[0].Time {
		return append(earlier, later...)
	}
	merged := make([]Entry, 0, len(earlier)+len(later))
	for len(earlier) > 0 && len(later) > 0 {
		switch old, next := &earlier[0], &later[0]; {
		case old.Time < next.Time:
			merged, earlier = append(merged, *old), earlier[1:]
		case old.Time > next.Time:
			merged, later = append(merged, *next), later[1:]
		case next.beats(old):
			earlier = earlier[1:]
		default:
			later = later[1:]
		}
	}
	return append(append(merged, earlier...), later...)
}

// Search returns the index of the first entry that is not before a time.
func Search(entries []Entry, time int64) int {
	i, _ := slices.BinarySearchFunc(entries, time, func(e Entry, time int64) int { return cmp.Compare(e.Time, time) })
	return i
}
