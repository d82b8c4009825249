package verify

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// slotRow is a row as Redis would store it.
type slotRow struct {
	id      rowid.ID
	index   int // of its slot in the bucket
	time    int64
	element format.Element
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
	shape      []byte // of the last element, or empty
	shapes     map[string]format.ShapeID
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

func (s *locator) row(rowID rowid.ID, r *schema.Reading) slotRow {
	var id format.ShapeID
	s.shape = s.shape[:0]
	if format.NeedsShape(r) {
		s.shape = format.AppendShape(s.shape, r)
		var known bool
		if id, known = s.shapes[string(s.shape)]; !known {
			id = format.ShapeIDOf(s.shape)
			if s.shapes == nil || len(s.shapes) > 1000 {
				s.shapes = map[string]format.ShapeID{}
			}
			s.shapes[string(s.shape)] = id
		}
	}
	s.scratch = format.AppendElement(s.scratch[:0], r, false, uint32(r.Time-s.start), id)
	return slotRow{rowID, s.at.Index, r.Time, format.Element(s.scratch)}
}

const numberBytes = 8

func appendNumber(key []byte, n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)) }

// bucketOf is the inverse of locator.bucketKey.
func bucketOf(key string) readings.BucketID {
	at := len(key) - numberBytes
	return readings.BucketID{Series: key[:at], Number: int64(binary.BigEndian.Uint64([]byte(key[at:])))}
}
