package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// Mapping says how the shape of a source becomes records. Topics, posts, files and tables all
// use it. A path is a dotted path in a JSON message, or the name of a column.
type Mapping struct {
	// Fields maps a field's name to its path. Several paths are joined with ":", or for the time
	// with a space. The names "values.NAME" and "attributes.NAME" give one value or attribute.
	Fields map[string][]string
	// Each is the path of an array that holds one record in each element. Paths are then tried
	// in the element first, and then in the message.
	Each string
	// Constants gives fields a fixed value. Its names are those of Fields.
	Constants map[string]string
	// Only maps a path to patterns, in which * matches any text. A record is filtered unless
	// the text at each path matches one of its patterns.
	Only map[string][]string
	// TimeFormat is as for [NewTimeFormat].
	TimeFormat string
	// Timezone is the IANA zone of times that carry none. Default: the zone of the rules.
	Timezone string
	// Decimal is as for [ParseNumber].
	Decimal string
	// Format is "debezium" for change events, and otherwise empty.
	Format string
}

// Input is a mapping with the topics whose messages it reads.
type Input struct {
	Topics  []string
	Mapping Mapping
}

// Path is a place from which a [Mapper] needs a cell.
type Path struct {
	// Field is the field that the cell is for, such as "time" or "values", or else "only".
	Field string
	Name  string
	// byOwnName marks a field that the mapping does not list.
	byOwnName bool
}

const onlyKey = "only"

// namedCell is the cell of one value or attribute.
type namedCell struct {
	name string
	cell int
}

type filter struct {
	cell     int
	patterns []string
}

// NewMapper returns a Mapper for rows, which checks its records with d. It fails if the mapping
// is invalid, and the error begins with the key at fault, such as "fields.time: ".
func (d *Decoder) NewMapper(usage bool, mapping Mapping) (*Mapper, error) {
	m := &Mapper{Zone: d.rules.Zone, decoder: d, usage: usage, names: readingNames, mark: mapping.Decimal, fieldsKey: "columns"}
	if usage {
		m.names = usageNames
	}
	m.fields = make([][]int, len(m.names))
	var err error
	if m.timeFormat, err = NewTimeFormat(mapping.TimeFormat); err != nil {
		return nil, setting.Errorf("time_format", "%w", err)
	}
	if m.mark != "" && m.mark != "." && m.mark != "," {
		return nil, setting.Errorf("decimal", `must be "." or ","`)
	}
	if mapping.Timezone != "" {
		days, err := calendar.Load(mapping.Timezone)
		if err != nil {
			return nil, setting.Errorf("timezone", "%w", err)
		}
		m.Zone = days.Zone()
	}
	for _, name := range slices.Sorted(maps.Keys(mapping.Fields)) {
		if err := m.addField(name, mapping.Fields[name]); err != nil {
			return nil, setting.Errorf("fields."+name, "%w", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(mapping.Constants)) {
		if err := m.addConstant(name, mapping.Constants[name]); err != nil {
			return nil, setting.Errorf("constants."+name, "%w", err)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(mapping.Only)) {
		if len(mapping.Only[path]) == 0 {
			return nil, setting.Errorf("only."+path, `needs a pattern, such as "water-*"; write [""] to match an empty or absent value`)
		}
		m.filters = append(m.filters, filter{m.addPath(Path{Field: onlyKey, Name: path}), mapping.Only[path]})
	}
	if len(m.values) > MaxValues || len(m.attributes) > MaxAttributes {
		return nil, setting.Errorf("fields", "takes up to %d values and %d attributes", MaxValues, MaxAttributes)
	}
	return m, nil
}

// addPath returns the index of a new cell.
func (m *Mapper) addPath(path Path) int {
	m.paths, m.Cells = append(m.paths, path), append(m.Cells, Cell{})
	return len(m.Cells) - 1
}

func (m *Mapper) addField(name string, paths []string) error {
	field, _, _ := strings.Cut(name, ".")
	if len(paths) == 0 || slices.Contains(paths, "") {
		return errors.New("must say where the field is")
	}
	if len(paths) > 1 && name != "time" && !slices.Contains(joinable, name) {
		return fmt.Errorf("cannot be a list; only time, %s can join several parts, and values and attributes take {name: path}", strings.Join(joinable, ", "))
	}
	var cells []int
	for _, path := range paths {
		cells = append(cells, m.addPath(Path{Field: field, Name: path}))
	}
	return m.assign(name, cells)
}

func (m *Mapper) addConstant(name, text string) error {
	cell := m.addPath(Path{})
	m.Cells[cell] = Cell{Text: []byte(text), kind: standardCell}
	if err := m.assign(name, []int{cell}); err != nil {
		return err
	}
	var err error
	switch field, entry, _ := strings.Cut(name, "."); {
	case name == "time":
		_, err = parseTime(text, m.Zone, true)
	case name == "category":
		err = CheckCategory(text)
	case name == "count":
		_, err = m.count(cell)
	case name == "erase":
		_, err = parseErase(text)
	case name == "value" || field == "values" && entry != "":
		_, err = ParseDecimal(text)
	case name == "id" && text != "":
		err = errors.New("would make every record a duplicate of the first")
	case name == "values" || name == "attributes" || name == "counts" || name == "gauges":
		err = errors.New("cannot be one text; values and attributes take {name: text}")
	}
	return err
}

// assign makes cells the source of a field, or of one value or attribute.
func (m *Mapper) assign(name string, cells []int) error {
	field, entry, isEntry := strings.Cut(name, ".")
	i := slices.Index(m.names, field)
	list := map[string]*[]namedCell{"values": &m.values, "attributes": &m.attributes}[field]
	switch {
	case i < 0 || isEntry && (list == nil || entry == ""):
		return fmt.Errorf("no such field; use %s", strings.Join(m.names, ", "))
	case !isEntry && m.fields[i] != nil || isEntry && slices.ContainsFunc(*list, func(c namedCell) bool { return c.name == entry }):
		return errors.New("the field cannot be both a constant and read from the source")
	case isEntry:
		*list = append(*list, namedCell{entry, cells[0]})
	default:
		m.fields[i] = cells
	}
	return nil
}
