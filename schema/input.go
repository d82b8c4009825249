package schema

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// inputReader fills a Mapper's cells from JSON documents.
type inputReader struct {
	message  *MessageReader
	mapper   *Mapper
	each     string
	debezium bool

	// outer has the cells of the message around the elements of each, or those of a change
	// event's old row.
	outer []Cell
	// rejected is the last document with only its rejected records.
	rejected []byte
}

func newInputReader(message *MessageReader, mapping Mapping) (*inputReader, error) {
	m, err := message.decoder.NewMapper(message.usage, mapping)
	if err != nil {
		return nil, err
	}
	const dotted = "%q is not a name or a dotted path, such as meta.ts"
	isPath := func(path string) bool { return !strings.Contains("."+path+".", "..") }
	switch {
	case mapping.Format != "" && mapping.Format != "debezium":
		return nil, setting.Errorf("format", "must be debezium, or not be set")
	case mapping.Each != "" && mapping.Format != "":
		return nil, setting.Errorf("each", "cannot be used with format: debezium, whose events hold one row")
	case mapping.Each != "" && !isPath(mapping.Each):
		return nil, setting.Errorf("each", dotted, mapping.Each)
	}
	for _, path := range m.paths {
		switch {
		case path.Name == "" || isPath(path.Name):
		case path.Field == onlyKey:
			return nil, setting.Errorf(onlyKey, dotted, path.Name)
		default:
			return nil, setting.Errorf("fields."+path.Field, dotted, path.Name)
		}
	}
	m.fieldsKey = "fields"
	m.addOwnNames()
	return &inputReader{message: message, mapper: m, each: mapping.Each, debezium: mapping.Format != "", outer: slices.Clone(m.Cells)}, nil
}

// addOwnNames reads the fields that the mapping does not list under their documented names.
func (m *Mapper) addOwnNames() {
	// Under a mapping such as "key: id", all the uses of a key would look like one record.
	idIsTaken := slices.ContainsFunc(m.paths, func(path Path) bool { _, ok := cutName(path.Name, "id"); return ok })
	for field, name := range m.names {
		listed := m.fields[field] != nil || name == "values" && len(m.values) > 0 || name == "attributes" && len(m.attributes) > 0
		if !listed && (name != "id" || !idIsTaken) {
			m.fields[field] = []int{m.addPath(Path{Field: name, Name: name, byOwnName: true})}
		}
	}
}

// read visits the records of a document, and returns it with only those that were rejected.
func (in *inputReader) read(document []byte, visit func(*Record)) []byte {
	r := in.message
	in.rejected = document
	body, isJSON, err := unwrap(document)
	switch {
	case in.debezium && isTombstone(document):
		r.emit(Record{Err: ErrFiltered}, visit)
	case document == nil && r.key != nil:
		r.emit(Record{Err: err}, visit)
	case len(document) > MaxRecordBytes:
		r.emit(Record{Err: err, Subjects: []Subject{r.everything()}}, visit)
	case err != nil:
		r.rejectUnnamed(err, visit)
	case !isJSON:
		r.rejectUnnamed(reject(ReasonMalformed, "an input takes JSON objects, and not %s", quote(body)), visit)
	case in.debezium:
		in.readChange(gjson.Parse(stringOf(body)), visit)
	case in.each != "":
		in.readElements(gjson.Parse(stringOf(body)), visit)
	default:
		object := gjson.Parse(stringOf(body))
		in.fill(in.mapper.Cells, object)
		record := in.judge()
		record.Err = adviseShape(record.Err, object, "set ")
		r.emit(record, visit)
	}
	return in.rejected
}

// fill finds the cells in an object, in one pass over its members.
func (in *inputReader) fill(cells []Cell, object gjson.Result) {
	paths := in.mapper.paths
	for i := range paths {
		if paths[i].Name != "" {
			cells[i] = Cell{}
		}
	}
	eachMember(object, func(name string, member gjson.Result) {
		for i := range paths {
			if rest, ok := cutName(paths[i].Name, name); ok && paths[i].Name != "" {
				cells[i].find(member, rest, paths[i].Name)
			}
		}
	})
}

