package format

import "github.com/tallymeter/tallymeter/schema"

// An entry's tag holds these flags, and above them the number of its shape within the frame.
// Shapes count from 1, and 0 stands for an entry without Fields.
const (
	tagStream = 1 << iota
	tagNoValue
	tagErased
	tagShapeShift = iota
)

// writeFrame writes the columns of up to frameEntries entries.
func writeFrame(w *bitWriter, entries []Entry, step int64, slack uint64) {
	var (
		tags   [frameEntries]int64
		values [frameEntries]schema.Decimal
		valued int
		shapes []shapeRows
	)
	for i := range entries {
		e := &entries[i]
		var tag int64
		if e.Fields != nil {
			shapes, tag = addToShape(shapes, e.Fields)
			tag <<= tagShapeShift
		}
		if e.FromStream {
			tag |= tagStream
		}
		if e.Erased {
			tag |= tagErased
		}
		if e.HasValue {
			values[valued] = e.Value
			valued++
		} else {
			tag |= tagNoValue
		}
		tags[i] = tag
	}
	writeTimes(w, entries, step, slack)
	writeColumn(w, tags[:len(entries)])
	writeDecimals(w, values[:valued])
	for _, rows := range shapes {
		writeFields(w, rows)
	}
}
