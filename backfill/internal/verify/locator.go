package verify

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/lists"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/schema"
)

// slotRow is a row as Redis would store it.
type slotRow struct {
	id      rowid.ID
	index   int // of its slot in the bucket
	element element.Element
}

// locator finds the slot in which a reading belongs. Its other methods are about
// the reading that was last located, and the bytes that they return are valid
// until the next call.
type locator struct {
	layout     *layout.Layout
	at         layout.Place
	start, end int64 // of the slot
	key        []byte
	scratch    []byte
	shape      []byte // of the last element, or empty
	shapes     map[string]element.ShapeID
}

func (s *locator) locate(r *schema.Reading) {
	if r.Time < s.start || r.Time >= s.end {
		slot := s.layout.SlotOf(r.Time)
		s.at, s.start, s.end = s.layout.PlaceOf(slot), s.layout.SlotStart(slot), s.layout.SlotStart(slot+1)
	}
	s.key = appendNumber(element.AppendName(s.key[:0], r.Site, r.Meter, r.Address), s.at.Bucket)
}

// bucketKey is a map key made of the series' name and the bucket's number.
func (s *locator) bucketKey() []byte { return s.key }

// slotKey is the bucketKey followed by the slot's index.
func (s *locator) slotKey() []byte {
	s.scratch = appendNumber(append(s.scratch[:0], s.key...), int64(s.at.Index))
	return s.scratch
}

func (s *locator) row(rowID rowid.ID, r *schema.Reading) slotRow {
	var id element.ShapeID
	s.shape = s.shape[:0]
	if element.NeedsShape(r) {
		s.shape = element.AppendShape(s.shape, r)
		var known bool
		if id, known = s.shapes[string(s.shape)]; !known {
			id = element.ShapeIDOf(s.shape)
			if s.shapes == nil || len(s.shapes) > 1000 {
				s.shapes = map[string]element.ShapeID{}
			}
			s.shapes[string(s.shape)] = id
		}
	}
	s.scratch = element.Append(s.scratch[:0], r, false, uint32(r.Time-s.start), id)
	return slotRow{rowID, s.at.Index, element.Element(s.scratch)}
}

const numberBytes = 8

func appendNumber(key []byte, n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)) }

// bucketOf is the inverse of locator.bucketKey.
func bucketOf(key string) lists.BucketID {
	at := len(key) - numberBytes
	return lists.BucketID{Series: key[:at], Number: int64(binary.BigEndian.Uint64([]byte(key[at:])))}
}
