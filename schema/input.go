package schema

// Mapping says how the shape of a source becomes records. Topics, posts, files and tables all
// use it. A path is a dotted path in a JSON message, or the name of a column.
type Mapping struct {
	// Fields maps a field's name to its path. Several paths are joined with ":", or for the time
	// with a space. The names "values.NAME" and "attributes.NAME" give one value or attribute.
	Fields map[string][]string
	// Each is the path of an array that holds one record in each element. Paths are then tried
	// in the element first, and then in the message.
	Each string
	// Constants gives fields a fixed value. Its names are those of Fields.
	Constants map[string]string
	// Only maps a path to patterns, in which * matches any text. A record is filtered unless
	// the text at each path matches one of its patterns.
	Only map[string][]string
	// TimeFormat is as for [NewTimeFormat].
	TimeFormat string
	// Timezone is the IANA zone of times that carry none. Default: the zone of the rules.
	Timezone string
	// Decimal is as for [ParseNumber].
	Decimal string
	// Format is "debezium" for change events, and otherwise empty.
	Format string
}
