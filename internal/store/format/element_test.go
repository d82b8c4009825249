package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/schema"
)

// encode returns r's element and the stored form of its shape.
func encode(r *schema.Reading, stream bool, offset uint32) (Element, string) {
	shape := AppendShape(nil, r)
	return Element(AppendElement(nil, r, stream, offset, ShapeIDOf(shape))), string(shape)
}

func checkRoundTrip(t *testing.T, want Content, stream bool, offset uint32) {
	t.Helper()
	r := &schema.Reading{Value: want.Value, HasValue: want.HasValue, Values: want.Values, Attributes: want.Attributes}
	e, stored := encode(r, stream, offset)
	shape, err := ParseShape(stored)
	if id, named := e.Shape(); err != nil || named != NeedsShape(r) || named && id != ShapeIDOf([]byte(stored)) {
		t.Fatalf("%v: shape %x, %v, %v", want, id, named, err)
	}
	got, err := e.Decode(shape)
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) || !e.IsReading() || e.FromStream() != stream || e.Offset() != int64(offset) {
		t.Fatalf("%q came back as %v at %d (%v), want %v at %d", e, got, e.Offset(), err, want, offset)
	}
}

func decimal(t testing.TB, text string) schema.Decimal {
	d, err := schema.ParseDecimal(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// The bytes are stored data, so they may not change within a format.
func TestStoredBytes(t *testing.T) {
	for value, want := range map[string]Element{
		"0": "\x00", "256": "\x00\x01\x00", "-0.5": "\x11\x05", "15630.4": "\x01\x02\x62\x90", "1e-16": "\x210.0000000000000001",
	} {
		if got, _ := encode(&schema.Reading{Value: decimal(t, value), HasValue: true}, false, 0); got != want {
			t.Errorf("%s is %q, want %q", value, got, want)
		}
	}
	got, _ := encode(&schema.Reading{Erase: true}, true, 258)
	if got != "\xe0\x00\x00\x01\x02" || !got.Erased() || got.IsReading() {
		t.Errorf("an erase is %q", got)
	}
}

func TestValuesAtTheEdgesRoundTrip(t *testing.T) {
	for text := range strings.FieldsSeq(`0 1 255 1e-15 1e-16 1e-38 1e17 1e18 9e18 1e19 1e38 9223372036854775807 9223372036854775808
		9223.372036854775808 12345678901234567890.123456 1.2345678901234567890123456789012345678e-38`) {
		for _, sign := range []string{"", "-"} {
			d := decimal(t, sign+text)
			checkRoundTrip(t, Content{Value: d, HasValue: true}, false, 0)
			checkRoundTrip(t, Content{Values: []schema.Field{{Name: "peak", Value: d}}}, true, 31*24*3600_000)
		}
	}
}

func TestRandomReadingsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	value := func() schema.Decimal {
		return schema.NewDecimal(int64(random.Uint64())>>random.IntN(64), random.IntN(40)-22)
	}
	for range 5000 {
		var c Content
		for i := range random.IntN(3) * random.IntN(17) {
			c.Values = append(c.Values, schema.Field{Name: fmt.Sprint("v", i), Value: value()})
		}
		for i := range random.IntN(3) {
			c.Attributes = append(c.Attributes, schema.Attribute{Name: fmt.Sprint("a", i), Value: strings.Repeat("电\x00", random.IntN(60))})
		}
		if len(c.Values)+len(c.Attributes) == 0 || random.IntN(2) == 0 {
			c.Value, c.HasValue = value(), true
		}
		checkRoundTrip(t, c, random.IntN(2) == 0, random.Uint32()*random.Uint32N(2))
	}
}

func TestAShapedElementOfAnyOtherLengthIsDamaged(t *testing.T) {
	e, stored := encode(&schema.Reading{
		Value: decimal(t, "7.5"), HasValue: true,
		Values: []schema.Field{{Name: "peak", Value: decimal(t, "300")}}, Attributes: []schema.Attribute{{Name: "quality", Value: "good"}},
	}, true, 5)
	shape, _ := ParseShape(stored)
	for n := 1; n <= len(e)+1; n++ {
		if _, err := (e + "x")[:n].Decode(shape); errors.Is(err, ErrDamaged) == (n == len(e)) {
			t.Errorf("%d of %d bytes: %v", n, len(e), err)
		}
	}
}

func TestNamesRoundTripAndSortAsTheirParts(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	series := func() (parts [3]string) {
		for range random.IntN(6) {
			parts[random.IntN(3)] += []string{"\x00", "\x01", "\x02", "_", "电"}[random.IntN(5)]
		}
		return parts
	}
	for range 5000 {
		a, b := series(), series()
		name := AppendName(nil, a[0], a[1], a[2])
		if site, meter, address := SplitName(string(name)); [3]string{site, meter, address} != a {
			t.Fatalf("%q came back as %q, %q, %q", a, site, meter, address)
		}
		want := cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1]), cmp.Compare(a[2], b[2]))
		if got := bytes.Compare(name, AppendName(nil, b[0], b[1], b[2])); got != want {
			t.Fatalf("the names of %q and %q compare as %d, want %d", a, b, got, want)
		}
	}
}
