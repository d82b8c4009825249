package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/schema"
)

const jsonSpace = " \t\r\n"

// eachRecord visits the objects of a body, which is an array of them or has one
// after another, and returns their number. An error says which one it is about.
func eachRecord(body []byte, visit func(record []byte) error) (int, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	start := bytes.TrimLeft(body, jsonSpace)
	if len(start) == 0 {
		return 0, errors.New("empty: the body has no record")
	}
	d := json.NewDecoder(bytes.NewReader(body))
	if start[0] == '[' {
		_, _ = d.Token() // that bracket
	}
	count := 0
	for record := json.RawMessage(nil); d.More(); count++ {
		at := int(d.InputOffset())
		err := d.Decode(&record)
		switch {
		case err != nil:
			err = fmt.Errorf("%s: invalid JSON: %w", schema.ReasonMalformed, err)
		case record[0] != '{':
			err = fmt.Errorf("%s: %.80q is not a JSON object", schema.ReasonMalformed, record)
		default:
			err = visit(record)
		}
		if err != nil {
			at = len(body) - len(bytes.TrimLeft(body[at:], jsonSpace+","))
			return count, fmt.Errorf("record %d (line %d): %w", count+1, 1+bytes.Count(body[:at], []byte("\n")), err)
		}
	}
	if start[0] == '[' {
		if _, err := d.Token(); err != nil {
			return count, fmt.Errorf("%s: the array is not closed after record %d", schema.ReasonMalformed, count)
		}
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return count, fmt.Errorf("%s: stray text follows record %d", schema.ReasonMalformed, count)
	}
	return count, nil
}

// decoders read posted records. They are for one request at a time.
type decoders struct {
	rules         schema.Rules
	plain, mapped *schema.Decoder
}

func newDecoders(rules schema.Rules, n int) (chan *decoders, error) {
	if onUnknown := rules.OnUnknownField; onUnknown != nil {
		var reported sync.Map // each Decoder bounds how many it adds
		rules.OnUnknownField = func(name string) {
			if _, again := reported.LoadOrStore(name, true); !again {
				onUnknown(name)
			}
		}
	}
	plainRules := rules
	plainRules.UsageFields, plainRules.ReadingFields = nil, nil
	idle := make(chan *decoders, n)
	for range n {
		plain, plainErr := schema.NewDecoder(plainRules)
		mapped, mappedErr := schema.NewDecoder(rules)
		if err := errors.Join(plainErr, mappedErr); err != nil {
			return nil, err
		}
		idle <- &decoders{rules, plain, mapped}
	}
	return idle, nil
}

// jsonRecords returns the records of a JSON body. mapping is nil if they have no input.
func (d *decoders) jsonRecords(usage bool, body []byte, mapping *schema.Mapping, now int64) (postedRecords, error) {
	fields := d.rules.ReadingFields
	if usage {
		fields = d.rules.UsageFields
	}
	plain, plainErr := d.plain.NewMessageReader(usage, mapping)
	mapped, mappedErr := d.mapped.NewMessageReader(usage, nil)
	return func(visit func(*schema.Reading, *schema.Usage) error) (remarks postRemarks, err error) {
		_, err = eachRecord(body, func(object []byte) (failed error) {
			reader := plain
			if mapping == nil && usesNamesOf(fields, object) {
				reader = mapped
			}
			reader.Read(nil, object, now, now, func(record *schema.Record) {
				switch {
				case failed != nil:
				case errors.Is(record.Err, schema.ErrFiltered):
					remarks.Filtered++
				case record.Err != nil:
					failed = record.Err
				default:
					failed = visit(record.Reading, record.Usage)
				}
			})
			return failed
		})
		return remarks, err
	}, errors.Join(plainErr, mappedErr)
}

// usesNamesOf reports whether a record uses any name from fields, and so is to be read by them.
// This lets a user post both a topic's own field names and the documented ones. Trying one
// decoder and then the other would not be safe, because either can succeed while it ignores a
// time or a count.
func usesNamesOf(fields map[string][]string, record []byte) bool {
	if len(fields) == 0 {
		return false
	}
	for name := range gjson.ParseBytes(record).ForEach {
		for field, paths := range fields {
			for _, path := range paths {
				if !strings.EqualFold(path, field) && strings.HasPrefix(strings.ToLower(path)+".", strings.ToLower(name.Str)+".") {
					return true
				}
			}
		}
	}
	return false
}
