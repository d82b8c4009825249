package format

import (
	"encoding/binary"
	"math/bits"

	"github.com/tallymeter/tallymeter/schema"
)

// The first byte of an element. The flush script reads its two top bits too.
const (
	flagStream = 0x80 // written by the stream, not by a backfill
	flagOffset = 0x40 // four bytes follow: milliseconds since the slot's start
	formMask   = 0x3f

	// Forms below formErased are a lone value: a sign and a number of decimal
	// places, with the digits as a big-endian integer in the remaining bytes.
	flagNegative = 0x10
	maxPlaces    = 0x0f

	formErased  = 0x20
	formText    = 0x21 // a lone value that needs more digits or places, as text
	formShaped  = 0x22 // a shape's ID, the value, then what the shape names
	formNoValue = 0x23 // the same without the value
	formShared  = 0x24 // several elements, each after its length; only in format 2
)

// AppendElement appends the element for r, which lies offset milliseconds into its
// slot. shape is the ID of r's Shape, and is ignored if r needs none.
func AppendElement(dst []byte, r *schema.Reading, stream bool, offset uint32, shape ShapeID) []byte {
	head := len(dst)
	dst = append(dst, 0)
	if stream {
		dst[head] |= flagStream
	}
	if offset != 0 {
		dst[head] |= flagOffset
		dst = binary.BigEndian.AppendUint32(dst, offset)
	}
	var form byte
	switch {
	case r.Erase:
		form = formErased
	case NeedsShape(r):
		form, dst = appendShaped(dst, r, shape)
	default:
		form, dst = appendValue(dst, r.Value)
	}
	dst[head] |= form
	return dst
}

func appendValue(dst []byte, d schema.Decimal) (form byte, out []byte) {
	coef, exp, ok := d.Parts()
	for ; ok && exp > 0; exp-- {
		ok = coef < 1e17 && coef > -1e17
		coef *= 10
	}
	if !ok || -exp > maxPlaces {
		return formText, append(dst, d.String()...)
	}
	form = byte(-exp)
	digits := uint64(coef)
	if coef < 0 {
		form, digits = form|flagNegative, -digits
	}
	for shift := (bits.Len64(digits)+7)&^7 - 8; shift >= 0; shift -= 8 {
		dst = append(dst, byte(digits>>shift))
	}
	return form, dst
}

func appendShaped(dst []byte, r *schema.Reading, shape ShapeID) (form byte, out []byte) {
	dst = append(dst, shape[:]...)
	form = formNoValue
	if r.HasValue {
		form, dst = formShaped, appendField(dst, r.Value)
	}
	for _, field := range r.Values {
		dst = appendField(dst, field.Value)
	}
	for _, attribute := range r.Attributes {
		dst = appendSized(dst, attribute.Value)
	}
	return form, dst
}

// appendField appends a value's form, its length and its bytes. No value
// within the limits takes 128 bytes.
func appendField(dst []byte, d schema.Decimal) []byte {
	at := len(dst)
	form, dst := appendValue(append(dst, 0, 0), d)
	dst[at], dst[at+1] = form, byte(len(dst)-at-2)
	return dst
}

func appendSized(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}
