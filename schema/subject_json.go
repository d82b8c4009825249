package schema

import (
	"strings"

	"github.com/tidwall/gjson"
)

// objectsIn finds the JSON objects in a rejected record. They may be cut short, follow one
// another, stand in an array, or be encoded twice. It stops once it has found more than
// maxSubjects.
func objectsIn(value []byte) (objects []gjson.Result) {
	if len(value) >= frameBytes && value[0] == 0 {
		value = value[frameBytes:]
	}
	text := stringOf(jsonStart(value))
	if strings.HasPrefix(text, `"`) {
		text = gjson.Parse(text).Str
	}
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return nil
	}
	add := func(_, object gjson.Result) bool {
		if object.IsObject() {
			objects = append(objects, object)
		}
		return len(objects) <= maxSubjects
	}
	gjson.ForEachLine(text, func(line gjson.Result) bool {
		if line.IsArray() {
			line.ForEach(add)
		}
		return add(line, line)
	})
	return objects
}

// damagedObject reads fields from a JSON object that may be invalid. It returns a zero value
// for any field that it cannot be sure of.
type damagedObject struct {
	object  gjson.Result
	mapping *fieldMapping
	valid   bool
}

func newDamagedObject(object gjson.Result, mapping *fieldMapping) damagedObject {
	return damagedObject{object, mapping, !tooDeep(bytesOf(object.Raw)) && gjson.Valid(object.Raw)}
}

// candidatePaths returns the paths that may hold a field: the mapped ones, and its own name.
func (o damagedObject) candidatePaths(field int) [][]string {
	own := []string{o.mapping.names[field]}
	if mapped := o.mapping.paths[field]; mapped != nil {
		return [][]string{mapped, own}
	}
	return [][]string{own}
}

// lacks reports whether a field is surely absent.
func (o damagedObject) lacks(field int) bool {
	for _, paths := range o.candidatePaths(field) {
		for _, path := range paths {
			if value, err := findPath(o.object, path); err != nil || value.Type != gjson.Null {
				return false
			}
		}
	}
	return o.valid
}

// text returns a field's text. It returns "" if the field is absent or damaged, or if its
// candidate paths hold different values.
func (o damagedObject) text(field int) (found string) {
	for _, paths := range o.candidatePaths(field) {
		switch text := o.joined(paths); {
		case found == "":
			found = text
		case text != "" && text != found:
			return ""
		}
	}
	return found
}

func (o damagedObject) joined(paths []string) string {
	var parts []string
	for _, path := range paths {
		value, err := findPath(o.object, path)
		mayBeCut := !o.valid && strings.HasSuffix(o.object.Raw, value.Raw)
		if err != nil || mayBeCut || (value.Type != gjson.String && value.Type != gjson.Number) || !gjson.Valid(value.Raw) {
			return ""
		}
		parts = append(parts, literal(value))
	}
	return strings.Join(parts, ":")
}

// time returns a field's time, or 0.
func (o damagedObject) time(d *Decoder, field int) int64 {
	ms, err := parseTime(o.text(field), d.rules.Zone, true)
	if err != nil {
		return 0
	}
	return ms
}

// keys returns the keys of a usage record, and whether it may have had more.
func (o damagedObject) keys() (keys []string, more bool) {
	if key := o.text(usageKey); key != "" {
		keys = append(keys, key)
	}
	for _, paths := range append(o.candidatePaths(usageCounts), o.candidatePaths(usageGauges)...) {
		entries, err := findPath(o.object, paths[0])
		if entries.Type == gjson.Null {
			continue
		}
		if err != nil || !entries.IsObject() || !o.valid && strings.HasSuffix(o.object.Raw, entries.Raw) {
			return nil, true
		}
		entries.ForEach(func(key, _ gjson.Result) bool {
			keys = append(keys, key.Str)
			return len(keys) <= maxSubjects
		})
	}
	return keys, false
}
