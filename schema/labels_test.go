package schema

import (
	"strings"
	"testing"
	"time"
)

const plainUse = "config 2026-03-08T02:00:00Z a+1"

// protobufUses has a use of the key a that takes the quick path, and one that needs the library.
var protobufUses = []string{"\x12\x01a", "\x2a\x05\x0a\x01a\x10\x01"}

func TestLabelsAreReadUnlessTheRulesIgnoreThem(t *testing.T) {
	for want, rules := range map[string]Rules{
		" by shop/prod#7": {DedupeWindow: time.Hour},
		" by shop/prod#":  {},
		" by /#7":         {DedupeWindow: time.Hour, IgnoreReaders: true},
		"":                {IgnoreReaders: true},
	} {
		d := decoder(t, rules)
		wantUsage(t, d, `{"key":"a","Service":"shop","env":"prod","id":7}`, plainUse+want)
		for _, use := range protobufUses {
			wantUsage(t, d, use+"\x3a\x04shop\x42\x04prod\x4a\x017", plainUse+want)
		}
		wantUsage(t, d, `{"key":"a"}`, plainUse)
	}
}

func TestAnUnfitServiceIsIgnored(t *testing.T) {
	d, longest := decoder(t, Rules{}), strings.Repeat("s", MaxServiceBytes)
	wantUsage(t, d, `{"key":"a","service":"`+longest+`"}`, plainUse+" by "+longest+"/#")
	for _, value := range []string{`7`, `true`, `{"name":"x"}`, `["x"]`, `"\ud800"`, `"s` + longest + `"`, `"x","service":"y","service":"z"`} {
		wantUsage(t, d, `{"key":"a","env":"prod","service":`+value+`}`, plainUse+" by /prod#")
		wantUsage(t, d, `{"key":"a","env":`+strings.ReplaceAll(value, "service", "env")+`}`, plainUse)
	}
	for _, use := range protobufUses {
		for _, field := range []string{"\x38\x01", "\x3a\x01\xff", "\x3a\x81\x02s" + longest} {
			wantUsage(t, d, use+field+"\x42\x04prod", plainUse+" by /prod#")
		}
	}
}

func TestAnUnfitIDRejectsItsRecordOnlyWithAWindow(t *testing.T) {
	without, with := decoder(t, Rules{}), decoder(t, Rules{DedupeWindow: time.Hour})
	for record, reason := range map[string]Reason{
		`{"key":"a","id":{"n":1}}`:       ReasonBadValue,
		`{"key":"a","id":"1","id":"2"}`:  ReasonBadValue,
		protobufUses[0] + "\x48\x01":     ReasonMalformed,
		protobufUses[0] + "\x4a\x01\xff": ReasonMalformed,
	} {
		wantUsage(t, without, record, plainUse)
		_, err := with.Usage([]byte(record), now, now)
		wantRejection(t, record, err, reason, "id")
	}
}

func TestLabelsUnderAMapping(t *testing.T) {
	d := decoder(t, Rules{DedupeWindow: time.Hour, UsageFields: map[string][]string{"service": {"app.name"}, "env": {"stage"}, "id": {"host", "n"}}})
	wantUsage(t, d, `{"key":"a","app":{"name":"shop"},"stage":"prod","host":"h","n":1}`, plainUse+" by shop/prod#h:1")
	wantUsage(t, d, `{"key":"a","stage":"prod","stage":"test"}`, plainUse)

	d = decoder(t, Rules{DedupeWindow: time.Hour, UsageFields: map[string][]string{"key": {"id"}, "category": {"service"}}})
	wantUsage(t, d, `{"id":"a","service":"config"}`, plainUse+" by config/#")
	wantUsage(t, d, `{"category":"config","time":1772935200,"service":"shop","counts":{"a":1},"id":"7"}`, plainUse+" by shop/#7")
}
