package schema

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

var (
	instant       = &timestamppb.Timestamp{Seconds: now / 1000, Nanos: 123456789}
	commonEvent   = &UsageEvent{Category: "config", Key: "checkout.timeout", Count: new(uint64(3)), Time: instant}
	commonReading = &MeterReading{Site: "S1", Meter: "M1", Address: "310115", Time: instant, Value: "15630.4"}
)

func marshal(t testing.TB, message generatedMessage) []byte {
	t.Helper()
	value, err := Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// wantSameAsLibrary reports whether the hand-written path accepted the body.
func wantSameAsLibrary(t testing.TB, d *Decoder, body []byte) (accepted bool) {
	t.Helper()
	if d.usageFromWire(body, now) && d.CheckUsage(&d.usage, now) == nil {
		got, err := showUsage(&d.usage, nil), d.usageFromProtobuf(body, now)
		if err == nil {
			err = d.CheckUsage(&d.usage, now)
		}
		if want := showUsage(&d.usage, err); got != want {
			t.Fatalf("%q:\n got %s\nwant %s", body, got, want)
		}
		accepted = true
	}
	if d.readingFromWire(body) && d.CheckReading(&d.reading, now) == nil {
		got, err := showReading(&d.reading, nil), d.readingFromProtobuf(body)
		if err == nil {
			err = d.CheckReading(&d.reading, now)
		}
		if want := showReading(&d.reading, err); got != want {
			t.Fatalf("%q:\n got %s\nwant %s", body, got, want)
		}
		accepted = true
	}
	return accepted
}

func TestWireAgreesWithLibrary(t *testing.T) {
	d, random := decoder(t, Rules{DedupeWindow: time.Hour}), rand.New(rand.NewPCG(5, 6))
	name := func() string { return []string{"", "a", "配置", "checkout"}[random.IntN(4)] }
	key := func() string { return strings.Repeat("k", 1+random.IntN(200)) }
	mutantsAccepted := 0
	for range 10_000 {
		at := &timestamppb.Timestamp{Seconds: now/1000 - random.Int64N(1e9), Nanos: random.Int32N(1e9) * random.Int32N(2)}
		event := &UsageEvent{Category: name(), Key: key()}
		if random.IntN(2) == 0 {
			event.Count = new(random.Uint64N(MaxCount) >> random.IntN(45))
		}
		if random.IntN(2) == 0 {
			event.Time = at
		}
		if random.IntN(2) == 0 {
			event.Service, event.Env, event.Id = name(), name(), name()
		}
		reading := &MeterReading{Site: name(), Meter: key(), Address: name(), Time: at, Value: randomNumber(random), Erase: random.IntN(9) == 0}
		for _, body := range [][]byte{marshal(t, event), marshal(t, reading)} {
			if !wantSameAsLibrary(t, d, body) {
				t.Fatalf("%q missed the quick path", body)
			}
			for range 4 {
				i, noise := random.IntN(len(body)+1), byte(random.Uint32())
				if random.IntN(2) == 0 { // most of the structure is at the end
					i = max(0, len(body)-random.IntN(24))
				}
				mutant := [][]byte{
					body[:i],
					slices.Concat(body, body[i:]),
					slices.Concat(body[:i], []byte{noise}, body[i:]),
					slices.Concat(body[:i], []byte{noise}, body[min(i+1, len(body)):]),
					{tagKey, 1, noise, byte(random.Uint32()), byte(random.IntN(3))},
				}[random.IntN(5)]
				if wantSameAsLibrary(t, d, mutant) {
					mutantsAccepted++
				}
			}
		}
	}
	if mutantsAccepted < 1000 {
		t.Errorf("only %d mutants were compared", mutantsAccepted)
	}
}

func TestProtobufThatStartsLikeJSON(t *testing.T) {
	d := decoder(t, Rules{})
	for _, site := range []string{
		strings.Repeat("x", '{'), strings.Repeat("{", '{'), strings.Repeat("{", ' '), `{"site":"x"} `, `{"a":"b"}`, strings.Repeat(" ", '\n'),
	} {
		wantReading(t, d, string(marshal(t, &MeterReading{Site: site, Time: instant, Value: "1"})), site+"// 2026-03-08T02:00:00.123Z 1")
	}
	category := strings.Repeat("配", '{'/3)
	wantUsage(t, d, string(marshal(t, &UsageEvent{Category: category, Key: "k"})), category+" 2026-03-08T02:00:00Z k+1")
}

func TestFramingAndUnknownFields(t *testing.T) {
	var unknown []string
	d := decoder(t, Rules{OnUnknownField: func(name string) { unknown = append(unknown, name) }})
	const id, field15 = "\x00\x00\x00\x00\x7b", "\x78\x01"
	for _, frame := range []string{"", id + "\x00", id + "\x02\x02", id + "\x0a\x20\x00\x00\x00\x80\x01"} {
		for _, extra := range []string{"", field15} {
			wantUsage(t, d, frame+string(marshal(t, commonEvent))+extra, "config 2026-03-08T02:00:00.123Z checkout.timeout+3")
			wantReading(t, d, frame+string(marshal(t, commonReading))+extra, "S1/M1/310115 2026-03-08T02:00:00.123Z 15630.4")
		}
	}
	if !slices.Equal(unknown, []string{"protobuf field 15"}) {
		t.Errorf("unknown fields: %q", unknown)
	}
}

func TestCommonRecordsDoNotAllocate(t *testing.T) {
	d, event, reading := decoder(t, Rules{}), marshal(t, commonEvent), marshal(t, commonReading)
	row := Reading{Site: []byte("s"), Time: now, Values: []Field{{Name: "b"}, {Name: "a"}}, Attributes: []Attribute{{"q", "ok"}}}
	allocations := testing.AllocsPerRun(10, func() {
		_, usageErr := d.Usage(event, now, now)
		_, readingErr := d.Reading(reading, now, now)
		if rowErr := d.CheckReading(&row, now); usageErr != nil || readingErr != nil || rowErr != nil {
			t.Fatal(usageErr, readingErr, rowErr)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkDecode(b *testing.B) {
	d, event, reading := decoder(b, Rules{}), marshal(b, commonEvent), marshal(b, commonReading)
	eventJSON := []byte(`{"key":"checkout.timeout","time":"2026-03-08T10:00:00+08:00"}`)
	readingJSON := []byte(`{"site":"S1","meter":"M1","address":"310115","time":"2026-03-08","value":15630.4}`)
	run := func(name string, decode func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := decode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("usage/protobuf", func() error { _, err := d.Usage(event, now, now); return err })
	run("usage/library", func() error { return Unmarshal(event, new(UsageEvent)) })
	run("usage/json", func() error { _, err := d.Usage(eventJSON, now, now); return err })
	run("reading/protobuf", func() error { _, err := d.Reading(reading, now, now); return err })
	run("reading/library", func() error { return Unmarshal(reading, new(MeterReading)) })
	run("reading/json", func() error { _, err := d.Reading(readingJSON, now, now); return err })
}
