package format

import (
	"slices"

	"github.com/tallymeter/tallymeter/schema"
)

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

// readFrame appends the frame's entries with from <= Time <= to. They mean nothing if r has
// failed afterwards.
func readFrame(dst []Entry, r *bitReader, frame blockHead, final bool, from, to int64) []Entry {
	var timeSpace, tagSpace [frameEntries]int64
	times, tags := timeSpace[:frame.count], tagSpace[:frame.count]
	readTimes(r, times, frame, final)
	readColumn(r, tags)

	var rowsOfShape [frameEntries + 1]uint16
	valued, shapes := 0, 0
	for _, tag := range tags {
		if tag&tagNoValue == 0 {
			valued++
		}
		if shape := uint64(tag) >> tagShapeShift; shape > uint64(shapes)+1 {
			r.fail() // Shapes are numbered in the order of their first use.
		} else if shape != 0 {
			shapes = max(shapes, int(shape))
			rowsOfShape[shape]++
		}
	}
	var valueSpace [frameEntries]schema.Decimal
	values := valueSpace[:valued]
	readDecimals(r, values)
	fields := make([][]Fields, shapes)
	for i := 0; i < shapes && !r.failed(); i++ {
		fields[i] = readFields(r, int(rowsOfShape[i+1]))
	}
	if r.failed() {
		return dst
	}

	start, _ := slices.BinarySearch(times, from)
	end, found := slices.BinarySearch(times, to)
	if found {
		end++
	}
	dst = slices.Grow(dst, end-start)
	added := dst[len(dst) : len(dst)+end-start]
	var unwanted Entry
	for i, tag := range tags[:end] {
		e := &unwanted
		if i >= start {
			e = &added[i-start]
		}
		*e = Entry{Time: times[i], HasValue: tag&tagNoValue == 0, Erased: tag&tagErased != 0, FromStream: tag&tagStream != 0}
		if tag&tagNoValue == 0 {
			e.Value, values = values[0], values[1:]
		}
		if shape := tag>>tagShapeShift - 1; shape >= 0 {
			e.Fields, fields[shape] = &fields[shape][0], fields[shape][1:]
		}
	}
	return dst[:len(dst)+len(added)]
}