// readElements visits one record for each element of the array that each names.
func (in *inputReader) readElements(object gjson.Result, visit func(*Record)) {
	r, m := in.message, in.mapper
	var array Cell
	array.find(object, in.each, in.each)
	if array.kind == absentCell {
		in.readWithoutArray(object, visit)
		return
	}
	elements := gjson.Parse(stringOf(array.Text))
	if array.fault != nil || array.kind != structureCell || !elements.IsArray() {
		r.rejectUnnamed(reject(ReasonBadValue, "each: %s must hold one array, and has %s", quote(in.each), quote(array.Text)), visit)
		return
	}
	switch n := elements.Get("#").Int(); {
	case n == 0:
		r.emit(Record{Err: ErrFiltered}, visit)
	case n > MaxMessageRecords:
		r.emit(Record{Err: tooManyRecords(), Subjects: []Subject{r.everything()}}, visit)
		return
	}
	in.fill(in.outer, object)
	r.several = true
	var rejected [][]byte
	for index, element := range elements.ForEach {
		before := r.rejections
		if element.Type != gjson.JSON {
			r.rejectUnnamed(reject(ReasonMalformed, "%s is not a JSON object", quote(element.Raw)), visit)
		} else {
			in.fill(m.Cells, element)
			sharesID := in.inherit()
			record := in.judge()
			if u := record.Usage; u != nil && len(u.ID) > 0 && sharesID {
				u.ID = fmt.Appendf(nil, "%s:%d", u.ID, int(index.Num))
			}
			r.emit(record, visit)
		}
		if r.rejections > before {
			rejected = append(rejected, bytesOf(element.Raw))
		}
	}
	if len(rejected) > 0 {
		start := offsetIn(object.Raw, array.Text)
		in.rejected = fmt.Appendf(nil, "%s[%s]%s", object.Raw[:start], bytes.Join(rejected, []byte(",")), object.Raw[start+len(array.Text):])
	}
}

// inherit gives an element the message's cells where it has none of its own. It reports whether
// the record's ID is then the same in every element.
func (in *inputReader) inherit() (sharesID bool) {
	m := in.mapper
	sharesID = true
	for i, path := range m.paths {
		switch {
		case m.Cells[i].kind != absentCell:
			sharesID = sharesID && path.Field != "id"
		case path.Field == "counts" || path.Field == "gauges":
			// The message's own counts would count once for each element.
		case path.byOwnName && slices.Contains([]string{"count", "value", "values", "erase", "id"}, path.Field):
			// A "count" beside an array is more likely its length than part of each record.
		default:
			m.Cells[i] = in.outer[i]
		}
	}
	return sharesID
}

// readWithoutArray takes a message for one record, since some programs send a batch of one in that way.
func (in *inputReader) readWithoutArray(object gjson.Result, visit func(*Record)) {
	m := in.mapper
	in.fill(m.Cells, object)
	record := in.judge()
	// If each is misspelt, a filter on the elements' fields must not hide that.
	if !m.Matches() && !slices.ContainsFunc(m.filters, func(f filter) bool { return m.Cells[f.cell].kind != absentCell && !m.passes(f) }) {
		record = Record{Err: missing(onlyKey, "as the message lacks its paths"), Subjects: in.subjects()}
	}
	record.Err = advise(record.Err, "the message has no array at "+quote(in.each)+", so check each")
	in.message.emit(record, visit)
}

// judge makes a record of the mapper's cells.
func (in *inputReader) judge() (record Record) {
	m := in.mapper
	if !m.Matches() {
		return Record{Err: ErrFiltered}
	}
	at, err := in.time()
	switch {
	case err != nil:
		record.Err = err
	case m.usage:
		record.Usage, record.Err = m.Usage(at, in.message.arrival())
	default:
		record.Reading, record.Err = m.Reading(at, in.message.arrival())
	}
	if record.Err != nil {
		record.Subjects = in.subjects()
	}
	return record
}

func (in *inputReader) time() (int64, error) {
	m := in.mapper
	if !m.usage {
		return m.Time()
	}
	if cell, err := m.cell(usageTime); err == nil && cell.kind == absentCell && in.message.stamp > 0 {
		return in.message.stamp, nil
	}
	return m.time(true, nil) // a use is counted by its date
}

// subjects says which data lacks the record in the mapper's cells.
func (in *inputReader) subjects() []Subject {
	r, m := in.message, in.mapper
	s := m.Subject(r.arrival())
	if m.usage {
		names := m.subjectNames()
		hasSeveralKeys := m.present(usageCounts) != nil || m.present(usageGauges) != nil
		if hasSeveralKeys {
			names.Key = ""
		}
		at, _ := in.time()
		s = r.decoder.CompleteSubject(names, at, r.arrival())
		s.Unnamed = s.Unnamed && !hasSeveralKeys
	}
	return r.decoder.limitSubjects([]Subject{s}, !m.usage, r.arrival())
}
