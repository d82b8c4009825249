package schema

import (
	"reflect"
	"testing"
)

// The records here are spelled as the released Java and Python clients spell them.

func TestClientsUsesAreReadTheSameUnderAnyMapping(t *testing.T) {
	for _, fields := range []map[string][]string{
		{"category": {"type"}, "key": {"subject"}},
		{"time": {"meta.ts"}},
		{"counts": {"hits"}, "gauges": {"levels"}},
		{"category": {"category"}, "time": {"ts"}},
		{"key": {"category", "key"}},
		{"category": {"app"}, "key": {"category"}},
	} {
		plain, mapped := decoder(t, Rules{}), decoder(t, Rules{UsageFields: fields})
		for _, record := range []string{
			`{"category":"flags","time":"2026-03-01T10:00:00Z","counts":{"a":2}}`,
			`{"category":"flags","time":"2026-03-01T10:00:00.000+00:00","gauges":{"g":1.5}}`,
		} {
			want, err := plain.Usage([]byte(record), now, now)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := mapped.Usage([]byte(record), now, now); err != nil || !reflect.DeepEqual(got.Event(), want.Event()) {
				t.Errorf("under %v, %s gave %v, %v", fields, record, got, err)
			}
		}
	}
}

func TestClientsReadingsAreReadTheSameUnderAnyMapping(t *testing.T) {
	for _, fields := range []map[string][]string{
		{"site": {"device"}, "time": {"ts"}},
		{"value": {"data.kwh"}, "erase": {"deleted"}, "attributes": {"tags"}},
		{"value": {"values.peak"}},
		{"site": {"meter"}, "meter": {"site"}},
		{"meter": {"meter", "address"}},
	} {
		plain, mapped := decoder(t, Rules{}), decoder(t, Rules{ReadingFields: fields})
		for key, record := range map[string]string{
			"1:S1:M0:": `{"site":"S","meter":"M","address":"","time":"2026-03-01T00:00:00Z","value":"1","values":{"peak":"2"},"attributes":{"q":"x"}}`,
			"0:1:M0:":  `{"meter":"M","time":"2026-03-01T00:00:00.000+00:00","erase":true}`,
		} {
			want, err := plain.Reading([]byte(record), now, now)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := mapped.KeyedReading([]byte(key), []byte(record), now, now); err != nil || !reflect.DeepEqual(got.Message(), want.Message()) {
				t.Errorf("under %v, %s gave %v, %v", fields, record, got, err)
			}
		}
	}
}

func TestATopicsOwnRecordsKeepTheMapping(t *testing.T) {
	d := decoder(t, Rules{
		UsageFields:   map[string][]string{"category": {"type"}, "key": {"subject"}},
		ReadingFields: map[string][]string{"site": {"meter"}, "meter": {"site"}},
	})
	wantUsage(t, d, `{"type":"flags","subject":"a","category":"other"}`, "flags 2026-03-08T02:00:00Z a+1")
	wantUsage(t, d, `{"subject":"a","category":"other"}`, "config 2026-03-08T02:00:00Z a+1")
	wantUsage(t, d, `{"category":"other","counts":{"a":1},"host":"h"}`, "config 2026-03-08T02:00:00Z a+1")
	wantUsage(t, d, `{"category":"flags","key":"a"}`, "flags 2026-03-08T02:00:00Z a+1")
	wantReading(t, d, `{"site":"m","meter":"s","address":"","time":"2026-03-01T00:00:00Z","value":"1"}`, "s/m/ 2026-03-01T00:00:00Z 1")

	d = decoder(t, Rules{UsageFields: map[string][]string{"key": {"category", "key"}, "count": {"hits"}}})
	wantUsage(t, d, `{"category":"shop","key":"a"}`, "shop 2026-03-08T02:00:00Z shop:a+1")
}
