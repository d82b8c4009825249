package format

import (
	"errors"
	"testing"

	"github.com/tallymeter/tallymeter/schema"
)

// FuzzElement holds that any bytes are either damaged, or a reading that
// survives being stored again.
func FuzzElement(f *testing.F) {
	for _, r := range []schema.Reading{
		{Erase: true},
		{Value: decimal(f, "-15630.4"), HasValue: true},
		{Value: decimal(f, "12345678901234567890.123456"), HasValue: true},
		{Value: decimal(f, "1"), HasValue: true, Values: []schema.Field{{Name: "peak", Value: decimal(f, "1e-20")}}},
		{Attributes: []schema.Attribute{{Name: "quality", Value: "good"}}},
	} {
		e, shape := encode(&r, true, 300_000)
		f.Add(string(e), shape)
	}
	f.Fuzz(func(t *testing.T, bytes, stored string) {
		e := Element(bytes)
		if !e.IsReading() {
			return
		}
		shape, err := ParseShape(stored)
		if _, named := e.Shape(); !named || err != nil {
			shape = nil
		}
		c, err := e.Decode(shape)
		switch {
		case errors.Is(err, ErrDamaged):
		case err != nil:
			t.Fatalf("%q: %v, want ErrDamaged", e, err)
		case !c.HasValue && len(c.Values)+len(c.Attributes) == 0:
			// Only a shape that names nothing gives this, and no reading has one to store.
			if stored != "\x00" {
				t.Fatalf("%q is a reading of nothing", e)
			}
		default:
			checkRoundTrip(t, c, e.FromStream(), uint32(e.Offset()))
		}
	})
}
