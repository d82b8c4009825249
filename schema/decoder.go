package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// Rules are the settings by which records are read and judged.
type Rules struct {
	// Zone is the time zone of times that carry no UTC offset. Nil means UTC.
	Zone *time.Location
	// Earliest is the time before which a record is expired.
	Earliest time.Time
	// MaxFuture is how far a record's time may be ahead of its arrival.
	MaxFuture time.Duration
	// ReadingRetentionDays rejects a reading as expired if its date is more than this many
	// days before the date of its arrival. 0 means no limit.
	ReadingRetentionDays int
	// CalendarSlots says that a slot is a local day or month. A reading may then
	// have a local time that the zone repeats or skips, since its date is certain.
	CalendarSlots bool
	// UsageFields and ReadingFields are for JSON that has other field names. Each maps a
	// field's name to the dotted path that holds it, or to several paths whose values are
	// joined with ":". A record that follows the documented format, as those of the clients
	// do, is read without the mapping.
	UsageFields, ReadingFields map[string][]string
	// UsageInputs and ReadingInputs are the sources that have a shape of their own, by name. A
	// Decoder does not apply them itself: see [Decoder.NewMessageReader].
	UsageInputs, ReadingInputs map[string]Input
	// IgnoreReaders leaves every usage record's service and env empty.
	IgnoreReaders bool
	// DedupeWindow is how long a usage record's ID is remembered. If it is 0, every ID is
	// left empty.
	DedupeWindow time.Duration
	// OnUnknownField, if set, is called once for each of the first 100 field
	// names that a Decoder ignores.
	OnUnknownField func(name string)
}

// MappingOf returns the mapping of the input that has a topic, or nil if none has.
func (r Rules) MappingOf(topic string) *Mapping {
	for _, inputs := range []map[string]Input{r.UsageInputs, r.ReadingInputs} {
		for _, input := range inputs {
			if slices.Contains(input.Topics, topic) {
				return &input.Mapping
			}
		}
	}
	return nil
}

// Decoder decodes and checks records. It is not safe for concurrent use. A result points into
// the input and into the Decoder, and is valid until the next call; only its strings and
// decimals may be kept. Every error about a record is a [*Rejection].
type Decoder struct {
	rules           Rules
	calendar        *calendar.Calendar
	earliest        int64
	usageMapping    fieldMapping
	readingMapping  fieldMapping
	unknown         map[string]bool
	defaultCategory []byte
	usage           Usage
	reading         Reading
}

// NewDecoder returns a Decoder. It fails if an entry of UsageFields or ReadingFields is
// invalid, and the error names that entry.
func NewDecoder(rules Rules) (*Decoder, error) {
	rules.Zone = cmp.Or(rules.Zone, time.UTC)
	usage, usageErr := newFieldMapping("usage", usageNames, rules.UsageFields)
	reading, readingErr := newFieldMapping("readings", readingNames, rules.ReadingFields)
	if err := errors.Join(usageErr, readingErr); err != nil {
		return nil, err
	}
	usage.ignoreLabels(rules)
	return &Decoder{
		rules: rules, calendar: calendar.New(rules.Zone), earliest: rules.Earliest.UnixMilli(),
		usageMapping: usage, readingMapping: reading,
		unknown: map[string]bool{}, defaultCategory: []byte(DefaultCategory),
	}, nil
}

// Usage decodes and checks a usage record. stamp is the Kafka record's timestamp,
// or at most 0 if it has none, and now is the clock, both in Unix milliseconds.
// A record with no time of its own takes stamp.
func (d *Decoder) Usage(value []byte, stamp, now int64) (*Usage, error) {
	body, isJSON, err := unwrap(value)
	if err != nil {
		return nil, err
	}
	now = arrivalTime(stamp, now)
	if isJSON {
		err = d.usageFromJSON(body, stamp)
	} else if d.usageFromWire(body, stamp) && d.CheckUsage(&d.usage, now) == nil {
		return &d.usage, nil
	} else {
		err = d.usageFromProtobuf(body, stamp)
	}
	if err == nil {
		err = d.CheckUsage(&d.usage, now)
	}
	if err != nil {
		return nil, err
	}
	return &d.usage, nil
}

// Reading decodes and checks a reading. stamp and now are as for [Decoder.Usage].
func (d *Decoder) Reading(value []byte, stamp, now int64) (*Reading, error) {
	return d.KeyedReading(nil, value, stamp, now)
}

// KeyedReading is [Decoder.Reading] for a record whose Kafka key is known. If a record could
// be read both with and without ReadingFields, the key shows whether one of Tallymeter's
// clients wrote it, in which case the mapping is not applied.
func (d *Decoder) KeyedReading(key, value []byte, stamp, now int64) (*Reading, error) {
	body, isJSON, err := unwrap(value)
	if err != nil {
		return nil, err
	}
	now = arrivalTime(stamp, now)
	if isJSON {
		err = d.readingFromJSON(key, body)
	} else if d.readingFromWire(body) && d.CheckReading(&d.reading, now) == nil {
		return &d.reading, nil
	} else {
		err = d.readingFromProtobuf(body)
	}
	if err == nil {
		err = d.CheckReading(&d.reading, now)
	}
	if err != nil {
		return nil, err
	}
	return &d.reading, nil
}

// arrivalTime returns the time against which a record's own time is checked. It prefers the
// Kafka timestamp to the clock, so that a replay accepts and rejects the same records.
func arrivalTime(stamp, now int64) int64 {
	if stamp > 0 {
		return min(stamp, now)
	}
	return now
}

func (d *Decoder) newUsage(stamp int64) *Usage {
	u := &d.usage
	u.Category, u.Time, u.Uses, u.Gauges = nil, stamp, u.Uses[:0], u.Gauges[:0]
	u.Service, u.Env, u.ID = nil, nil, nil
	return u
}

func (d *Decoder) newReading() *Reading {
	d.reading = Reading{Values: d.reading.Values[:0], Attributes: d.reading.Attributes[:0]}
	return &d.reading
}

// reportUnknownField calls OnUnknownField for a name that it has not seen yet. It remembers a
// limited number of names, since a producer may put its data in its field names.
func (d *Decoder) reportUnknownField(name string) {
	const maxNames, maxBytes = 100, 80
	if d.rules.OnUnknownField == nil || len(d.unknown) == maxNames {
		return
	}
	if name = name[:min(len(name), maxBytes)]; !d.unknown[name] {
		name = strings.Clone(name)
		d.unknown[name] = true
		d.rules.OnUnknownField(strings.ToValidUTF8(name, "\uFFFD"))
	}
}

func missing(field, why string) error {
	return &Rejection{ReasonMissingField, fmt.Sprintf("%s: missing, %s", field, why)}
}

func missingKey() error { return missing("key", "and count needs one") }

func missingUsageTime() error { return missing("time", "and the Kafka record has no timestamp either") }

func missingReadingTime() error { return missing("time", "and a reading needs one") }
