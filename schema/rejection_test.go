package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type fault struct {
	record  string
	reason  Reason
	mention string
}

func TestUsageReasons(t *testing.T) {
	d := decoder(t, Rules{})
	for _, f := range []fault{
		{"", ReasonEmpty, ""},
		{"\uFEFF \n", ReasonEmpty, ""},
		{"not json", ReasonMalformed, "not json"},
		{"hi", ReasonMalformed, "hi"},
		{`[{"key":"a"}]`, ReasonMalformed, "array"},
		{`"{\"key\":\"a\"}"`, ReasonMalformed, "twice"},
		{`{"key":"a"`, ReasonMalformed, "unexpected end"},
		{"\n" + `{"key":"a"`, ReasonMalformed, "unexpected end"},
		{`{"key":"a"}{"key":"b"}`, ReasonMalformed, "byte 12"},
		{"\x00\x00\x00\x00\x01\x08", ReasonMalformed, "Schema Registry"},
		{"\x12\x01a\x1a\x017", ReasonMalformed, "count"},
		{"\x12\x01\xff", ReasonMalformed, "UTF-8"},
		{`{"key":"a","count":-1}`, ReasonBadValue, "count"},
		{`{"key":"a","count":1.5}`, ReasonBadValue, "count"},
		{`{"key":"a","count":1000000000001}`, ReasonBadValue, "count"},
		{"\x12\x01a\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", ReasonBadValue, "count"},
		{`{"key":"a","KEY":"b"}`, ReasonBadValue, "twice"},
		{`{"counts":{"a":1,"b":1,"a":2}}`, ReasonBadValue, "twice"},
		{`{"counts":[1]}`, ReasonBadValue, "counts"},
		{`{"key":{}}`, ReasonBadValue, "key"},
		{`{"key":true}`, ReasonBadValue, "key"},
		{"{\"key\":\"caf\xe9\"}", ReasonBadValue, "UTF-8"},
		{`{"key":"\ud83d"}`, ReasonBadValue, "surrogate"},
		{`{"counts":{"\ude00\ud83d":1}}`, ReasonBadValue, "surrogate"},
		{`{"gauges":{"g":"NaN"}}`, ReasonBadValue, "finite"},
		{`{"gauges":{"g":1e999}}`, ReasonBadValue, "finite"},
		{`{"key":"a","category":"a:b"}`, ReasonBadValue, "category"},
		{`{"key":"a","time":"soon"}`, ReasonBadTime, "time"},
		{`{"count":2}`, ReasonMissingField, "key"},
		{`{"count":2,"counts":{"a":1}}`, ReasonMissingField, "key"},
		{`{"counts":{"":1}}`, ReasonMissingField, "key"},
		{`{}`, ReasonMissingField, "key"},
	} {
		_, err := d.Usage([]byte(f.record), now, now)
		wantRejection(t, f.record, err, f.reason, f.mention)
	}
	for _, record := range []string{`{"key":"a"}`, "\x12\x01a"} {
		_, err := d.Usage([]byte(record), -1, now)
		wantRejection(t, record, err, ReasonMissingField, "time")
	}
}

func TestReadingReasons(t *testing.T) {
	d := decoder(t, Rules{})
	const start = `{"site":"s","time":"2026-03-08"`
	for _, f := range []fault{
		{`{"time":"2026-03-08","value":1}`, ReasonMissingField, "site"},
		{`{"site":"s","value":1}`, ReasonMissingField, "time"},
		{"\x0a\x01s\x2a\x011", ReasonMissingField, "time"},
		{"\x0a\x01s\x22\x07\x08\x80\x80\x80\x80\x80\x40\x2a\x011", ReasonBadTime, "time"},
		{start + `,"value":null,"values":{}}`, ReasonMissingField, "value"},
		{start + `,"values":{"peak":"x"}}`, ReasonBadValue, "peak"},
		{start + `,"values":{"a":1,"a":2}}`, ReasonBadValue, "twice"},
		{start + `,"attributes":{"a":1,"a":2}}`, ReasonBadValue, "twice"},
		{start + `,"attributes":{"a":[]}}`, ReasonBadValue, "attributes"},
		{start + ",\"attributes\":{\"a\":\"\xff\"}}", ReasonBadValue, "UTF-8"},
		{start + `,"erase":"maybe"}`, ReasonBadValue, "erase"},
	} {
		_, err := d.Reading([]byte(f.record), now, now)
		wantRejection(t, f.record, err, f.reason, f.mention)
	}
	err := d.CheckReading(&Reading{Site: []byte("s"), Time: now, HasValue: true, Value: NewDecimal(1, 39)}, now)
	wantRejection(t, "a built value", err, ReasonBadValue, "magnitude")
}

