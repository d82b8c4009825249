package rows

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
)

// The names that a header can have when there is no mapping. The product's own daily counts have date for time.
var (
	ownReadingNames = []string{"time", "date", "site", "meter", "address", "value", "values", "attributes", "erase"}
	ownUsageNames   = []string{"time", "date", "key", "category", "count", "service", "env"}
)

// csvColumns says where a file has the cells that a Decoder needs. A missing column is at -1.
type csvColumns struct {
	time    []int // joined with a space, they are the first cell of a page's row
	others  []int // the rest of a page's row
	numbers []int

	// own says that the header has the records' own names. Then values and attributes
	// are JSON objects, and text may have the apostrophe that an export puts before a formula.
	own                bool
	values, attributes int
	id                 int // of a use
}

// objectsColumn stands in a mapping for the cells values and attributes, which a Decoder cannot
// read. It lets a row that has only those pass the Decoder's checks.
const objectsColumn = "values or attributes"

// HasOwnNames reports whether a file's header must have the records' own field names.
func (m Mapping) HasOwnNames() bool {
	return len(m.Columns.list("time", m.Columns.Time)) == 0 && m.Constants["time"] == ""
}

// columnNumber returns the number, from 1, that a mapping gives in place of a name, or 0. A year is a name.
func columnNumber(name string) int {
	if n, err := strconv.Atoi(name); err == nil && n > 0 && n < 1000 {
		return n
	}
	return 0
}

func (s CSVSpec) usesOwnNames() bool { return s.AsMessages || s.Mapping.HasOwnNames() }

func (s CSVSpec) wantedNames() (names []string) {
	if s.usesOwnNames() && s.Mapping.Usage {
		names = slices.Clone(ownUsageNames)
	} else if s.usesOwnNames() {
		names = slices.Clone(ownReadingNames)
	}
	for _, column := range s.Mapping.Selected() {
		if columnNumber(column.Name) == 0 {
			names = append(names, column.Name)
		}
	}
	return names
}

// findColumns sets f.columns and f.mapping.
func (f *CSVFile) findColumns(reader *csvfile.Reader) (err error) {
	m, c := f.spec.Mapping, csvColumns{own: f.spec.usesOwnNames(), values: -1, attributes: -1, id: -1}
	m.Blanks = true
	if c.own {
		if err := c.useOwnNames(reader, &m); err != nil {
			return f.faultOf("columns", err)
		}
	}
	if f.spec.AsMessages && m.Usage {
		if c.id, err = reader.Column(cmp.Or(m.Columns.ID, "id")); err != nil {
			return f.faultOf("columns.id", err)
		}
	}
	for _, column := range m.Selected() {
		at := columnNumber(column.Name) - 1
		switch {
		case column.Name == objectsColumn:
		case at >= reader.Width():
			return f.faultOf(column.Key, fmt.Errorf("there is no column %s, since the rows have only %d", column.Name, reader.Width()))
		case at < 0:
			if at, err = reader.Column(column.Name); err != nil {
				return f.faultOf(column.Key, fmt.Errorf("%w; rename one, or name the column by its number", err))
			} else if at < 0 {
				return f.faultOf(column.Key, fmt.Errorf("there is no column %q; %s", column.Name, describeHeader(reader)))
			}
		}
		switch column.Key {
		case "columns.time":
			c.time = append(c.time, at)
			continue
		case "columns.value", "columns.values", "columns.count":
			c.numbers = append(c.numbers, at)
		}
		c.others = append(c.others, at)
	}
	if len(c.time) == 0 {
		return f.faultOf("columns.time", errors.New("a file's rows need a column for their time"))
	}
	// The parts of the time are joined here, so that the date can be put in order first.
	m.Columns.Time, m.Columns.Lists = "time", withoutKey(m.Columns.Lists, "time")
	f.columns, f.mapping = c, m
	return nil
}

func withoutKey(lists map[string][]string, key string) map[string][]string {
	rest := map[string][]string{}
	for field, columns := range lists {
		if field != key {
			rest[field] = columns
		}
	}
	return rest
}

