package api

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/schema"
)

// rowFormat spells the rows of /v1/consumption. A billing run has millions, so it appends to a
// buffer and allocates nothing for a usual row.
type rowFormat struct {
	columns []rowColumn
	// labels are the names of the labels that each row has.
	labels []string
}

// rowColumn has one of its three functions.
type rowColumn struct {
	name string
	text func(*buckets.ConsumptionRow) string
	// number and time also report whether the row has one.
	number func(*buckets.ConsumptionRow) (schema.Decimal, bool)
	time   func(*buckets.ConsumptionRow) (time.Time, bool)

	// Rows that follow each other mostly have the same times.
	lastTime time.Time
	lastText []byte
}

func newRowFormat(r buckets.ConsumptionRequest, hasBands bool, labels []string) *rowFormat {
	type row = buckets.ConsumptionRow
	f, isGrouped := &rowFormat{labels: labels}, len(r.GroupBy) > 0
	if isGrouped {
		f.labels = slices.DeleteFunc(slices.Clone(labels), func(name string) bool { return !slices.Contains(r.GroupBy, labelPrefix+name) })
	}
	add := func(isWanted bool, columns ...rowColumn) {
		if isWanted {
			f.columns = append(f.columns, columns...)
		}
	}
	for _, part := range []rowColumn{
		{name: "site", text: func(r *row) string { return r.Site }},
		{name: "meter", text: func(r *row) string { return r.Meter }},
		{name: "address", text: func(r *row) string { return r.Address }},
		{name: "field", text: func(r *row) string { return r.Field }},
	} {
		add(!isGrouped || slices.Contains(r.GroupBy, part.name), part)
	}
	add(true, rowColumn{name: "unit", text: func(r *row) string { return r.Unit }})
	add(hasBands, rowColumn{name: "band", text: func(r *row) string { return r.Band }})
	add(true,
		rowColumn{name: "from", time: func(r *row) (time.Time, bool) { return r.From, true }},
		rowColumn{name: "to", time: func(r *row) (time.Time, bool) { return r.To, true }},
		rowColumn{name: "value", number: func(r *row) (schema.Decimal, bool) { return r.Value, r.HasValue }})
	add(r.Peak != "",
		rowColumn{name: "peak", number: func(r *row) (schema.Decimal, bool) { return r.Peak, r.HasPeak }},
		rowColumn{name: "peak_time", time: func(r *row) (time.Time, bool) { return r.PeakTime, r.HasPeak }})
	add(true,
		rowColumn{name: "coverage", number: func(r *row) (schema.Decimal, bool) { return r.Coverage, true }},
		rowColumn{name: "status", text: func(r *row) string { return r.Status }})
	return f
}

// appendValue appends a number or a time without quotes, or nothing if the row has none.
func (c *rowColumn) appendValue(dst []byte, row *buckets.ConsumptionRow) (_ []byte, hasValue bool) {
	if c.number != nil {
		number, hasValue := c.number(row)
		if hasValue {
			dst, _ = number.AppendText(dst) // it cannot fail
		}
		return dst, hasValue
	}
	t, hasValue := c.time(row)
	if !hasValue {
		return dst, false
	}
	if c.lastText == nil || !t.Equal(c.lastTime) {
		c.lastTime, c.lastText = t, t.AppendFormat(c.lastText[:0], time.RFC3339Nano)
	}
	return append(dst, c.lastText...), true
}

func (f *rowFormat) appendJSON(dst []byte, row *buckets.ConsumptionRow) []byte {
	dst = append(dst, '{')
	for i := range f.columns {
		c := &f.columns[i]
		dst = append(append(append(dst, '"'), c.name...), `":`...)
		start, hasValue := len(dst), true
		switch {
		case c.text != nil:
			dst = appendQuoted(dst, c.text(row))
		case c.number != nil:
			dst, hasValue = c.appendValue(dst, row)
		default:
			dst, hasValue = c.appendValue(append(dst, '"'), row)
			dst = append(dst, '"')
		}
		if !hasValue {
			dst = append(dst[:start], "null"...)
		}
		dst = append(dst, ',')
	}
	dst = append(dst, `"notes":[`...)
	for i, note := range row.Notes {
		dst = appendQuoted(appendComma(dst, i), note)
	}
	dst = append(dst, ']')
	if len(f.labels) > 0 {
		dst = append(dst, `,"labels":{`...)
		for i, name := range f.labels {
			dst = appendQuoted(append(appendQuoted(appendComma(dst, i), name), ':'), row.Labels[name])
		}
		dst = append(dst, '}')
	}
	return append(dst, '}')
}

// appendComma goes before the item with an index.
func appendComma(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}

// appendQuoted appends a JSON string.
func appendQuoted(dst []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r == utf8.RuneError }) {
		quoted, _ := json.Marshal(text) // a string cannot fail
		return append(dst, quoted...)
	}
	return append(append(append(dst, '"'), text...), '"')
}

// appendCSV appends a row's cells, each followed by a comma.
func (f *rowFormat) appendCSV(dst []byte, row *buckets.ConsumptionRow) []byte {
	for i := range f.columns {
		if c := &f.columns[i]; c.text != nil {
			dst = appendTextCell(dst, c.text(row))
		} else {
			dst, _ = c.appendValue(dst, row)
		}
		dst = append(dst, ',')
	}
	for i, note := range row.Notes {
		if i > 0 {
			dst = append(dst, ' ')
		}
		dst = append(dst, note...)
	}
	for _, name := range f.labels {
		dst = appendTextCell(append(dst, ','), row.Labels[name])
	}
	return append(dst, ',')
}

// csvColumns are those of appendCSV.
func (f *rowFormat) csvColumns() (names []string) {
	for _, c := range f.columns {
		names = append(names, c.name)
	}
	return slices.Concat(names, []string{"notes"}, labelColumns(f.labels))
}

// appendTextCell appends a CSV cell that a spreadsheet takes as text.
func appendTextCell(dst []byte, text string) []byte {
	if text = escapeFormula(text); !strings.ContainsAny(text, ",\"\r\n") && !strings.HasPrefix(text, " ") {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}
