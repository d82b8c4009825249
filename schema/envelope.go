package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"unsafe"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/emptypb"
)

// frameBytes is the length of the prefix that Schema Registry's serializers add: a zero byte,
// with which neither JSON nor protobuf can start, and a schema ID.
const frameBytes = 5

// unwrap removes any Schema Registry prefix from a record and returns its body. The body is
// either a valid JSON object, or presumed to be protobuf.
func unwrap(value []byte) (body []byte, isJSON bool, err error) {
	if len(value) > MaxRecordBytes {
		return nil, false, reject(ReasonTooLarge, "the record has %d bytes, and the limit is %d", len(value), MaxRecordBytes)
	}
	framed := len(value) >= frameBytes && value[0] == 0
	if framed {
		value = value[frameBytes:]
	}
	start := jsonStart(value)
	if len(start) == 0 {
		return nil, false, emptyRecord()
	}
	if start[0] == '{' {
		err := checkJSON(start)
		// Protobuf can look like JSON: the tag of field 1 is a line feed, and a length of 123
		// is "{". Such a record is taken for protobuf if it parses only as that.
		if err == nil || framed || value[0] != '\n' || Unmarshal(value, &emptypb.Empty{}) != nil {
			return start, true, err
		}
	}
	if framed {
		value, err = skipMessageIndexes(value)
	}
	return value, false, err
}

func emptyRecord() error { return reject(ReasonEmpty, "the record has no content") }

// jsonStart returns value without its byte order mark and leading white space.
func jsonStart(value []byte) []byte {
	if len(value) > 0 && value[0] == 0xEF {
		value = bytes.TrimPrefix(value, []byte("\uFEFF"))
	}
	for len(value) > 0 && isSpace(value[0]) {
		value = value[1:]
	}
	return value
}

// skipMessageIndexes drops the list by which the frame names a message of its
// schema: a count and that many indexes, all as zigzag varints.
func skipMessageIndexes(value []byte) ([]byte, error) {
	for i, count := int64(0), int64(0); i <= count; i++ {
		n, size := binary.Varint(value)
		if size <= 0 || n < 0 {
			return nil, reject(ReasonMalformed, "after the Schema Registry ID comes neither a JSON object nor protobuf's message indexes")
		}
		if i == 0 {
			count = n
		}
		value = value[size:]
	}
	if len(value) == 0 {
		return nil, emptyRecord()
	}
	return value, nil
}

func checkJSON(body []byte) error {
	if tooDeep(body) { // first, since validation recurses
		return reject(ReasonTooLarge, "the JSON is nested more than %d deep", maxDepth)
	}
	if gjson.ValidBytes(body) {
		return nil
	}
	// Only encoding/json can say what is wrong.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		// Python and others write these bare, though JSON has no such numbers.
		for _, word := range []string{"NaN", "Infinity"} {
			if bytes.HasPrefix(body[max(syntax.Offset-1, 0):], []byte(word)) {
				return reject(ReasonBadValue, "%s at byte %d is not a finite number: %s", word, syntax.Offset, quote(body))
			}
		}
		return reject(ReasonMalformed, "invalid JSON at byte %d: %v", syntax.Offset, syntax)
	}
	return reject(ReasonMalformed, "invalid JSON: %s", quote(body))
}

func tooDeep(body []byte) bool {
	if bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")) <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(body) && depth <= maxDepth; i++ {
		switch c := body[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > maxDepth
}

// unreadable returns the rejection for a body that is neither JSON nor protobuf.
func unreadable(body []byte, cause string) error {
	switch {
	case bytes.HasPrefix(jsonStart(body), []byte("[")):
		return reject(ReasonMalformed, "not one record, nor a valid JSON array of records: %s", quote(body))
	case bytes.HasPrefix(jsonStart(body), []byte(`"{`)):
		return reject(ReasonMalformed, "a JSON string is not a record; the object was probably encoded twice: %s", quote(body))
	}
	return reject(ReasonMalformed, "neither a JSON object nor protobuf (%s): %s", cause, quote(body))
}

// stringOf and bytesOf change the type without a copy. Nothing writes through either.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