// useOwnNames maps each field that the header names, unless it has a column or is a constant.
func (c *csvColumns) useOwnNames(reader *csvfile.Reader, m *Mapping) (err error) {
	index := func(name string) int {
		at, twice := reader.Column(name)
		err = errors.Join(err, twice)
		return at
	}
	own := &m.Columns
	// has fills a field if it can, and reports whether the field has a source.
	has := func(name string, field *string) bool {
		_, isConstant := m.Constants[name]
		if !isConstant && own.list(name, *field) == nil && index(name) >= 0 {
			*field = name
		}
		return isConstant || own.list(name, *field) != nil
	}
	var lacks string
	if m.Usage {
		has("category", &own.Category)
		has("service", &own.Service)
		has("env", &own.Env)
		if !has("key", &own.Key) {
			lacks = "key"
		} else if !has("count", &own.Count) && index("value") >= 0 {
			lacks = "count, and its column value is not a number of uses"
		}
	} else {
		site, meter, address := has("site", &own.Site), has("meter", &own.Meter), has("address", &own.Address)
		value, erase := has("value", &own.Value), has("erase", &own.Erase)
		hasEntries := len(own.Values)+len(own.NamedValues)+len(own.Attributes)+len(own.NamedAttributes) > 0
		if !hasEntries {
			c.values, c.attributes = index("values"), index("attributes")
		}
		if max(c.values, c.attributes) >= 0 {
			own.Attributes, m.AttributesSuffice, hasEntries = []string{objectsColumn}, true, true
		}
		if !site && !meter && !address {
			lacks = "site, meter or address"
		} else if !value && !erase && !hasEntries {
			lacks = "value"
		}
	}
	if m.HasOwnNames() {
		own.Lists = withoutKey(own.Lists, "time")
		own.Lists["time"] = slices.DeleteFunc([]string{"date", "time"}, func(name string) bool { return index(name) < 0 })
		if len(own.Lists["time"]) == 0 {
			lacks = "time"
		}
	}
	if err == nil && lacks != "" {
		return fmt.Errorf("with no mapping, the header needs the records' own field names, and it has no %s; %s. "+
			"backfill --dry-run --file FILE prints a job that maps its columns", lacks, describeHeader(reader))
	}
	return err
}

func describeHeader(reader *csvfile.Reader) string {
	if reader.Header == nil {
		return "no row near the top looks like a header, so name the columns by their numbers"
	}
	return fmt.Sprintf("the header is %.500s", fmt.Sprintf("%q", reader.Header))
}

func (c *csvColumns) appendTime(text []byte, cells [][]byte) []byte {
	start := len(text)
	for _, at := range c.time {
		if len(text) > start && len(cells[at]) > 0 {
			text = append(text, ' ')
		}
		text = append(text, cells[at]...)
	}
	return text
}

var totalWords = []string{"total", "grand total", "subtotal", "sum", "gesamt", "totaal", "som", "合计", "总计", "合計", "итого"}

// footerTest takes for a footer a note, a row of totals with no time, and a pair of cells with no time below an empty row.
func (c *csvColumns) footerTest(reader *csvfile.Reader) func(cells [][]byte, afterGap bool) bool {
	return func(cells [][]byte, afterGap bool) bool {
		filled := csvfile.Filled(cells)
		if at := c.time[0]; at < len(cells) && hasDigit(cells[at]) {
			return filled == 1 && reader.IsNote(cells, afterGap)
		}
		first := strings.ToLower(string(cells[slices.IndexFunc(cells, func(cell []byte) bool { return len(cell) > 0 })]))
		isTotal := slices.ContainsFunc(totalWords, func(word string) bool {
			rest, found := strings.CutPrefix(first, word)
			return found && slices.Contains([]string{"", "s", "e", "me", "a"}, strings.TrimRight(rest, ": "))
		})
		return isTotal || afterGap && filled == 2 || reader.IsNote(cells, afterGap)
	}
}

func hasDigit(text []byte) bool {
	return len(text) > 0 && isDigit(text[0]) || bytes.ContainsAny(text, "0123456789")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
