package backfill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/tallymeter/tallymeter/internal/table"
	"github.com/tallymeter/tallymeter/schema"
)

// places says where a page has each field. A field with no column is at -1.
type places struct {
	time, site, meter, address, value, key, category, count int
	values, attributes                                      int // the first of each
}

// selection returns the columns to read, apart from the ID.
func (c Columns) selection() (columns []table.Column, at places) {
	add := func(key string, names ...string) int {
		if len(names) == 0 || names[0] == "" {
			return -1
		}
		for _, name := range names {
			columns = append(columns, table.Column{Key: "columns." + key, Name: name})
		}
		return len(columns) - len(names)
	}
	at = places{
		time: add("time", c.Time), site: add("site", c.Site), meter: add("meter", c.Meter), address: add("address", c.Address),
		value: add("value", c.Value), key: add("key", c.Key), category: add("category", c.Category), count: add("count", c.Count),
		values: add("values", c.Values...), attributes: add("attributes", c.Attributes...),
	}
	return columns, at
}

// errLeft is the verdict on a row from the job's before on.
var errLeft = errors.New("left to the stream")

// rowDecoder turns rows into checked records. A record points into the page,
// and is valid until the next call. Each error but errLeft is a *schema.Rejection.
type rowDecoder struct {
	job     *job
	at      places
	decoder *schema.Decoder

	page *table.Page
	now  int64

	// Meters report together, so a row's time is mostly that of the row before.
	lastText []byte
	lastTime int64

	reading schema.Reading
	usage   schema.Usage
}

// newDecoder judges a reading's age by the app's stored retention, if it has one.
func (j *job) newDecoder(ctx context.Context) (*rowDecoder, error) {
	retention, err := j.loader.store.Ledger.Retention(ctx)
	if err != nil {
		return nil, err
	}
	rules := j.loader.rules
	if retention.Known() || retention.ReadingDays > 0 {
		rules.ReadingRetentionDays = retention.ReadingDays
	}
	decoder, err := schema.NewDecoder(rules)
	_, at := j.Columns.selection()
	return &rowDecoder{job: j, at: at, decoder: decoder}, err
}

func (d *rowDecoder) turnTo(p *table.Page) { d.page, d.now = p, d.job.loader.now().UnixMilli() }

func (d *rowDecoder) cell(row, column int) []byte {
	if column < 0 {
		return nil
	}
	text, _ := d.page.Cell(row, column)
	return text
}

func (d *rowDecoder) time(row int) (int64, error) {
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
	if d.lastTime >= d.job.before {
		return 0, errLeft
	}
	return d.lastTime, nil
}

func (d *rowDecoder) parseTime(text []byte) (int64, error) {
	if !d.job.isUsage() {
		return d.decoder.ReadingTime(text, d.job.zone)
	}
	t, err := schema.ParseTime(view(text), d.job.zone)
	return t.UnixMilli(), inField("time", err)
}

// decimal takes empty text for NULL, which is how a CSV import leaves one.
func (d *rowDecoder) decimal(row, column int, field string) (value schema.Decimal, present bool, err error) {
	text := d.cell(row, column)
	if len(text) == 0 {
		return value, false, nil
	}
	value, err = schema.ParseDecimalBytes(text)
	return value, true, inField(field, err)
}

func (d *rowDecoder) readingAt(row int) (r *schema.Reading, err error) {
	r = &d.reading
	if r.Time, err = d.time(row); err != nil {
		return nil, err
	}
	r.Site, r.Meter, r.Address = d.cell(row, d.at.site), d.cell(row, d.at.meter), d.cell(row, d.at.address)
	if r.Value, r.HasValue, err = d.decimal(row, d.at.value, "value"); err != nil {
		return nil, err
	}
	r.Values, r.Attributes = r.Values[:0], r.Attributes[:0]
	for i, name := range d.job.Columns.Values {
		value, present, err := d.decimal(row, d.at.values+i, name)
		if err != nil {
			return nil, err
		}
		if present {
			r.Values = append(r.Values, schema.Field{Name: name, Value: value})
		}
	}
	for i, name := range d.job.Columns.Attributes {
		if text, present := d.page.Cell(row, d.at.attributes+i); present {
			r.Attributes = append(r.Attributes, schema.Attribute{Name: name, Value: view(text)})
		}
	}
	return r, d.decoder.CheckReading(r, d.now)
}

func (d *rowDecoder) usageAt(row int) (u *schema.Usage, err error) {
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
	return u, d.decoder.CheckUsage(u, d.now)
}

// subjectAt says which data lacks a rejected row.
func (d *rowDecoder) subjectAt(row int) schema.Subject {
	text := func(column int) string { return view(d.cell(row, column)) }
	s := schema.Subject{IsReading: true, Site: text(d.at.site), Meter: text(d.at.meter), Address: text(d.at.address)}
	if d.job.isUsage() {
		s = schema.Subject{Category: cmp.Or(text(d.at.category), schema.DefaultCategory), Key: text(d.at.key)}
	}
	at, _ := d.time(row)
	return d.decoder.CheckSubject(s, at, d.now)
}

func (d *rowDecoder) count(row int) (uint64, error) {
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
	r := rejectionOf(err)
	return &schema.Rejection{Reason: r.Reason, Message: field + ": " + r.Message}
}

func rejectionOf(err error) *schema.Rejection {
	if r, ok := errors.AsType[*schema.Rejection](err); ok {
		return r
	}
	return &schema.Rejection{Reason: schema.ReasonMalformed, Message: err.Error()}
}

// view spares a cell its copy. A batch copies what it keeps.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
