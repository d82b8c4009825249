package format

import (
	"errors"
	"math/rand/v2"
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

// FuzzBlock gives the decoder any bytes, both as they are and with a right checksum after them.
func FuzzBlock(f *testing.F) {
	samples := [][]Entry{dailyEntries(f, "15630.4"), variedEntries(f), twoFrames()}
	random := rand.New(rand.NewPCG(3, 4))
	for range 12 {
		samples = append(samples, randomEntries(f, random, 12))
	}
	for _, entries := range samples {
		block := AppendBlock(nil, entries)
		f.Add(block[:len(block)-checksumBytes])
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		checkAnyBytes(t, string(content))
		checkAnyBytes(t, withChecksum(content))
	})
}
