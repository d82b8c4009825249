package schema

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// changeEventIn returns the event in a message of Debezium, which may also hold its schema.
func changeEventIn(message gjson.Result) gjson.Result {
	if payload := message.Get("payload"); payload.Exists() && message.Get("schema").Exists() {
		return payload
	}
	return message
}

func isTombstone(document []byte) bool {
	text := string(trimSpace(document[:min(len(document), 64)]))
	return text == "" && len(document) <= 64 || text == "null" || text == `{"schema":null,"payload":null}`
}

// readChange visits the records of a change event: an erase of the reading that the old row was,
// if that is gone, and then the new row.
func (in *inputReader) readChange(message gjson.Result, visit func(*Record)) {
	r, m := in.message, in.mapper
	event := changeEventIn(message)
	op, after := event.Get("op").Str, event.Get("after")
	switch {
	case event.Type == gjson.Null || op == "m" || op == "d" && m.usage:
		// A tombstone or a log message holds no row. Uses stay counted when their log is cleared out.
		r.emit(Record{Err: ErrFiltered}, visit)
		return
	case op == "t":
		err := reject(ReasonBadValue, "op: the table was truncated, and the event does not say which rows it had; use DELETE in place of TRUNCATE")
		r.emit(Record{Err: err, Subjects: []Subject{r.everything()}}, visit)
		return
	case op != "d" && (op != "c" && op != "r" && op != "u" || !after.IsObject()):
		r.rejectUnnamed(reject(ReasonMalformed, "format is debezium, but this is no change event with an op and its row; "+
			"turn off any transform that unwraps events: %s", quote(message.Raw)), visit)
		return
	}
	columns := message.Get(`schema.fields.#(field=="after").fields`)
	in.fillRow(m.Cells, after, columns)
	if op == "c" || op == "r" {
		r.emit(in.judge(), visit)
		return
	}
	in.fillRow(in.outer, event.Get("before"), columns)
	if m.usage {
		r.emit(in.judgeChangedUse(), visit)
		return
	}
	if record, found := in.judgeOldRow(event, op == "d"); found {
		r.emit(record, visit)
	}
	if op == "u" {
		r.emit(in.judge(), visit)
	}
}

// KeyKeepsOrder reports whether all the change events of one reading have this Kafka key, and so
// share a partition. They do if each column of the key is part of the reading's series or time.
// It is true for a reader of anything but change events of readings.
func (r *MessageReader) KeyKeepsOrder(key []byte) bool {
	if r.input == nil || !r.input.debezium || r.usage {
		return true
	}
	keeps := len(key) > 0
	eachMember(columnsOfKey(key), func(column string, _ gjson.Result) {
		keeps = keeps && slices.ContainsFunc(r.input.mapper.paths, func(path Path) bool {
			return strings.EqualFold(path.Name, column) && slices.Contains(readingNames[:readingTime+1], path.Field)
		})
	})
	return keeps
}

// columnsOfKey returns the object in a change event's Kafka key, if that is JSON.
func columnsOfKey(key []byte) gjson.Result {
	body, isJSON, err := unwrap(key)
	if !isJSON || err != nil {
		return gjson.Result{}
	}
	return changeEventIn(gjson.Parse(stringOf(body)))
}

// judgeChangedUse rejects an update that changes a use, since the old row has been counted.
func (in *inputReader) judgeChangedUse() Record {
	m := in.mapper
	if slices.EqualFunc(m.Cells, in.outer, func(a, b Cell) bool { return bytes.Equal(a.Text, b.Text) }) {
		return Record{Err: ErrFiltered}
	}
	err := reject(ReasonBadValue, "op: the row was updated, and a use that has been counted cannot change; insert a row for each use")
	return Record{Err: err, Subjects: in.subjects()}
}

// judgeOldRow returns the erase that a delete or an update calls for, if it calls for one. The
// mapper's cells hold the new row before and after.
func (in *inputReader) judgeOldRow(event gjson.Result, deleted bool) (record Record, found bool) {
	m := in.mapper
	newPlace, _ := in.placeText()
	if deleted || !m.Matches() || !m.hasContent() {
		newPlace = ""
	}
	if unknown := in.unknownInOldRow(event); len(unknown) > 0 {
		return in.rejectOldRow(unknown, deleted), true
	}
	m.Cells, in.outer = in.outer, m.Cells
	defer func() { m.Cells, in.outer = in.outer, m.Cells }()
	if !m.Matches() {
		return Record{Err: ErrFiltered}, deleted
	}
	oldPlace, err := in.placeText()
	if err == nil {
		// placeText has left the old row's series and time in the decoder's reading.
		record.Reading = &m.decoder.reading
		record.Reading.Erase = true
		err = m.decoder.CheckReading(record.Reading, in.message.arrival())
	}
	if err != nil {
		// If such a row was updated, it had been rejected, and there is nothing to erase.
		return Record{Err: inField("the deleted row", err), Subjects: in.subjects()}, deleted
	}
	return record, oldPlace != newPlace
}

