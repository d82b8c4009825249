package rows

import (
	"unsafe"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/schema"
)

// decodedRows holds the records of a page from a CSV file. Each file has its own columns and
// spellings, so its rows are decoded as they are read, while the page before is being written.
// A Decoder then only hands them on.
type decodedRows struct {
	readings []schema.Reading
	uses     []schema.Usage
	skips    []*skip // by row; nil for a record

	text       []byte
	values     []schema.Field
	attributes []schema.Attribute
	keys       []schema.Use
}

// skip is why a row gives no record.
type skip struct {
	cause   error
	time    int64
	subject schema.Subject
}

// AddRow copies the present row of a file to the page.
func (p *Page) AddRow(id rowid.ID, row *CSVRows) {
	if p.decoded == nil {
		p.decoded = &decodedRows{}
	}
	d := p.decoded
	if len(p.IDs) == 0 {
		*d = decodedRows{d.readings[:0], d.uses[:0], d.skips[:0], d.text[:0], d.values[:0], d.attributes[:0], d.keys[:0]}
	}
	p.IDs, d.skips = append(p.IDs, id), append(d.skips, nil)
	switch {
	case row.Skip != nil:
		d.skips[len(d.skips)-1] = &skip{row.Skip, row.decoder.LastTime(), row.subject}
		if row.file.mapping.Usage {
			d.uses = append(d.uses, schema.Usage{})
		} else {
			d.readings = append(d.readings, schema.Reading{})
		}
	case row.Usage != nil:
		u := *row.Usage
		u.Category, u.Service, u.Env, u.ID = d.keep(u.Category), d.keep(u.Service), d.keep(u.Env), nil
		d.keys = append(d.keys, schema.Use{Key: d.keep(u.Uses[0].Key), Count: u.Uses[0].Count})
		u.Uses = d.keys[len(d.keys)-1:]
		d.uses = append(d.uses, u)
	default:
		d.readings = append(d.readings, *row.Reading)
		r := &d.readings[len(d.readings)-1]
		r.Site, r.Meter, r.Address = d.keep(r.Site), d.keep(r.Meter), d.keep(r.Address)
		values, attributes := len(d.values), len(d.attributes)
		d.values = append(d.values, r.Values...)
		for _, a := range r.Attributes {
			value := d.keep([]byte(a.Value)) // a batch copies what it keeps
			d.attributes = append(d.attributes, schema.Attribute{Name: a.Name, Value: unsafe.String(unsafe.SliceData(value), len(value))})
		}
		r.Values, r.Attributes = d.values[values:], d.attributes[attributes:]
	}
}

// keep copies text. If the buffer moves as it grows, earlier copies stay valid in the old one.
func (d *decodedRows) keep(text []byte) []byte {
	if len(text) == 0 {
		return nil
	}
	start := len(d.text)
	d.text = append(d.text, text...)
	return d.text[start:len(d.text):len(d.text)]
}

func (d *decodedRows) reading(row int) (*schema.Reading, error) {
	if s := d.skips[row]; s != nil {
		return nil, s.cause
	}
	return &d.readings[row], nil
}

func (d *decodedRows) usage(row int) (*schema.Usage, error) {
	if s := d.skips[row]; s != nil {
		return nil, s.cause
	}
	return &d.uses[row], nil
}

// time is the time of a row of uses.
func (d *decodedRows) time(row int) int64 {
	if s := d.skips[row]; s != nil {
		return s.time
	}
	return d.uses[row].Time
}

// subject is for a row that was rejected.
func (d *decodedRows) subject(row int) schema.Subject { return d.skips[row].subject }
