package api

import (
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/schema"
)

// rowFormat spells the rows of /v1/consumption, which have the same columns in JSON and in CSV.
type rowFormat struct {
	columns   []rowColumn
	isGrouped bool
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
	// clock is which of a row's times this is.
	clock int
}

func newRowFormat(r buckets.ConsumptionRequest, hasBands bool, labels []string) *rowFormat {
	type row = buckets.ConsumptionRow
	f := &rowFormat{labels: labels, isGrouped: len(r.GroupBy) > 0}
	if f.isGrouped {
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
		add(!f.isGrouped || slices.Contains(r.GroupBy, part.name), part)
	}
	add(true, rowColumn{name: "unit", text: func(r *row) string { return r.Unit }})
	add(hasBands, rowColumn{name: "band", text: func(r *row) string { return r.Band }})
	add(true,
		rowColumn{name: "from", time: func(r *row) (time.Time, bool) { return r.From, true }},
		rowColumn{name: "to", clock: 1, time: func(r *row) (time.Time, bool) { return r.To, true }},
		rowColumn{name: "value", number: func(r *row) (schema.Decimal, bool) { return r.Value, r.HasValue }})
	add(r.Peak != "",
		rowColumn{name: "peak", number: func(r *row) (schema.Decimal, bool) { return r.Peak, r.HasPeak }},
		rowColumn{name: "peak_time", clock: 2, time: func(r *row) (time.Time, bool) { return r.PeakTime, r.HasPeak }})
	add(true,
		rowColumn{name: "coverage", number: func(r *row) (schema.Decimal, bool) { return r.Coverage, true }},
		rowColumn{name: "status", text: func(r *row) string { return r.Status }})
	return f
}

// statuses are in the order of countsOf.
var statuses = [...]string{
	consumption.Untyped, consumption.Missing, consumption.Doubtful, consumption.Partial, consumption.Estimated, consumption.Complete,
}

func countsOf(c buckets.StatusCounts) [len(statuses)]int {
	return [...]int{c.Untyped, c.Missing, c.Doubtful, c.Partial, c.Estimated, c.Complete}
}

// addValue adds a number, or a time between two quotes. If the row has none, it adds null.
func (c *rowColumn) addValue(r *replyText, row *buckets.ConsumptionRow, quote, null string) {
	if c.number != nil {
		if number, hasNumber := c.number(row); hasNumber {
			r.addDecimal("", number)
			return
		}
	} else if t, hasTime := c.time(row); hasTime {
		r.addTime(quote, c.clock, t)
		r.add(quote)
		return
	}
	r.add(null)
}

// between returns what goes before the item of a list that has an index.
func between(index int, separator string) string {
	if index == 0 {
		return ""
	}
	return separator
}

func (f *rowFormat) addJSON(r *replyText, row *buckets.ConsumptionRow) {
	r.add("{")
	for i := range f.columns {
		c := &f.columns[i]
		r.add(between(i, ","))
		r.bytes = append(append(append(r.bytes, '"'), c.name...), '"', ':') // no column's name needs an escape
		if c.text != nil {
			r.addString("", c.text(row))
		} else {
			c.addValue(r, row, `"`, "null")
		}
	}
	r.add(`,"notes":[`)
	for i, note := range row.Notes {
		r.addString(between(i, ","), note)
	}
	r.add("]")
	if f.isGrouped {
		r.add(`,"series":{`)
		for i, count := range countsOf(row.Series) {
			r.addString(between(i, ","), statuses[i])
			r.addInt(":", int64(count))
		}
		r.add("}")
	}
	if len(f.labels) > 0 {
		r.add(`,"labels":{`)
		for i, name := range f.labels {
			r.addString(between(i, ","), name)
			r.addString(":", row.Labels[name])
		}
		r.add("}")
	}
	r.add("}")
}

// addCells adds a row's cells, with a comma between them.
func (f *rowFormat) addCells(r *replyText, row *buckets.ConsumptionRow) {
	for i := range f.columns {
		r.add(between(i, ","))
		if c := &f.columns[i]; c.text != nil {
			r.addCell("", c.text(row))
		} else {
			c.addValue(r, row, "", "")
		}
	}
	r.add(",")
	for i, note := range row.Notes {
		r.add(between(i, " "))
		r.add(note)
	}
	if f.isGrouped {
		for _, count := range countsOf(row.Series) {
			r.addInt(",", int64(count))
		}
	}
	for _, name := range f.labels {
		r.addCell(",", row.Labels[name])
	}
}

// csvColumns are those of addCells.
func (f *rowFormat) csvColumns() (names []string) {
	for _, c := range f.columns {
		names = append(names, c.name)
	}
	names = append(names, "notes")
	if f.isGrouped {
		for _, status := range statuses {
			names = append(names, "series."+status)
		}
	}
	return append(names, labelColumns(f.labels)...)
}
