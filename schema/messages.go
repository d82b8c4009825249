package schema

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxMessageRecords is how many records one array, or one message of JSON Lines, may hold.
const MaxMessageRecords = 20_000

// ErrFiltered says that the mapping leaves a record out. The record is not at fault.
var ErrFiltered = errors.New("filtered")

// Record is what became of one record of a message. It is valid until the visit returns.
type Record struct {
	// Usage or Reading is set unless there is an Err.
	Usage   *Usage
	Reading *Reading
	// Err is a [*Rejection] or ErrFiltered.
	Err error
	// Subjects say which data lacks a rejected record.
	Subjects []Subject
}

// MessageReader reads the messages of one topic, each of which may hold several records. It is
// not safe for concurrent use, nor for use at the same time as its Decoder.
type MessageReader struct {
	decoder *Decoder
	usage   bool
	input   *inputReader // nil if the records follow the documented format

	// The rest is about the present message.
	key        []byte
	stamp, now int64
	record     Record
	// several says that the records are numbered in messages. visited counts them, and rejections
	// those of them that were rejected.
	several             bool
	visited, rejections int
	rejected            [][]byte // the documents with a rejected record, cut down to those records
	isArray             bool
}

// NewMessageReader returns a reader of usage records or of readings. If mapping is nil, it reads
// records as [Decoder.Usage] and [Decoder.KeyedReading] do. Its errors are as for [Decoder.NewMapper].
func (d *Decoder) NewMessageReader(usage bool, mapping *Mapping) (r *MessageReader, err error) {
	r = &MessageReader{decoder: d, usage: usage}
	if mapping != nil {
		if r.input, err = newInputReader(r, *mapping); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Read judges each record of a message on its own, and visits them in order. It visits at least
// one. stamp and now are as for [Decoder.Usage].
func (r *MessageReader) Read(key, value []byte, stamp, now int64, visit func(*Record)) {
	r.key, r.stamp, r.now = key, stamp, now
	r.several, r.visited, r.rejections, r.rejected = false, 0, 0, r.rejected[:0]
	if r.input == nil && r.decode(value) {
		visit(&r.record)
		return
	}
	documents, err := r.split(value)
	switch {
	case err != nil:
		r.emit(Record{Err: err, Subjects: []Subject{r.everything()}}, visit)
	case documents == nil:
		r.readDocument(value, visit)
	case len(documents) == 0:
		r.emit(Record{Err: ErrFiltered}, visit)
	}
	for _, document := range documents {
		r.several = true
		before := r.rejections
		if !bytes.HasPrefix(document, []byte("{")) {
			r.rejectUnnamed(reject(ReasonMalformed, "%s is not a JSON object", quote(document)), visit)
		} else {
			document = r.readDocument(document, visit)
		}
		if r.rejections > before {
			r.rejected = append(r.rejected, document)
		}
	}
}

// Rejected returns the last message with only its rejected records, so that the others do not
// count twice if it is mended and sent again. value is that message.
func (r *MessageReader) Rejected(value []byte) []byte {
	switch {
	case r.rejections == 0:
		return nil
	case r.rejections == r.visited:
		return value
	case len(r.rejected) == 0:
		return r.input.rejected
	case r.isArray:
		return fmt.Appendf(nil, "[%s]", bytes.Join(r.rejected, []byte(",")))
	}
	return bytes.Join(r.rejected, []byte("\n"))
}

// split returns the documents of a message that is a JSON array or JSON Lines, and nil for any other.
func (r *MessageReader) split(value []byte) (documents [][]byte, err error) {
	if len(value) > MaxRecordBytes {
		return nil, nil
	}
	if len(value) >= frameBytes && value[0] == 0 {
		value = value[frameBytes:]
	}
	value = trimSpace(jsonStart(value))
	if r.isArray = bytes.HasPrefix(value, []byte("[")); r.isArray {
		documents = splitArray(value)
	} else {
		documents = splitLines(value)
	}
	if len(documents) > MaxMessageRecords {
		return nil, tooManyRecords()
	}
	return documents, nil
}

func tooManyRecords() error {
	return reject(ReasonTooLarge, "more than %d records in one message; send smaller batches", MaxMessageRecords)
}

func splitArray(value []byte) [][]byte {
	if checkJSON(value) != nil {
		return nil
	}
	documents, hasObject := [][]byte{}, false
	for _, element := range gjson.Parse(stringOf(value)).ForEach {
		hasObject = hasObject || element.IsObject()
		if documents = append(documents, bytesOf(element.Raw)); len(documents) > MaxMessageRecords {
			break
		}
	}
	if len(documents) > 0 && !hasObject {
		return nil
	}
	return documents
}

// splitLines must not take a damaged document of several lines for JSON Lines, or an object
// inside it could pass for a record. So either the first line is valid, or all look like objects.
func splitLines(value []byte) (lines [][]byte) {
	first, _, several := bytes.Cut(value, []byte("\n"))
	if !several || value[0] != '{' {
		return nil
	}
	firstIsValid := checkJSON(first) == nil
	for line := range bytes.Lines(value) {
		if line = trimSpace(line); len(line) == 0 {
			continue
		}
		if !firstIsValid && (line[0] != '{' || strings.IndexByte("{[,:", line[len(line)-1]) >= 0) {
			return nil
		}
		if lines = append(lines, line); len(lines) > MaxMessageRecords {
			break
		}
	}
	return lines
}

// decode reads one record that follows the documented format, and reports whether it is sound.
func (r *MessageReader) decode(value []byte) bool {
	record := &r.record
	if record.Subjects = nil; r.usage {
		record.Usage, record.Err = r.decoder.Usage(value, r.stamp, r.now)
	} else {
		record.Reading, record.Err = r.decoder.KeyedReading(r.key, value, r.stamp, r.now)
	}
	return record.Err == nil
}

// readDocument reads a message, or one element or line of it. It returns the document with only
// its rejected records, if it had any.
func (r *MessageReader) readDocument(document []byte, visit func(*Record)) []byte {
	if r.input != nil {
		return r.input.read(document, visit)
	}
	if r.several && r.decode(document) {
		r.emit(r.record, visit)
		return nil
	}
	record := Record{Err: adviseInput(r.record.Err, document, r.usage)}
	switch {
	case document == nil && r.key != nil: // A tombstone is a message to Kafka's cleaner, and holds no data.
	case r.usage:
		record.Subjects = r.decoder.UsageSubjects(document, r.stamp, r.now)
	default:
		record.Subjects = r.decoder.ReadingSubjects(document, r.stamp, r.now)
	}
	r.emit(record, visit)
	return document
}

func (r *MessageReader) emit(record Record, visit func(*Record)) {
	r.visited++
	if record.Err != nil && !errors.Is(record.Err, ErrFiltered) {
		r.rejections++
		if r.several {
			record.Err = inField(fmt.Sprintf("record %d", r.visited), record.Err)
		}
	}
	r.record = record
	visit(&r.record)
}

func (r *MessageReader) arrival() int64 { return arrivalTime(r.stamp, r.now) }

// rejectUnnamed rejects something that may not have been a record at all.
func (r *MessageReader) rejectUnnamed(err error, visit func(*Record)) {
	r.emit(Record{Err: err, Subjects: r.decoder.limitSubjects(nil, !r.usage, r.arrival())}, visit)
}

// everything is the subject of records that may have been about any key or series, at any time.
func (r *MessageReader) everything() Subject {
	return Subject{IsReading: !r.usage, Until: r.decoder.endOfDay(r.arrival())}
}
