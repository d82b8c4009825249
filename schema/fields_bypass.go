package schema

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A topic whose records need a mapping may also get records that follow the
// documented format, above all from the Java and Python clients. Read through the
// mapping, those would lose their category or time, or name another series. The
// functions here tell the two kinds apart.

// usesOwnNames reports whether a record is to be read without the mapping. It
// must have documented names only. If the mapping finds something under those
// too, the record must also prove to be a client's, which fromClient decides.
func (m *fieldMapping) usesOwnNames(object gjson.Result, fromClient func() bool) bool {
	for key := range object.ForEach {
		if !slices.ContainsFunc(m.names, func(name string) bool { return strings.EqualFold(name, key.Str) }) {
			return false
		}
	}
	for i, paths := range m.paths {
		if len(paths) == 1 && strings.EqualFold(paths[0], m.names[i]) {
			continue // mapped to itself
		}
		for _, path := range paths {
			if value, err := findPath(object, path); err != nil || value.Type != gjson.Null {
				return fromClient()
			}
		}
	}
	return true
}

// isClientUsage reports whether a record has just the fields that the clients write, in their order.
// They may add a service, an env and an ID anywhere.
func isClientUsage(object gjson.Result) bool {
	names := make([]string, 0, len(usageNames))
	for key := range object.ForEach {
		if !slices.Contains(usageNames[usageService:], key.Str) {
			names = append(names, key.Str)
		}
	}
	return slices.Equal(names, []string{"category", "time", "counts"}) || slices.Equal(names, []string{"category", "time", "gauges"})
}

// isClientReading reports whether kafkaKey is the one that the clients give to
// the series that the record names in its own fields.
func isClientReading(object gjson.Result, kafkaKey []byte) bool {
	return bytes.Equal(kafkaKey, SeriesKey(object.Get("site").Str, object.Get("meter").Str, object.Get("address").Str))
}
