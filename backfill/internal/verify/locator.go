package verify

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// slotRow is a row as Redis would store it.
type slotRow struct {
	id      rowid.ID // as Page.LastingID gives it
	key     rows.Key // "" if the row has an integer ID
	index   int      // of its slot in the bucket
	time    int64
	element format.Element
	shape   string // in its stored form, or "" if the element needs none
}

func (r slotRow) name() string {
	if r.key != "" {
		return r.key.String()
	}
	return r.id.String()
}

func (r slotRow) content() (_ format.Content, err error) {
	var shape *format.Shape
	if r.shape != "" {
		if shape, err = format.ParseShape(r.shape); err != nil {
			return format.Content{}, err
		}
	}
	return r.element.Decode(shape)
}

type knownShape struct {
	id   format.ShapeID
	text string
}

// locator finds the slot in which a reading belongs. Its other methods are about
// the reading that was last located, and the bytes that they return are valid
// until the next call.
type locator struct {
	layout     *format.Layout
	at         format.Place
	start, end int64 // of the slot
	time       int64
	key        []byte
	scratch    []byte
	shapes     map[string]knownShape
}

func (s *locator) locate(r *schema.Reading) {
	if r.Time < s.start || r.Time >= s.end {
		slot := s.layout.SlotOf(r.Time)
		s.at, s.start, s.end = s.layout.PlaceOf(slot), s.layout.SlotStart(slot), s.layout.SlotStart(slot+1)
	}
	s.time = r.Time
	s.key = appendNumber(format.AppendName(s.key[:0], r.Site, r.Meter, r.Address), s.at.Bucket)
}

// bucketKey is a map key made of the series' name and the bucket's number.
func (s *locator) bucketKey() []byte { return s.key }

// placeKey is the bucketKey followed by the reading's place.
func (s *locator) placeKey() []byte {
	s.scratch = appendPlace(append(s.scratch[:0], s.key...), s.layout, s.at.Index, s.time)
	return s.scratch
}

// appendPlace adds to a bucketKey what readings compete for: their slot, or their exact time
// in an app that keeps all readings.
func appendPlace(bucketKey []byte, l *format.Layout, index int, time int64) []byte {
	if l.KeepAll {
		return appendNumber(bucketKey, time)
	}
	return appendNumber(bucketKey, int64(index))
}

// row takes the reading that was decoded from a row of a page.
func (s *locator) row(p *rows.Page, row int, r *schema.Reading) slotRow {
	var shape knownShape
	if format.NeedsShape(r) {
		s.scratch = format.AppendShape(s.scratch[:0], r)
		var known bool
		if shape, known = s.shapes[string(s.scratch)]; !known {
			shape = knownShape{format.ShapeIDOf(s.scratch), string(s.scratch)}
			if s.shapes == nil || len(s.shapes) > 1000 {
				s.shapes = map[string]knownShape{}
			}
			s.shapes[shape.text] = shape
		}
	}
	s.scratch = format.AppendElement(s.scratch[:0], r, false, uint32(r.Time-s.start), shape.id)
	return slotRow{id: p.LastingID(row), key: rows.Key(p.Key(row)), index: s.at.Index, time: r.Time, element: format.Element(s.scratch), shape: shape.text}
}

const numberBytes = 8

func appendNumber(key []byte, n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)) }

// bucketOf is the inverse of locator.bucketKey.
func bucketOf(key string) readings.BucketID {
	at := len(key) - numberBytes
	return readings.BucketID{Series: key[:at], Number: int64(binary.BigEndian.Uint64([]byte(key[at:])))}
}
