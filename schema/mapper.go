package schema

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// Cell is what a row or a message has at one path. The zero value is an absent one, or NULL.
type Cell struct {
	Text []byte
	kind cellKind
	// fault rejects a record that needs the cell.
	fault *Rejection
}

type cellKind uint8

const (
	absentCell cellKind = iota
	textCell
	// numberCell is a JSON number, to which the setting decimal does not apply.
	numberCell
	// standardCell is spelled as in records, whatever the mapping says. Constants are, and so is
	// what has been converted from Debezium's types.
	standardCell
	booleanCell
	structureCell // a JSON object or array
)

// TextCell returns a cell that holds text, which may be empty.
func TextCell(text []byte) Cell { return Cell{Text: text, kind: textCell} }

// Mapper makes checked records from cells, as a [Mapping] says. It is the one implementation of
// mappings: a source only has to fill Cells. It is not safe for concurrent use, and its results
// are valid for as long as those of its Decoder.
type Mapper struct {
	// Cells has one cell for each of Paths.
	Cells []Cell
	// Zone is the zone of times that carry none.
	Zone *time.Location
	// ChooseRepeated, if set, decides between the two instants of a local time that the zone repeats.
	ChooseRepeated func(earlier, later int64) int64

	decoder *Decoder
	usage   bool
	names   []string
	// fieldsKey is what the configuration calls the mapping's Fields.
	fieldsKey string

	paths              []Path
	fields             [][]int // the cells of each of names
	values, attributes []namedCell
	filters            []filter
	timeFormat         TimeFormat
	mark               string

	joined []Cell // by field
	// Meters report together, so a record's time is mostly that of the record before.
	last struct {
		text     []byte
		standard bool
		ms       int64
	}
}

// Paths says where each cell comes from. A path with no name is that of a constant, whose cell
// must be left as it is.
func (m *Mapper) Paths() []Path { return m.paths }

// Matches reports whether the cells pass the mapping's Only. An absent cell matches only the
// empty pattern. A cell that is at fault passes, so that Reading or Usage rejects the record.
func (m *Mapper) Matches() bool {
	for _, f := range m.filters {
		if !m.passes(f) {
			return false
		}
	}
	return true
}

func (m *Mapper) passes(f filter) bool {
	cell := &m.Cells[f.cell]
	return cell.fault != nil || slices.ContainsFunc(f.patterns, func(pattern string) bool {
		return (cell.kind != absentCell || pattern == "") && setting.Matches(pattern, stringOf(cell.Text))
	})
}

func (m *Mapper) checkFilters() error {
	for _, f := range m.filters {
		if fault := m.Cells[f.cell].fault; fault != nil {
			return inField(onlyKey, fault)
		}
	}
	return nil
}

var noCell Cell

// cell returns a field's cell. It joins the parts of a field that has several, and rejects a
// record that has only some of them, since the result would name another series, key or time.
func (m *Mapper) cell(field int) (*Cell, error) {
	switch parts := m.fields[field]; len(parts) {
	case 0:
		return &noCell, nil
	case 1:
		if cell := &m.Cells[parts[0]]; cell.fault == nil {
			return cell, nil
		}
		return &noCell, inField(m.names[field], m.Cells[parts[0]].fault)
	}
	return m.join(field)
}

func (m *Mapper) join(field int) (*Cell, error) {
	if m.joined == nil {
		m.joined = make([]Cell, len(m.names))
	}
	separator := byte(':')
	if field == m.timeField() {
		separator = ' '
	}
	joined, absent := &m.joined[field], ""
	joined.Text, joined.kind = joined.Text[:0], absentCell
	for _, i := range m.fields[field] {
		part := &m.Cells[i]
		if err := part.checkName(); err != nil {
			return &noCell, inField(m.names[field], inField(m.paths[i].Name, err))
		}
		switch {
		case part.kind == absentCell:
			absent = m.paths[i].Name
		case joined.kind == absentCell:
			joined.Text, joined.kind = append(joined.Text, part.Text...), textCell
		default:
			joined.Text = append(append(joined.Text, separator), part.Text...)
		}
	}
	if absent != "" && joined.kind != absentCell {
		return &noCell, inField(m.names[field], missing(absent, "though other parts are there"))
	}
	return joined, nil
}

