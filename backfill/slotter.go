package backfill

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/lists"
	"github.com/tallymeter/tallymeter/schema"
)

// slotter finds readings' slots and elements. What it returns as bytes is valid
// until the next call.
type slotter struct {
	layout     *layout.Layout
	at         layout.Place
	start, end int64
	key        []byte
	scratch    []byte
	shape      []byte // of the last element, or empty
	shapes     map[string]element.ShapeID
}

func (s *slotter) place(r *schema.Reading) {
	if r.Time < s.start || r.Time >= s.end {
		slot := s.layout.SlotOf(r.Time)
		s.at, s.start, s.end = s.layout.PlaceOf(slot), s.layout.SlotStart(slot), s.layout.SlotStart(slot+1)
	}
	s.key = appendNumber(element.AppendName(s.key[:0], r.Site, r.Meter, r.Address), s.at.Bucket)
}

// bucket is the series' name and the bucket's number.
func (s *slotter) bucket() []byte { return s.key }

// slot is the bucket and the index.
func (s *slotter) slot() []byte {
	s.scratch = appendNumber(append(s.scratch[:0], s.key...), int64(s.at.Index))
	return s.scratch
}

func (s *slotter) element(r *schema.Reading) element.Element {
	var id element.ShapeID
	if s.shape = s.shape[:0]; element.NeedsShape(r) {
		s.shape = element.AppendShape(s.shape, r)
		var known bool
		if id, known = s.shapes[string(s.shape)]; !known {
			if id = element.ShapeIDOf(s.shape); s.shapes == nil || len(s.shapes) > 1000 {
				s.shapes = map[string]element.ShapeID{}
			}
			s.shapes[string(s.shape)] = id
		}
	}
	s.scratch = element.Append(s.scratch[:0], r, false, uint32(r.Time-s.start), id)
	return element.Element(s.scratch)
}

const numberBytes = 8

func appendNumber(key []byte, n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)) }

// bucketOf is the inverse of slotter.bucket.
func bucketOf(key string) lists.BucketID {
	at := len(key) - numberBytes
	return lists.BucketID{Series: key[:at], Number: int64(binary.BigEndian.Uint64([]byte(key[at:])))}
}
