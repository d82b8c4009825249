package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Positions in usageNames and readingNames.
const (
	usageCategory = iota
	usageKey
	usageCount
	usageTime
	usageCounts
	usageGauges
	usageService
	usageEnv
	usageID
)

const (
	readingSite = iota
	readingMeter
	readingAddress
	readingTime
	readingValue
	readingAttributes
	readingErase
	readingValues
)

var (
	usageNames   = []string{"category", "key", "count", "time", "counts", "gauges", "service", "env", "id"}
	readingNames = []string{"site", "meter", "address", "time", "value", "attributes", "erase", "values"}
	joinable     = []string{"key", "site", "meter", "address", "id"}
)

// fieldMapping says where in a JSON object each field of a record is.
type fieldMapping struct {
	names  []string
	paths  [][]string // by field; nil where the field goes by its own name, and empty if it is not read
	mapped []string   // all the paths
	found  []gjson.Result
	// lenient has a bit for each field whose faults do not reject the record.
	lenient uint
	// unmapped reads every field under its own name.
	unmapped *fieldMapping
}

func newFieldMapping(section string, names []string, fields map[string][]string) (fieldMapping, error) {
	m := fieldMapping{names: names, paths: make([][]string, len(names)), found: make([]gjson.Result, len(names))}
	m.unmapped = &fieldMapping{names: names, paths: make([][]string, len(names)), found: m.found}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		paths, i := fields[name], slices.Index(names, name)
		switch {
		case i < 0:
			return m, fmt.Errorf("%s.fields.%s: no such field; use %s", section, name, strings.Join(names, ", "))
		case len(paths) == 0 || slices.ContainsFunc(paths, func(p string) bool { return strings.Contains("."+p+".", "..") }):
			return m, fmt.Errorf("%s.fields.%s: %q needs a name or a dotted path, such as meta.ts", section, name, paths)
		case len(paths) > 1 && !slices.Contains(joinable, name):
			return m, fmt.Errorf("%s.fields.%s: takes one path; only %s can join several", section, name, strings.Join(joinable, ", "))
		}
		m.paths[i] = slices.Clone(paths)
		m.mapped = append(m.mapped, paths...)
	}
	return m, nil
}

// findFields returns the fields of a valid JSON object, in the order of the mapping's names.
// An absent field has the type Null. fromClient is called only for a record that can be read
// both with the mapping and without it.
func (d *Decoder) findFields(m *fieldMapping, object gjson.Result, fromClient func() bool) (found []gjson.Result, err error) {
	if len(m.mapped) > 0 && m.usesOwnNames(object, fromClient) {
		m = m.unmapped
	}
	clear(m.found)
	object.ForEach(func(key, value gjson.Result) bool {
		switch i := m.position(key.Str); {
		case i < 0:
			if !slices.ContainsFunc(m.mapped, func(path string) bool { _, ok := cutName(path, key.Str); return ok }) {
				d.reportUnknownField(key.Str)
			}
		case value.Type == gjson.Null:
		case m.found[i].Type != gjson.Null:
			err = m.fault(i, repeated(m.names[i]))
		default:
			m.found[i] = value
		}
		return err == nil
	})
	for i := 0; i < len(m.paths) && err == nil; i++ {
		if paths := m.paths[i]; len(paths) > 0 {
			if m.found[i], err = joinPaths(object, paths); err != nil {
				err = m.fault(i, inField(m.names[i], err))
			}
		}
	}
	return m.found, err
}

// fault returns err, unless the field is lenient. That field then gets a value that is no text.
func (m *fieldMapping) fault(field int, err error) error {
	if m.lenient&(1<<field) == 0 {
		return err
	}
	m.found[field] = gjson.Result{Type: gjson.False}
	return nil
}

func (m *fieldMapping) position(key string) int {
	for i, name := range m.names {
		if len(name) == len(key) && m.paths[i] == nil && (name == key || strings.EqualFold(name, key)) {
			return i
		}
	}
	return -1
}

// joinPaths returns the values at paths, joined with ":". It rejects a record that has only
// some of them, since the result would name another key or series.
func joinPaths(object gjson.Result, paths []string) (gjson.Result, error) {
	if len(paths) == 1 {
		return findPath(object, paths[0])
	}
	parts, absent := make([]string, 0, 4), ""
	for _, path := range paths {
		value, err := findPath(object, path)
		if err != nil {
			return value, err
		}
		if value.Type == gjson.Null {
			absent = path
			continue
		}
		part, err := scalar(value)
		if err != nil {
			return value, inField(path, err)
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return gjson.Result{}, nil
	}
	if absent != "" {
		return gjson.Result{}, missing(absent, "though other parts are there")
	}
	return gjson.Result{Type: gjson.String, Str: strings.Join(parts, ":")}, nil
}

// findPath returns the value at a dotted path. It ignores letter case, and also finds names
// that contain dots. gjson's own paths do neither, and treat other characters as special.
func findPath(object gjson.Result, path string) (found gjson.Result, err error) {
	if !object.IsObject() {
		return found, nil
	}
	object.ForEach(func(key, value gjson.Result) bool {
		rest, ok := cutName(path, key.Str)
		if ok && rest != "" {
			value, err = findPath(value, rest)
		}
		if ok && err == nil && value.Type != gjson.Null {
			if found.Type != gjson.Null {
				err = repeated(path)
			}
			found = value
		}
		return err == nil
	})
	return found, err
}

func cutName(path, name string) (rest string, ok bool) {
	if len(name) > len(path) || !strings.EqualFold(path[:len(name)], name) {
		return "", false
	}
	if len(name) == len(path) {
		return "", true
	}
	return strings.CutPrefix(path[len(name):], ".")
}
