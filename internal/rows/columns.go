package rows

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// Columns names the column of each field of a record. It has the fields of
// backfill.Columns, which documents them.
type Columns struct {
	ID, Time, Updated            string
	Site, Meter, Address, Value  string
	Values, Attributes           []string
	NamedValues, NamedAttributes map[string]string
	Erase                        string
	Key, Category, Count         string
	Service, Env                 string
	Lists                        map[string][]string
}

// IDs returns the columns by which a table's rows are paged.
func (c Columns) IDs() []string { return c.list("id", c.ID) }

// list returns the columns of a field that may have several.
func (c Columns) list(field, single string) []string {
	if columns, ok := c.Lists[field]; ok || single == "" {
		return columns
	}
	return []string{single}
}

// Column is a column's name, with the job's setting that gave it.
type Column struct{ Key, Name string }

// Mapping says how rows become records.
type Mapping struct {
	Columns Columns
	// Usage is true if the rows are uses, and false if they are readings.
	Usage bool
	// Zone is the zone of times that carry none.
	Zone *time.Location
	// Cutoff is the time, in Unix milliseconds, from which rows are left to the stream.
	Cutoff int64
	// Constants, Only, TimeFormat and Decimal are as in schema.Mapping.
	Constants           map[string]string
	Only                map[string][]string
	TimeFormat, Decimal string
	// Blanks takes a number such as "-" or "N/A" for absent, and a reading with no number for
	// blank. AttributesSuffice keeps such a reading if it has an attribute.
	Blanks, AttributesSuffice bool
}

// Selected returns the columns that a Source must put in a page, in order. The ID and Updated
// are not among them. A job's stored definition depends on that order.
func (m Mapping) Selected() (columns []Column) {
	m.Columns.eachField(func(field, _ string, names []string) {
		for _, name := range names {
			columns = append(columns, Column{Key: "columns." + field, Name: name})
		}
	})
	for _, name := range slices.Sorted(maps.Keys(m.Only)) {
		columns = append(columns, Column{Key: "only", Name: name})
	}
	return columns
}

// eachField visits the fields that have columns. entry is the name of one value or attribute.
func (c Columns) eachField(visit func(field, entry string, columns []string)) {
	add := func(field, single string) {
		if columns := c.list(field, single); columns != nil {
			visit(field, "", columns)
		}
	}
	addEntries := func(field string, columns []string, named map[string]string) {
		for _, column := range columns {
			visit(field, column, []string{column})
		}
		for _, name := range slices.Sorted(maps.Keys(named)) {
			visit(field, name, []string{named[name]})
		}
	}
	add("time", c.Time)
	add("site", c.Site)
	add("meter", c.Meter)
	add("address", c.Address)
	add("value", c.Value)
	add("key", c.Key)
	add("category", c.Category)
	add("count", c.Count)
	addEntries("values", c.Values, c.NamedValues)
	addEntries("attributes", c.Attributes, c.NamedAttributes)
	add("erase", c.Erase)
	add("service", c.Service)
	add("env", c.Env)
}

// Extras spells the settings that change what rows become, but that Selected does not show. It
// is "" for a job that the first release could run.
func (m Mapping) Extras() string {
	c := m.Columns
	if len(c.NamedValues)+len(c.NamedAttributes)+len(m.Constants)+len(m.Only) == 0 && m.TimeFormat+m.Decimal == "" {
		return ""
	}
	return fmt.Sprintf("%q %q %q %q %q %q", c.NamedValues, c.NamedAttributes, m.Constants, m.Only, m.TimeFormat, m.Decimal)
}

// shared returns the mapping in the form that rows share with messages.
func (m Mapping) shared() schema.Mapping {
	fields := map[string][]string{}
	m.Columns.eachField(func(field, entry string, columns []string) {
		if entry != "" {
			field += "." + entry
		}
		fields[field] = append(fields[field], columns...)
	})
	return schema.Mapping{Fields: fields, Constants: m.Constants, Only: m.Only, TimeFormat: m.TimeFormat, Decimal: m.Decimal}
}