func (c *Cell) checkName() error {
	switch {
	case c.fault != nil:
		return c.fault
	case c.kind >= booleanCell:
		return reject(ReasonBadValue, "%s is neither text nor a number", quote(c.Text))
	}
	return nil
}

// name returns a field that names something, or nil if it is absent.
func (m *Mapper) name(field int) ([]byte, error) {
	cell, err := m.cell(field)
	if cell.kind >= booleanCell {
		return nil, inField(m.names[field], cell.checkName())
	}
	return cell.Text, err
}

func (m *Mapper) timeField() int {
	if m.usage {
		return usageTime
	}
	return readingTime
}

// Time returns the record's time in Unix milliseconds. A reading may have a local time that the
// zone repeats or skips only if the rules have CalendarSlots, or ChooseRepeated decides.
func (m *Mapper) Time() (int64, error) {
	return m.time(!m.usage && m.decoder.rules.CalendarSlots, m.ChooseRepeated)
}

func (m *Mapper) time(dateSuffices bool, choose func(earlier, later int64) int64) (int64, error) {
	cell, err := m.cell(m.timeField())
	if err != nil {
		return 0, err
	}
	if len(cell.Text) == 0 {
		return 0, m.lacks("time", m.timeField())
	}
	standard := cell.kind == standardCell
	if standard == m.last.standard && bytes.Equal(cell.Text, m.last.text) {
		return m.last.ms, nil
	}
	format, text := m.timeFormat, trimSpace(stringOf(cell.Text))
	if standard {
		format = TimeFormat{}
	}
	written, err := format.scan(text)
	if err != nil {
		if format.name == "" {
			err = advise(err, "for another spelling, set time_format")
		}
		return 0, inField("time", err)
	}
	// Only a time that has one meaning is remembered, since the others depend on the arguments.
	ms, err := written.instant(text, m.Zone, false)
	if err == nil {
		m.last.text, m.last.standard, m.last.ms = append(m.last.text[:0], cell.Text...), standard, ms
		return ms, nil
	}
	if earlier, later, repeats := written.repeatsIn(m.Zone); repeats && choose != nil {
		return choose(earlier, later), nil
	}
	ms, err = written.instant(text, m.Zone, dateSuffices)
	return ms, inField("time", err)
}

// lacks rejects a record that has none of some fields, and says where they were looked for.
func (m *Mapper) lacks(what string, fields ...int) error {
	var places []string
	for _, path := range m.paths {
		if !path.byOwnName && slices.ContainsFunc(fields, func(field int) bool { return m.names[field] == path.Field }) {
			places = append(places, quote(path.Name))
		}
	}
	key := m.fieldsKey + "." + m.names[fields[0]]
	if len(places) == 0 {
		return missing(what, "and "+key+" does not say where to find it")
	}
	return missing(what, "as there is nothing in "+strings.Join(places[:min(len(places), 3)], " or ")+"; check "+key+", or leave such records out with only")
}

// number reads a cell that is not absent.
func (m *Mapper) number(cell *Cell) (Decimal, error) {
	if cell.fault != nil {
		return Decimal{}, cell.fault
	}
	if cell.kind == textCell && m.mark != "" {
		return ParseNumber(cell.Text, m.mark)
	}
	number, err := parseDecimal(cell.Text)
	if err != nil && cell.kind == textCell && hasOtherMarks(cell.Text) {
		err = advise(err, `set decimal to "," or "." to say which is the decimal mark`)
	}
	return number, err
}

// hasOtherMarks reports whether the setting decimal could make a number of text.
func hasOtherMarks(text []byte) bool {
	_, pointErr := ParseNumber(text, ".")
	_, commaErr := ParseNumber(text, ",")
	return pointErr == nil || commaErr == nil
}
