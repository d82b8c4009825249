package rows

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// These errors say that a row is left out, but is not at fault.
var (
	// ErrPastCutoff says that a row is left to the stream.
	ErrPastCutoff = errors.New("left to the stream")
	// ErrFiltered says that a row does not match the mapping's Only.
	ErrFiltered = schema.ErrFiltered
	// ErrBlank says that a row of a mapping with Blanks has no number.
	ErrBlank = errors.New("blank")
)

// Decoder turns rows into checked records. A record points into the page, and is valid until
// the next call. Each error but those above is a *schema.Rejection.
type Decoder struct {
	// ChooseRepeated, if set, decides between the two instants of a row's local time when the
	// zone repeats it.
	ChooseRepeated func(row int, earlier, later int64) int64

	mapping Mapping
	checker *schema.Decoder
	mapper  *schema.Mapper
	sources []cellSource
	// chooseInRow calls ChooseRepeated for the present row.
	chooseInRow func(earlier, later int64) int64
	hasNumbers  bool

	page     *Page
	row      int
	now      int64
	lastTime int64
}

// cellSource says which column of a page fills a cell of the mapper.
type cellSource struct {
	cell, column int
	field        string
	isNumber     bool
	// emptyIsNull is true unless the field is text. A CSV import leaves a NULL as empty text.
	emptyIsNull bool
}

// NewDecoder returns a Decoder that rejects the rows which break the rules. If the mapping is
// invalid, the error is a *setting.Error whose key is that of a schema.Mapping.
func NewDecoder(mapping Mapping, rules schema.Rules) (*Decoder, error) {
	checker, err := schema.NewDecoder(rules)
	if err != nil {
		return nil, err
	}
	mapper, err := checker.NewMapper(mapping.Usage, mapping.shared())
	if err != nil {
		return nil, err
	}
	mapper.Zone = cmp.Or(mapping.Zone, mapper.Zone)
	d := &Decoder{mapping: mapping, checker: checker, mapper: mapper}
	d.chooseInRow = func(earlier, later int64) int64 { return d.ChooseRepeated(d.row, earlier, later) }
	selected := mapping.Selected()
	for cell, path := range mapper.Paths() {
		column := slices.IndexFunc(selected, func(c Column) bool {
			return c.Name == path.Name && (c.Key == path.Field || c.Key == "columns."+path.Field)
		})
		if column < 0 {
			continue // a constant
		}
		isNumber := path.Field == "value" || path.Field == "values" || path.Field == "count"
		d.sources = append(d.sources, cellSource{cell, column, path.Field, isNumber, isNumber || path.Field == "erase"})
		d.hasNumbers = d.hasNumbers || isNumber && !mapping.Usage
	}
	return d, nil
}

// SetPage chooses the page to decode, and the time against which its rows' ages are checked.
func (d *Decoder) SetPage(p *Page, now time.Time) { d.page, d.now = p, now.UnixMilli() }

// LastTime returns the time of the row that was last decoded or found to be past the cutoff.
func (d *Decoder) LastTime() int64 { return d.lastTime }

// fill gives a row's cells to the mapper, and reports whether the row is blank.
func (d *Decoder) fill(row int) (blank bool) {
	d.row, blank = row, d.mapping.Blanks && d.hasNumbers
	for i := range d.sources {
		source := &d.sources[i]
		text, present := d.page.Cell(row, source.column)
		if !present || source.emptyIsNull && len(text) == 0 || d.mapping.Blanks && source.isNumber && schema.IsBlank(text) {
			d.mapper.Cells[source.cell] = schema.Cell{}
			continue
		}
		d.mapper.Cells[source.cell] = schema.TextCell(text)
		blank = blank && !source.isNumber && !d.keepsRow(source.field, text)
	}
	return blank
}

// keepsRow reports whether a cell makes a row with no number worth storing.
func (d *Decoder) keepsRow(field string, text []byte) bool {
	if field == "erase" {
		erase, err := strconv.ParseBool(string(text))
		return erase || err != nil
	}
	return field == "attributes" && d.mapping.AttributesSuffice && len(text) > 0
}

// begin reads a row as far as its time, which decides whether it is left to the stream.
func (d *Decoder) begin(row int) error {
	blank := d.fill(row)
	if !d.mapper.Matches() {
		return ErrFiltered
	}
	if blank {
		return ErrBlank
	}
	if d.mapper.ChooseRepeated = nil; d.ChooseRepeated != nil {
		d.mapper.ChooseRepeated = d.chooseInRow
	}
	at, err := d.mapper.Time()
	if err != nil {
		return err
	}
	// A time past the year 9999 is wrong, and is left to the checks.
	if d.lastTime = at; at >= d.mapping.Cutoff && time.UnixMilli(at).UTC().Year() <= 9999 {
		return ErrPastCutoff
	}
	return nil
}

// Reading decodes a row of the page as a reading.
func (d *Decoder) Reading(row int) (*schema.Reading, error) {
	if ready := d.page.decoded; ready != nil {
		return ready.reading(row)
	}
	if err := d.begin(row); err != nil {
		return nil, err
	}
	return d.mapper.Reading(d.lastTime, d.now)
}

// Usage decodes a row of the page as the uses of one key.
func (d *Decoder) Usage(row int) (*schema.Usage, error) {
	if ready := d.page.decoded; ready != nil {
		d.lastTime = ready.time(row)
		return ready.usage(row)
	}
	if err := d.begin(row); err != nil {
		return nil, err
	}
	if d.mapping.Blanks && d.hasBlankCount() {
		return nil, errBlankCount
	}
	return d.mapper.Usage(d.lastTime, d.now)
}

// A missing reading shows as a gap, but a missing use would make its key look unused. So a blank count is rejected.
var errBlankCount = &schema.Rejection{
	Reason:  schema.ReasonMissingField,
	Message: "count: is blank, which can mean one use or none; write the number, or leave the column out if each row is one use",
}

// hasBlankCount reports whether the row that fill has read has a column for its count, and no number in it.
func (d *Decoder) hasBlankCount() bool {
	return slices.ContainsFunc(d.sources, func(s cellSource) bool { return s.field == "count" && len(d.mapper.Cells[s.cell].Text) == 0 })
}

// Subject says which series or key a row is about, as far as that can be read.
func (d *Decoder) Subject(row int) schema.Subject {
	if ready := d.page.decoded; ready != nil {
		return ready.subject(row)
	}
	d.fill(row)
	return d.mapper.Subject(d.now)
}

// RejectionOf returns the reason and the message of an error from a Decoder.
func RejectionOf(err error) *schema.Rejection {
	if r, ok := errors.AsType[*schema.Rejection](err); ok {
		return r
	}
	return &schema.Rejection{Reason: schema.ReasonMalformed, Message: err.Error()}
}
