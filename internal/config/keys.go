package config

import (
	"encoding"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/query/report"
)

// key is a setting or a section of them, found from the `key` tags of Config.
type key struct {
	// pattern is the dotted name, with * for a name that the user chooses. No key has two.
	pattern string
	// fields leads from Config to the value, with -1 for the step into a map.
	fields  []int
	section bool
	// option follows a comma in the tag. It is "bytes" for an int64 that is written as a size,
	// "nested" for a table whose rows' dotted names may be written as nested mappings, and
	// "joined" or "named" for a job's column, as columns.go explains.
	option string
	// table marks a map from any text to text or to a list. Its rows are set by the key's name, a dot and
	// the row's name, which may hold anything. row is that name, in a key that findDotted returns.
	table bool
	row   string
}

var keys = listKeys(reflect.TypeFor[Config](), key{})

// entryDefaults has the value from which a new entry of a map starts, by type.
var entryDefaults = map[reflect.Type]any{
	reflect.TypeFor[backfill.Job]():         backfill.DefaultJob(),
	reflect.TypeFor[report.CatalogConfig](): report.DefaultCatalogConfig(),
}

func listKeys(t reflect.Type, parent key) []key {
	var all []key
	add := func(tag string, index int, t reflect.Type) {
		name, option, _ := strings.Cut(tag, ",")
		text := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
		table := t == reflect.TypeFor[map[string]string]() || option == "nested" || option == "named"
		k := key{
			pattern: strings.TrimPrefix(parent.pattern+"."+name, "."),
			fields:  append(slices.Clone(parent.fields), index),
			section: !text && !table && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map),
			option:  option,
			table:   table,
		}
		all = append(all, k)
		if k.section {
			all = append(all, listKeys(t, k)...)
		}
	}
	if t.Kind() == reflect.Map {
		add("*", -1, t.Elem())
		return all
	}
	for i := range t.NumField() {
		if field := t.Field(i); field.IsExported() && field.Tag.Get("key") != "-" {
			add(field.Tag.Get("key"), i, field.Type)
		}
	}
	return all
}

// name is the key's dotted name for one entry of its map.
func (k key) name(entry string) string {
	name := strings.Replace(k.pattern, "*", entry, 1)
	if k.row != "" {
		name += "." + k.row
	}
	return name
}

// takesMapping reports whether a YAML mapping may stand under the key.
func (k key) takesMapping() bool {
	return k.section || k.table && (k.row == "" || k.option == "nested")
}

// findKey returns the key that text names, and the entry that stands for its *. spell turns a
// pattern into the form that text has. The longest pattern wins, so that a.low_power.workers
// is not taken for the workers of a job named a.low_power.
func findKey(text string, spell func(string) string, accept func(key, string) bool) (best key, entry string, ok bool) {
	for _, k := range keys {
		prefix, suffix, wild := strings.Cut(spell(k.pattern), "*")
		rest, starts := strings.CutPrefix(text, prefix)
		middle, ends := strings.CutSuffix(rest, suffix)
		if starts && ends && wild == (middle != "") && len(k.pattern) > len(best.pattern) && accept(k, middle) {
			best, entry, ok = k, middle, true
		}
	}
	return best, entry, ok
}

// findDotted looks up a name from a file. Categories and fields may hold dots; jobs and inputs may not.
// All that follows the name of a table is a row, even if it ends like another key.
func findDotted(name string) (key, string, bool) {
	for end := range len(name) - 1 {
		if name[end] != '.' {
			continue
		}
		if k, entry, ok := findWhole(name[:end]); ok && k.table {
			k.row = name[end+1:]
			return k, entry, true
		}
	}
	return findWhole(name)
}

func findWhole(name string) (key, string, bool) {
	return findKey(name, func(s string) string { return s }, func(k key, entry string) bool {
		isJobOrInput := strings.HasPrefix(k.pattern, "backfill.") || strings.Contains(k.pattern, ".inputs.")
		return !isJobOrInput || !strings.Contains(entry, ".")
	})
}

// allowedNear lists the keys of the innermost section that holds an unknown name.
func allowedNear(name string) string {
	section := ""
	for end := strings.LastIndex(name, "."); end > 0; end = strings.LastIndex(name[:end], ".") {
		if k, _, ok := findDotted(name[:end]); ok && k.section {
			section = k.pattern + "."
			break
		}
	}
	var names []string
	for _, k := range keys {
		if rest, ok := strings.CutPrefix(k.pattern, section); ok && !strings.Contains(rest, ".") {
			names = append(names, rest)
		}
	}
	if slices.Equal(names, []string{"*"}) {
		return "a name, with its keys below it"
	}
	return strings.Join(names, ", ")
}

// update calls change on the value that fields lead to, making map entries on the way.
func update(v reflect.Value, fields []int, entry string, change func(reflect.Value) error) error {
	if len(fields) == 0 {
		return change(v)
	}
	if fields[0] >= 0 {
		return update(v.Field(fields[0]), fields[1:], entry, change)
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	name, element := reflect.ValueOf(entry), reflect.New(v.Type().Elem()).Elem()
	if present := v.MapIndex(name); present.IsValid() {
		element.Set(present)
	} else if defaults, ok := entryDefaults[element.Type()]; ok {
		element.Set(reflect.ValueOf(defaults))
	}
	err := update(element, fields[1:], entry, change)
	v.SetMapIndex(name, element)
	return err
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