// placeText returns a text that differs for different series or times.
func (in *inputReader) placeText() (string, error) {
	m := in.mapper
	at, err := m.Time()
	if err != nil {
		return "", err
	}
	r, err := m.place(at)
	if err != nil {
		return "", err
	}
	return m.decoder.format(at) + string(SeriesKey(stringOf(r.Site), stringOf(r.Meter), stringOf(r.Address))), nil
}

func (m *Mapper) hasContent() bool {
	for i, path := range m.paths {
		if holdsContent(path) && m.Cells[i].kind != absentCell {
			return true
		}
	}
	return false
}

func holdsContent(path Path) bool {
	return strings.HasPrefix(path.Field, "value") || path.Field == "attributes"
}

// unknownInOldRow returns the paths that decide which reading the old row was, and whose old
// values the event lacks.
//
// Unless a table has REPLICA IDENTITY FULL, PostgreSQL logs only the old row's key. For an update
// Debezium then sends no old row. For a delete it fills the other columns with null, or with a
// zero or an empty text where null is not allowed. The message's key says which columns are real.
func (in *inputReader) unknownInOldRow(event gjson.Result) (unknown []Path) {
	m := in.mapper
	key, before := columnsOfKey(in.message.key), event.Get("before")
	row := before
	if !before.IsObject() {
		row = event.Get("after")
	}
	onlyKeyIsReal := !before.IsObject() || event.Get("source.connector").Str == "postgresql"
	timeIsUnknown := false
	for i, path := range m.paths {
		if path.Name == "" || hasColumn(key, path) || path.byOwnName && !hasColumn(row, path) {
			continue
		}
		isFilled := in.outer[i].isFiller()
		onlyKeyIsReal = onlyKeyIsReal && isFilled
		if isFilled && !holdsContent(path) && path.Field != "erase" {
			unknown = append(unknown, path)
			timeIsUnknown = timeIsUnknown || path.Field == "time" && len(m.fields[readingTime]) == 1
		}
	}
	switch {
	case !before.IsObject() && len(unknown) == 0 && row.IsObject():
		copy(in.outer, m.Cells) // An update that changes the key comes as a delete and an insert.
	case !onlyKeyIsReal && (!timeIsUnknown || event.Get("op").Str == "u"):
		return nil
	}
	return unknown
}

func hasColumn(row gjson.Result, path Path) (found bool) {
	eachMember(row, func(name string, _ gjson.Result) {
		_, ok := cutName(path.Name, name)
		found = found || ok
	})
	return found
}

// isFiller reports whether a cell may be one that Debezium made up for a column that it lacks.
func (c *Cell) isFiller() bool {
	text := stringOf(c.Text)
	return strings.Trim(text, "0.:") == "" || text == "false" || c.fault != nil || strings.HasPrefix(text, "1970-01-01")
}

func (in *inputReader) rejectOldRow(unknown []Path, deleted bool) Record {
	r, m := in.message, in.mapper
	consequence := "if the update moved the reading, the old one stays"
	if deleted {
		consequence = "the deleted reading stays"
		m.Cells, in.outer = in.outer, m.Cells
	}
	err := missing("the old row's "+quote(unknown[0].Name), "so "+consequence+
		"; in PostgreSQL, run ALTER TABLE … REPLICA IDENTITY FULL, and in MySQL or MariaDB, set binlog_row_image=FULL")
	names := m.subjectNames()
	at, _ := m.time(true, nil)
	for _, path := range unknown {
		if path.Field == "time" {
			at = 0
		} else if name := map[string]*string{"site": &names.Site, "meter": &names.Meter, "address": &names.Address}[path.Field]; name != nil {
			*name = ""
		}
	}
	subject := r.decoder.CompleteSubject(names, at, r.arrival())
	subject.Unnamed = false
	return Record{Err: err, Subjects: []Subject{subject}}
}
