package format

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/tallymeter/tallymeter/schema"
)

// ErrDamaged is the error for bytes that this package did not write.
var ErrDamaged = errors.New("not a stored reading")

// Element is the content of one slot. An empty slot is "".
type Element string

// FromStream reports whether the stream wrote e, rather than a backfill.
func (e Element) FromStream() bool { return e != "" && e[0]&flagStream != 0 }

// Erased reports whether e is the mark that an erase leaves. The mark keeps
// the readings that the erase beat from coming back.
func (e Element) Erased() bool { return e != "" && e[0]&formMask == formErased }

// IsReading reports whether e is neither empty nor erased.
func (e Element) IsReading() bool { return e != "" && !e.Erased() }

// Offset is the reading's time, in milliseconds since the start of its slot.
func (e Element) Offset() int64 {
	if len(e) < 5 || e[0]&flagOffset == 0 {
		return 0
	}
	return int64(e[1])<<24 | int64(e[2])<<16 | int64(e[3])<<8 | int64(e[4])
}

// Beats reports whether e takes the slot from old, which came before it: the
// stream beats backfill, then the later time wins, then the later arrival.
func (e Element) Beats(old Element) bool {
	if e.FromStream() != old.FromStream() {
		return e.FromStream()
	}
	return e.Offset() >= old.Offset()
}

// Displaces reports whether e and old are readings of different times.
func (e Element) Displaces(old Element) bool {
	return e.IsReading() && old.IsReading() && e.Offset() != old.Offset()
}

// Shape returns the ID of the shape that Decode needs for e, if it needs one.
func (e Element) Shape() (id ShapeID, ok bool) {
	form, body, ok := e.split()
	if !ok || (form != formShaped && form != formNoValue) || len(body) < len(id) {
		return id, false
	}
	copy(id[:], body)
	return id, true
}

func (e Element) split() (form byte, body string, ok bool) {
	head := 1
	if e != "" && e[0]&flagOffset != 0 {
		head = 5
	}
	if len(e) < head {
		return 0, "", false
	}
	return e[0] & formMask, string(e[head:]), true
}

// Content is what a reading holds besides its series and time.
type Content struct {
	Value      schema.Decimal
	HasValue   bool
	Values     []schema.Field
	Attributes []schema.Attribute
}

// Decode reads an element for which IsReading holds. shape is the one that
// e.Shape names, or nil if it names none.
func (e Element) Decode(shape *Shape) (Content, error) {
	entry, err := e.Entry(0, shape)
	if err != nil {
		return Content{}, err
	}
	return entry.Content(shape)
}

// Entry reads an element that is neither empty nor shared. shape is as for Decode.
func (e Element) Entry(slotStart int64, shape *Shape) (entry Entry, err error) {
	entry = Entry{Time: slotStart + e.Offset(), FromStream: e.FromStream()}
	form, body, ok := e.split()
	switch {
	case !ok || form == formErased && body != "":
		return entry, ErrDamaged
	case form == formErased:
		entry.Erased = true
		return entry, nil
	case form != formShaped && form != formNoValue:
		entry.Value, err = decodeValue(form, body)
		entry.HasValue = true
		return entry, err
	case shape == nil || len(body) < len(ShapeID{}):
		return entry, ErrDamaged
	}
	entry.Fields = &Fields{}
	r := reader{rest: body[copy(entry.Fields.Shape[:], body):]}
	if form == formShaped {
		entry.Value, entry.HasValue = r.field(), true
	}
	for range shape.Values {
		entry.Fields.Values = append(entry.Fields.Values, r.field())
	}
	for range shape.Attributes {
		entry.Fields.Attributes = append(entry.Fields.Attributes, r.sized())
	}
	return entry, r.end()
}

func decodeValue(form byte, body string) (schema.Decimal, error) {
	if form == formText {
		d, err := schema.ParseDecimal(body)
		if err != nil {
			return d, ErrDamaged
		}
		return d, nil
	}
	if form >= formErased || len(body) > 8 {
		return schema.Decimal{}, ErrDamaged
	}
	var digits uint64
	for i := range len(body) {
		digits = digits<<8 | uint64(body[i])
	}
	limit, coef := uint64(math.MaxInt64), int64(digits)
	if form&flagNegative != 0 {
		limit, coef = limit+1, -coef
	}
	if digits > limit {
		return schema.Decimal{}, ErrDamaged
	}
	return schema.NewDecimal(coef, -int(form&maxPlaces)), nil
}

// reader takes pieces off a string, and remembers if one did not fit.
type reader struct {
	rest    string
	damaged bool
}

func (r *reader) take(n uint64) string {
	if n > uint64(len(r.rest)) {
		r.damaged, r.rest = true, ""
		return ""
	}
	piece := r.rest[:n]
	r.rest = r.rest[n:]
	return piece
}

func (r *reader) sized() string {
	n, width := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen32)]))
	if width <= 0 {
		r.damaged, r.rest = true, ""
		return ""
	}
	r.take(uint64(width))
	return r.take(n)
}

func (r *reader) field() schema.Decimal {
	form := r.take(1)
	body := r.sized()
	if r.damaged {
		return schema.Decimal{}
	}
	d, err := decodeValue(form[0], body)
	r.damaged = err != nil
	return d
}

func (r *reader) end() error {
	if r.damaged || r.rest != "" {
		return ErrDamaged
	}
	return nil
}
