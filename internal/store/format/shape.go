package format

import (
	"crypto/sha256"

	"github.com/tallymeter/tallymeter/schema"
)

// Shape holds the names of a reading's further values and attributes. A shard
// stores each shape once, and elements refer to it by ID.
type Shape struct {
	Values     []string
	Attributes []string
}

// ShapeID is a hash of the shape itself. So writers need not agree on IDs, and a shape that a
// reader has cached stays right whatever happens to Redis.
type ShapeID [8]byte

// NeedsShape reports whether r holds more than a lone value.
func NeedsShape(r *schema.Reading) bool {
	return !r.Erase && len(r.Values)+len(r.Attributes) > 0
}

// AppendShape appends the stored form of r's shape.
func AppendShape(dst []byte, r *schema.Reading) []byte {
	dst = append(dst, byte(len(r.Values)))
	for _, field := range r.Values {
		dst = appendSized(dst, field.Name)
	}
	for _, attribute := range r.Attributes {
		dst = appendSized(dst, attribute.Name)
	}
	return dst
}

// ShapeIDOf returns the ID of a shape in its stored form.
func ShapeIDOf(stored []byte) ShapeID {
	sum := sha256.Sum256(stored)
	return ShapeID(sum[:len(ShapeID{})])
}

// ParseShape is the inverse of AppendShape.
func ParseShape(stored string) (*Shape, error) {
	if stored == "" {
		return nil, ErrDamaged
	}
	var shape Shape
	r := reader{rest: stored[1:]}
	for range stored[0] {
		shape.Values = append(shape.Values, r.sized())
	}
	for r.rest != "" {
		shape.Attributes = append(shape.Attributes, r.sized())
	}
	return &shape, r.end()
}
