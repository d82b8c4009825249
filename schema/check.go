package schema

import (
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// CheckUsage checks a record that did not come from [Decoder.Usage], and fills
// in the default category. It empties a service, env or ID that is to be ignored. now is in Unix milliseconds.
func (d *Decoder) CheckUsage(u *Usage, now int64) error {
	if len(u.Category) == 0 {
		u.Category = d.defaultCategory
	} else if err := checkCategory(u.Category); err != nil {
		return err
	}
	if keys := len(u.Uses) + len(u.Gauges); keys == 0 {
		return missing("key", "and there are no counts or gauges")
	} else if keys > MaxKeys {
		return tooMany("keys", MaxKeys)
	}
	for _, use := range u.Uses {
		if err := checkName("key", use.Key, MaxKeyBytes); err != nil {
			return err
		}
		if use.Count > MaxCount {
			return reject(ReasonBadValue, "count of %s: %d is over 10^12", quote(use.Key), use.Count)
		}
	}
	for _, gauge := range u.Gauges {
		if err := checkName("key of a gauge", gauge.Key, MaxKeyBytes); err != nil {
			return err
		}
		if math.IsNaN(gauge.Value) || math.IsInf(gauge.Value, 0) {
			return reject(ReasonBadValue, "gauges %s: %v is not a finite number", quote(gauge.Key), gauge.Value)
		}
	}
	if len(u.Service)+len(u.Env)+len(u.ID) > 0 {
		if err := d.checkLabels(u); err != nil {
			return err
		}
	}
	return d.checkTime(u.Time, now)
}

// CheckReading checks a reading that did not come from [Decoder.Reading]. It
// sorts the values and attributes, and empties a reading that erases. now is in
// Unix milliseconds.
func (d *Decoder) CheckReading(r *Reading, now int64) error {
	if err := checkSeries(r); err != nil {
		return err
	}
	if !r.HasValue && !r.Erase && len(r.Values)+len(r.Attributes) == 0 {
		return missing("value", "and there are no values or attributes")
	}
	if r.HasValue {
		if err := r.Value.checkLimits(); err != nil {
			return inField("value", err)
		}
	}
	if err := checkValues(r.Values); err != nil {
		return err
	}
	if err := checkAttributes(r.Attributes); err != nil {
		return err
	}
	if r.Erase {
		r.Value, r.HasValue, r.Values, r.Attributes = Decimal{}, false, r.Values[:0], r.Attributes[:0]
	}
	if err := d.checkTime(r.Time, now); err != nil {
		return err
	}
	if days := d.rules.ReadingRetentionDays; days > 0 && int(d.calendar.DayOf(now)-d.calendar.DayOf(r.Time)) > days {
		return reject(ReasonExpired, "time: %s is older than the %d days of readings.retention_days", d.format(r.Time), days)
	}
	return nil
}

// CheckCategory returns a [*Rejection] unless the name is 1 to 64 letters of
// any script, digits, "_", "." and "-".
func CheckCategory(name string) error {
	if name == "" {
		return reject(ReasonMissingField, "category: empty")
	}
	return checkCategory([]byte(name))
}

func checkCategory(name []byte) error {
	for i, length := 0, 0; i < len(name); length++ {
		if length == maxCategoryLength {
			return reject(ReasonTooLarge, "category: %s is over %d characters long", quote(name), maxCategoryLength)
		}
		if c := name[i]; (c|0x20)-'a' < 26 || isDigit(c) || c == '_' || c == '.' || c == '-' {
			i++
			continue
		}
		// Many scripts cannot spell a word without combining marks.
		r, size := utf8.DecodeRune(name[i:])
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) {
			return reject(ReasonBadValue, `category: %s holds %q; use letters, digits, "_", "." and "-"`, quote(name), r)
		}
		i += size
	}
	return nil
}

func checkSeries(r *Reading) error {
	if len(r.Site)+len(r.Meter)+len(r.Address) == 0 {
		return missing("site, meter and address", "and at least one must name the series")
	}
	if err := checkText("site", r.Site, MaxIdentifierBytes); err != nil {
		return err
	}
	if err := checkText("meter", r.Meter, MaxIdentifierBytes); err != nil {
		return err
	}
	return checkText("address", r.Address, MaxIdentifierBytes)
}

func checkValues(values []Field) error {
	if len(values) == 0 {
		return nil
	}
	if len(values) > MaxValues {
		return tooMany("values", MaxValues)
	}
	slices.SortFunc(values, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	for i, field := range values {
		if err := checkName("name in values", bytesOf(field.Name), MaxIdentifierBytes); err != nil {
			return err
		}
		if i > 0 && field.Name == values[i-1].Name {
			return repeated("values " + quote(field.Name))
		}
		if err := field.Value.checkLimits(); err != nil {
			return inField("values "+quote(field.Name), err)
		}
	}
	return nil
}

func checkAttributes(attributes []Attribute) error {
	if len(attributes) == 0 {
		return nil
	}
	if len(attributes) > MaxAttributes {
		return tooMany("attributes", MaxAttributes)
	}
	slices.SortFunc(attributes, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	size := 0
	for i, attribute := range attributes {
		if size += len(attribute.Name) + len(attribute.Value); size > MaxAttributeBytes {
			return reject(ReasonTooLarge, "attributes: over %d bytes in all", MaxAttributeBytes)
		}
		if err := checkName("name in attributes", bytesOf(attribute.Name), MaxAttributeBytes); err != nil {
			return err
		}
		if i > 0 && attribute.Name == attributes[i-1].Name {
			return repeated("attributes " + quote(attribute.Name))
		}
		if !utf8.ValidString(attribute.Value) {
			return reject(ReasonBadValue, "attributes %s: not valid UTF-8", quote(attribute.Name))
		}
	}
	return nil
}

func checkName(field string, name []byte, limit int) error {
	if len(name) == 0 {
		return reject(ReasonMissingField, "%s: empty", field)
	}
	return checkText(field, name, limit)
}

func checkText(field string, value []byte, limit int) error {
	if len(value) > limit {
		return reject(ReasonTooLarge, "%s: %s has %d bytes, and the limit is %d", field, quote(value), len(value), limit)
	}
	if !utf8.Valid(value) {
		return reject(ReasonBadValue, "%s: %s is not valid UTF-8", field, quote(value))
	}
	return nil
}

func (d *Decoder) checkTime(ms, now int64) error {
	switch {
	case ms < d.earliest:
		return reject(ReasonExpired, "time: %s is before earliest, %s", d.format(ms), d.format(d.earliest))
	case ms <= now+d.rules.MaxFuture.Milliseconds():
		return nil
	case ms > lastTime:
		return reject(ReasonFuture, "time: %d is past the year 9999; use Unix seconds or milliseconds", ms)
	}
	return reject(ReasonFuture, "time: %s is more than max_future (%s) after the record's arrival, %s",
		d.format(ms), d.rules.MaxFuture, d.format(now))
}

func (d *Decoder) format(ms int64) string { return d.calendar.Time(ms).Format(time.RFC3339Nano) }

func tooMany(field string, limit int) error {
	return reject(ReasonTooLarge, "%s: more than %d in one record", field, limit)
}

// repeated rejects a field that is given twice. JSON libraries differ on which of the two
// values counts, so neither is chosen.
func repeated(field string) error { return reject(ReasonBadValue, "%s: given twice", field) }
