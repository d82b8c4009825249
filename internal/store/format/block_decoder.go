package format

import (
	"slices"
	"sync"
)

// frame is a part of a block that is still to be decoded.
type frame struct {
	blockHead
	body  bitReader
	final bool
}

// decoder holds the columns of one frame at a time.
type decoder struct {
	frames []frame

	times, tags []int64
	plain       bool // every entry has a value, and none is an erase or has fields
	values      decimalColumn
	rowsOfShape []int
	fields      [][]Fields // by shape

	run     Run
	entries []Entry

	scratch                        decimalColumn
	timeSpace, tagSpace, unitSpace [frameEntries]int64
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// readColumns reads a frame up to its shapes. The columns mean nothing if the frame's body has
// failed afterwards.
func (d *decoder) readColumns(f *frame) {
	r := &f.body
	d.times, d.tags, d.rowsOfShape = d.timeSpace[:f.count], d.tagSpace[:f.count], d.rowsOfShape[:0]
	readTimes(r, d.times, f.blockHead, f.final)

	start := r.position
	if tag, ok := readConstant(r); ok && tag&^tagStream == 0 {
		d.plain, d.tags = true, append(d.tags[:0], tag)
		d.values.read(r, f.count)
		return
	}
	r.position = start
	readColumn(r, d.tags)
	valued, all := 0, int64(0)
	for _, tag := range d.tags {
		if all |= tag; tag&tagNoValue == 0 {
			valued++
		}
		switch shape := uint64(tag) >> tagShapeShift; {
		case shape > uint64(len(d.rowsOfShape))+1:
			r.fail() // Shapes are numbered in the order of their first use.
		case shape > uint64(len(d.rowsOfShape)):
			d.rowsOfShape = append(d.rowsOfShape, 1)
		case shape != 0:
			d.rowsOfShape[shape-1]++
		}
	}
	d.plain = all&^tagStream == 0
	d.values.read(r, valued)
}

// tag returns an entry's tag. If a plain frame's tags are all the same, d.tags has only one.
func (d *decoder) tag(i int) int64 { return d.tags[min(i, len(d.tags)-1)] }

// readShapes reads the rest of a frame, and reports whether the whole frame was sound.
func (d *decoder) readShapes(r *bitReader) bool {
	d.fields = d.fields[:0]
	for _, rows := range d.rowsOfShape {
		if r.failed() {
			return false
		}
		d.fields = append(d.fields, readFields(r, rows, &d.scratch))
	}
	return !r.failed() && r.finished()
}

// between returns the indexes of the frame's first entry from from on, and of its first after to.
func (d *decoder) between(from, to int64) (start, end int) {
	if end = len(d.times); from > d.times[0] {
		start, _ = slices.BinarySearch(d.times, from)
	}
	if to < d.times[end-1] {
		end, _ = slices.BinarySearch(d.times, to+1)
	}
	return start, end
}

// appendEntries appends the frame's entries with from <= Time <= to.
func (d *decoder) appendEntries(dst []Entry, from, to int64) []Entry {
	start, end := d.between(from, to)
	dst = slices.Grow(dst, end-start)
	added := dst[len(dst) : len(dst)+end-start]
	values, i := decimalCursor{column: &d.values}, 0
	if d.plain {
		i = start
	}
	var unwanted Entry
	for valued := i; i < end; i++ {
		e, tag := &unwanted, d.tag(i)
		if i >= start {
			e = &added[i-start]
		}
		*e = Entry{Time: d.times[i], HasValue: tag&tagNoValue == 0, Erased: tag&tagErased != 0, FromStream: tag&tagStream != 0}
		if e.HasValue {
			e.Value = values.at(valued)
			valued++
		}
		if shape := tag>>tagShapeShift - 1; shape >= 0 {
			e.Fields, d.fields[shape] = &d.fields[shape][0], d.fields[shape][1:]
		}
	}
	return dst[:len(dst)+len(added)]
}
