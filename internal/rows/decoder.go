package rows

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/tallymeter/tallymeter/schema"
)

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

// ErrPastCutoff says that a row is left to the stream. The row is not at fault.
var ErrPastCutoff = errors.New("left to the stream")

// Decoder turns rows into checked records. A record points into the page, and is
// valid until the next call. Each error but ErrPastCutoff is a *schema.Rejection.
type Decoder struct {
	mapping Mapping
	at      columnIndexes
	checker *schema.Decoder

	page *Page
	now  int64

	// Meters report together, so a row's time is mostly that of the row before.
	lastText []byte
	lastTime int64

	reading schema.Reading
	usage   schema.Usage
}

// NewDecoder returns a Decoder that rejects the rows which break the rules.
func NewDecoder(mapping Mapping, rules schema.Rules) (*Decoder, error) {
	checker, err := schema.NewDecoder(rules)
	_, at := mapping.Columns.arrange()
	return &Decoder{mapping: mapping, at: at, checker: checker}, err
}

// SetPage chooses the page to decode, and the time against which its rows' ages are checked.
func (d *Decoder) SetPage(p *Page, now time.Time) { d.page, d.now = p, now.UnixMilli() }

// LastTime returns the time of the row that was last decoded or found to be past the cutoff.
func (d *Decoder) LastTime() int64 { return d.lastTime }

func (d *Decoder) cell(row, column int) []byte {
	if column < 0 {
		return nil
	}
	text, _ := d.page.Cell(row, column)
	return text
}

func (d *Decoder) time(row int) (int64, error) {
	text := d.cell(row, d.at.time)
	if len(text) == 0 {
		return 0, &schema.Rejection{Reason: schema.ReasonMissingField, Message: "time: NULL or empty"}
	}
	if !bytes.Equal(text, d.lastText) {
		ms, err := d.parseTime(text)
		if err != nil {
			return 0, err
		}
		d.lastText, d.lastTime = append(d.lastText[:0], text...), ms
	}
	if d.lastTime >= d.mapping.Cutoff {
		return 0, ErrPastCutoff
	}
	return d.lastTime, nil
}

func (d *Decoder) parseTime(text []byte) (int64, error) {
	if !d.mapping.Usage {
		return d.checker.ReadingTime(text, d.mapping.Zone)
	}
	t, err := schema.ParseTime(view(text), d.mapping.Zone)
	return t.UnixMilli(), inField("time", err)
}

// decimal takes empty text for NULL, which is how a CSV import leaves one.
func (d *Decoder) decimal(row, column int, field string) (value schema.Decimal, present bool, err error) {
	text := d.cell(row, column)
	if len(text) == 0 {
		return value, false, nil
	}
	value, err = schema.ParseDecimalBytes(text)
	return value, true, inField(field, err)
}

// Reading decodes a row of the page as a reading.
func (d *Decoder) Reading(row int) (r *schema.Reading, err error) {
	r = &d.reading
	if r.Time, err = d.time(row); err != nil {
		return nil, err
	}
	r.Site, r.Meter, r.Address = d.cell(row, d.at.site), d.cell(row, d.at.meter), d.cell(row, d.at.address)
	if r.Value, r.HasValue, err = d.decimal(row, d.at.value, "value"); err != nil {
		return nil, err
	}
	r.Values, r.Attributes = r.Values[:0], r.Attributes[:0]
	for i, name := range d.mapping.Columns.Values {
		value, present, err := d.decimal(row, d.at.values+i, name)
		if err != nil {
			return nil, err
		}
		if present {
			r.Values = append(r.Values, schema.Field{Name: name, Value: value})
		}
	}
	for i, name := range d.mapping.Columns.Attributes {
		if text, present := d.page.Cell(row, d.at.attributes+i); present {
			r.Attributes = append(r.Attributes, schema.Attribute{Name: name, Value: view(text)})
		}
	}
	return r, d.checker.CheckReading(r, d.now)
}

// Usage decodes a row of the page as the uses of one key.
func (d *Decoder) Usage(row int) (u *schema.Usage, err error) {
	u = &d.usage
	if u.Time, err = d.time(row); err != nil {
		return nil, err
	}
	count, err := d.count(row)
	if err != nil {
		return nil, err
	}
	u.Category, u.Uses = d.cell(row, d.at.category), slices.Grow(u.Uses[:0], 1)[:1]
	u.Uses[0] = schema.Use{Key: d.cell(row, d.at.key), Count: count}
	return u, d.checker.CheckUsage(u, d.now)
}

// Subject says which series or key a rejected row was about, as far as that can be read.
func (d *Decoder) Subject(row int) schema.Subject {
	text := func(column int) string { return view(d.cell(row, column)) }
	s := schema.Subject{IsReading: true, Site: text(d.at.site), Meter: text(d.at.meter), Address: text(d.at.address)}
	if d.mapping.Usage {
		s = schema.Subject{Category: cmp.Or(text(d.at.category), schema.DefaultCategory), Key: text(d.at.key)}
	}
	at, _ := d.time(row)
	return d.checker.CompleteSubject(s, at, d.now)
}

func (d *Decoder) count(row int) (uint64, error) {
	value, present, err := d.decimal(row, d.at.count, "count")
	if err != nil || !present {
		return 1, err
	}
	count, exp, _ := value.Parts()
	if value.Sign() < 0 || exp < 0 || value.Cmp(schema.NewDecimal(schema.MaxCount, 0)) > 0 {
		return 0, &schema.Rejection{Reason: schema.ReasonBadValue, Message: fmt.Sprintf("count: %v is not a whole number from 0 to 10^12", value)}
	}
	for range exp {
		count *= 10
	}
	return uint64(count), nil
}

func inField(field string, err error) error {
	if err == nil {
		return nil
	}
	r := RejectionOf(err)
	return &schema.Rejection{Reason: r.Reason, Message: field + ": " + r.Message}
}

// RejectionOf returns the reason and the message of an error from a Decoder.
func RejectionOf(err error) *schema.Rejection {
	if r, ok := errors.AsType[*schema.Rejection](err); ok {
		return r
	}
	return &schema.Rejection{Reason: schema.ReasonMalformed, Message: err.Error()}
}

// view returns a cell as a string without copying it. A batch copies what it keeps.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
