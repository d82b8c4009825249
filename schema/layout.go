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
	usageNames   = []string{"category", "key", "count", "time", "counts", "gauges"}
	readingNames = []string{"site", "meter", "address", "time", "value", "attributes", "erase", "values"}
	joinable     = []string{"key", "site", "meter", "address"}
)

// A layout says where in a JSON object each field of a record is.
type layout struct {
	names  []string
	paths  [][]string // by field; nil where the field goes by its own name
	mapped []string   // all the paths
	found  []gjson.Result
	// unmapped is the same layout with every field under its own name.
	unmapped *layout
}

func newLayout(section string, names []string, fields map[string][]string) (layout, error) {
	l := layout{names: names, paths: make([][]string, len(names)), found: make([]gjson.Result, len(names))}
	l.unmapped = &layout{names: names, paths: make([][]string, len(names)), found: l.found}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		paths, i := fields[name], slices.Index(names, name)
		switch {
		case i < 0:
			return l, fmt.Errorf("%s.fields.%s: no such field; use %s", section, name, strings.Join(names, ", "))
		case len(paths) == 0 || slices.ContainsFunc(paths, func(p string) bool { return strings.Contains("."+p+".", "..") }):
			return l, fmt.Errorf("%s.fields.%s: %q needs a name or a dotted path, such as meta.ts", section, name, paths)
		case len(paths) > 1 && !slices.Contains(joinable, name):
			return l, fmt.Errorf("%s.fields.%s: takes one path; only %s can join several", section, name, strings.Join(joinable, ", "))
		}
		l.paths[i] = slices.Clone(paths)
		l.mapped = append(l.mapped, paths...)
	}
	return l, nil
}

// locate returns the fields of a valid JSON object by position. An absent one has the type Null.
// fromClient is asked only about a record that can be read both with the mapping and without it.
func (d *Decoder) locate(l *layout, object gjson.Result, fromClient func() bool) (found []gjson.Result, err error) {
	if len(l.mapped) > 0 && l.usesOwnNames(object, fromClient) {
		l = l.unmapped
	}
	clear(l.found)
	object.ForEach(func(key, value gjson.Result) bool {
		switch i := l.position(key.Str); {
		case i < 0:
			if !slices.ContainsFunc(l.mapped, func(path string) bool { _, ok := cutName(path, key.Str); return ok }) {
				d.noteUnknown(key.Str)
			}
		case value.Type == gjson.Null:
		case l.found[i].Type != gjson.Null:
			err = repeated(l.names[i])
		default:
			l.found[i] = value
		}
		return err == nil
	})
	for i := 0; i < len(l.paths) && err == nil; i++ {
		if paths := l.paths[i]; paths != nil {
			l.found[i], err = join(object, paths)
			err = inField(l.names[i], err)
		}
	}
	return l.found, err
}

func (l *layout) position(key string) int {
	for i, name := range l.names {
		if len(name) == len(key) && l.paths[i] == nil && (name == key || strings.EqualFold(name, key)) {
			return i
		}
	}
	return -1
}

// join refuses a list with some parts absent, which would name another key or series.
func join(object gjson.Result, paths []string) (gjson.Result, error) {
	if len(paths) == 1 {
		return follow(object, paths[0])
	}
	parts, absent := make([]string, 0, 4), ""
	for _, path := range paths {
		value, err := follow(object, path)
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

// follow finds a dotted path in any letter case, also where a name itself holds
// dots. gjson's own paths do neither, and give a meaning to other characters.
func follow(object gjson.Result, path string) (found gjson.Result, err error) {
	if !object.IsObject() {
		return found, nil
	}
	object.ForEach(func(key, value gjson.Result) bool {
		rest, ok := cutName(path, key.Str)
		if ok && rest != "" {
			value, err = follow(value, rest)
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
