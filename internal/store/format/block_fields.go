package format

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/schema"
)

// shapeRows are the Fields in one frame that have the same shape.
type shapeRows []*Fields

// addToShape adds f to the rows of its shape, and returns the number of that shape.
func addToShape(shapes []shapeRows, f *Fields) ([]shapeRows, int64) {
	for i, rows := range shapes {
		if first := rows[0]; first.Shape == f.Shape && len(first.Values) == len(f.Values) && len(first.Attributes) == len(f.Attributes) {
			shapes[i] = append(rows, f)
			return shapes, int64(i + 1)
		}
	}
	return append(shapes, shapeRows{f}), int64(len(shapes) + 1)
}

// writeFields writes a shape's ID, and a column for each of its values and attributes.
func writeFields(w *bitWriter, rows shapeRows) {
	first := rows[0]
	if len(first.Values) > schema.MaxValues || len(first.Attributes) > schema.MaxAttributes {
		panic("format: a reading in a block has more values or attributes than the schema allows")
	}
	w.bits(binary.LittleEndian.Uint64(first.Shape[:]), 64)
	w.number(uint64(len(first.Values)))
	w.number(uint64(len(first.Attributes)))
	var values [frameEntries]schema.Decimal
	for column := range first.Values {
		for i, row := range rows {
			values[i] = row.Values[column]
		}
		writeDecimals(w, values[:len(rows)])
	}
	for column := range first.Attributes {
		writeAttributes(w, rows, column)
	}
}

// writeAttributes writes a dictionary of one attribute's texts, and each row's index in it.
func writeAttributes(w *bitWriter, rows shapeRows, column int) {
	var indexes [frameEntries]int64
	texts := make([]string, 0, frameEntries)
	known := map[string]int64{}
	for i, row := range rows {
		text := row.Attributes[column]
		if i > 0 && text == texts[indexes[i-1]] {
			indexes[i] = indexes[i-1]
			continue
		}
		index, ok := known[text]
		if !ok {
			index, texts = int64(len(texts)), append(texts, text)
			known[text] = index
		}
		indexes[i] = index
	}
	w.number(uint64(len(texts) - 1))
	for _, text := range texts {
		w.sized(text)
	}
	writeColumn(w, indexes[:len(rows)])
}

// readFields reads what writeFields wrote for count rows. It overwrites scratch.
func readFields(r *bitReader, count int, scratch *decimalColumn) []Fields {
	var shape ShapeID
	binary.LittleEndian.PutUint64(shape[:], r.bits(64))
	valuesEach, attributesEach := int(r.atMost(schema.MaxValues)), int(r.atMost(schema.MaxAttributes))
	rows := make([]Fields, count)
	values, attributes := make([]schema.Decimal, count*valuesEach), make([]string, count*attributesEach)
	for i := range rows {
		rows[i].Shape = shape
		if valuesEach > 0 {
			rows[i].Values, values = values[:valuesEach:valuesEach], values[valuesEach:]
		}
		if attributesEach > 0 {
			rows[i].Attributes, attributes = attributes[:attributesEach:attributesEach], attributes[attributesEach:]
		}
	}
	for column := range valuesEach {
		scratch.read(r, count)
		decimals := decimalCursor{column: scratch}
		for i := range rows {
			rows[i].Values[column] = decimals.at(i)
		}
	}
	for column := range attributesEach {
		readAttributes(r, rows, column)
	}
	return rows
}

func readAttributes(r *bitReader, rows []Fields, column int) {
	var dictionary [frameEntries]string
	texts := dictionary[:r.atMost(uint64(len(rows)-1))+1]
	for i := range texts {
		texts[i] = string(r.sized())
	}
	var indexes [frameEntries]int64
	readColumn(r, indexes[:len(rows)])
	for i := range rows {
		if uint64(indexes[i]) >= uint64(len(texts)) {
			r.fail()
			return
		}
		rows[i].Attributes[column] = texts[indexes[i]]
	}
}