func TestLimits(t *testing.T) {
	d := decoder(t, Rules{})
	members := func(n int) string {
		list := make([]string, n)
		for i := range list {
			list[i] = fmt.Sprintf(`"%x":1`, i)
		}
		return strings.Join(list, ",")
	}
	x := func(n int) string { return strings.Repeat("x", n) }
	usage := func(fields string) error { _, err := d.Usage([]byte("{"+fields+"}"), now, now); return err }
	reading := func(fields string) error {
		_, err := d.Reading([]byte(`{"meter":"m","time":20260308,"value":1,`+fields+"}"), now, now)
		return err
	}
	for _, test := range []struct {
		mention string
		limit   int
		decode  func(n int) error
	}{
		{"bytes", 1 << 20, func(n int) error { return usage(`"key":"a"` + strings.Repeat(" ", n-11)) }},
		{"more than", 10_000, func(n int) error { return usage(`"key":"a","counts":{` + members(n-1) + "}") }},
		{"nested", 32, func(n int) error {
			return usage(`"key":"a","x":` + strings.Repeat("[", n-1) + "\"[\"" + strings.Repeat("]", n-1))
		}},
		{"category", 64, func(n int) error { return usage(`"key":"a","category":"` + strings.Repeat("配", n) + `"`) }},
		{"key", 1024, func(n int) error { return usage(`"key":"` + x(n) + `"`) }},
		{"address", 256, func(n int) error { return reading(`"address":"` + x(n) + `"`) }},
		{"values", 32, func(n int) error { return reading(`"values":{` + members(n) + "}") }},
		{"attributes", 32, func(n int) error { return reading(`"attributes":{` + members(n) + "}") }},
		{"attributes", 4096, func(n int) error { return reading(`"attributes":{"a":"` + x(n-1) + `"}`) }},
	} {
		if err := test.decode(test.limit); err != nil {
			t.Errorf("%s at %d: %v", test.mention, test.limit, err)
		}
		for _, n := range []int{test.limit + 1, test.limit * 10} {
			wantRejection(t, fmt.Sprint(test.mention, n), test.decode(n), ReasonTooLarge, test.mention)
		}
	}
}

// FuzzRecord holds every input to a clean rejection, or to a record that survives re-publishing.
func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"key":"a\ud83d\ude00","count":2,"time":1772935200,"counts":{"b":1},"gauges":{"g":1.5},"category":"API"}`))
	f.Add([]byte(`{"site":"s","m":{"a":1},"b":2,"time":"2026-03-08","value":1.5,"values":{"a":"1"},"attributes":{"q":"x"}}`))
	f.Add(marshal(f, commonEvent))
	f.Add(append([]byte{0, 0, 0, 0, 1, 2, 2}, marshal(f, commonReading)...))
	d := decoder(f, Rules{ReadingFields: map[string][]string{"meter": {"m.a", "b"}}})
	f.Fuzz(func(t *testing.T, record []byte) {
		u, usageErr := d.Usage(record, now, now)
		if usageErr == nil {
			wantUsage(t, d, string(record), showUsage(u, nil))
		}
		r, readingErr := d.Reading(record, now, now)
		if readingErr == nil {
			wantReading(t, d, string(record), showReading(r, nil))
		}
		for _, err := range []error{usageErr, readingErr} {
			if r, ok := errors.AsType[*Rejection](err); ok && slices.Contains(Reasons(), r.Reason) {
				wantRejection(t, string(record), err, r.Reason, "")
			} else if err != nil {
				t.Fatalf("%q: %v is not a rejection", record, err)
			}
		}
		wantSameAsLibrary(t, d, record)
	})
}
