package schema

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
)

func (d *Decoder) usageFromJSON(body []byte, stamp int64) error {
	object := gjson.Parse(stringOf(body))
	found, err := d.findFields(&d.usageMapping, object, func() bool { return isClientUsage(object) })
	if err != nil {
		return err
	}
	u := d.newUsage(stamp)
	use := Use{Count: 1}
	for i := range found {
		value := &found[i]
		if value.Type == gjson.Null {
			continue
		}
		switch i {
		case usageCategory:
			u.Category, err = identifierFromJSON(*value)
		case usageKey:
			use.Key, err = identifierFromJSON(*value)
		case usageCount:
			use.Count, err = countFromJSON(*value)
		case usageTime:
			u.Time, err = d.timeFromJSON(*value, true) // a use is counted by its date
		case usageCounts:
			u.Uses, err = appendEntries(u.Uses, *value, MaxKeys, useFromJSON)
		case usageGauges:
			u.Gauges, err = appendEntries(u.Gauges, *value, MaxKeys, gaugeFromJSON)
		case usageService:
			u.Service = textFromJSON(*value)
		case usageEnv:
			u.Env = textFromJSON(*value)
		case usageID:
			if d.rules.DedupeWindow > 0 {
				u.ID, err = identifierFromJSON(*value)
			}
		}
		if err != nil {
			return inField(usageNames[i], err)
		}
	}
	if err := u.sortEntries(); err != nil {
		return err
	}
	if len(use.Key) > 0 {
		u.Uses = slices.Insert(u.Uses, 0, use)
	} else if found[usageCount].Type != gjson.Null && use.Count > 0 {
		return missingKey()
	}
	if found[usageTime].Type == gjson.Null && stamp <= 0 {
		return missingUsageTime()
	}
	return nil
}

func (d *Decoder) readingFromJSON(kafkaKey, body []byte) error {
	object := gjson.Parse(stringOf(body))
	found, err := d.findFields(&d.readingMapping, object, func() bool { return isClientReading(object, kafkaKey) })
	if err != nil {
		return err
	}
	r := d.newReading()
	for i := range found {
		value := &found[i]
		if value.Type == gjson.Null {
			continue
		}
		switch i {
		case readingSite:
			r.Site, err = identifierFromJSON(*value)
		case readingMeter:
			r.Meter, err = identifierFromJSON(*value)
		case readingAddress:
			r.Address, err = identifierFromJSON(*value)
		case readingTime:
			r.Time, err = d.timeFromJSON(*value, d.rules.CalendarSlots)
		case readingValue:
			err = r.setValue(literal(*value))
		case readingErase:
			r.Erase, err = parseErase(literal(*value))
		case readingValues:
			r.Values, err = appendEntries(r.Values, *value, MaxValues, fieldFromJSON)
		case readingAttributes:
			r.Attributes, err = appendEntries(r.Attributes, *value, MaxAttributes, attributeFromJSON)
		}
		if err != nil {
			return inField(readingNames[i], err)
		}
	}
	if found[readingTime].Type == gjson.Null {
		return missingReadingTime()
	}
	return nil
}

func (d *Decoder) timeFromJSON(value gjson.Result, dateSuffices bool) (int64, error) {
	return parseTime(literal(value), d.rules.Zone, dateSuffices)
}

// appendEntries reads each member of a JSON object that is not null, and appends it to list.
func appendEntries[T any](list []T, object gjson.Result, limit int, read func(string, gjson.Result) (T, error)) (_ []T, err error) {
	if !object.IsObject() {
		return list, reject(ReasonBadValue, "%s is not a JSON object", quote(object.Raw))
	}
	object.ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.Null {
			return true
		}
		if len(list) == limit {
			err = reject(ReasonTooLarge, "more than %d in one record", limit)
		} else if _, err = scalar(key); err == nil {
			var entry T
			if entry, err = read(key.Str, value); err != nil {
				err = inField(quote(key.Str), err)
			}
			list = append(list, entry)
		}
		return err == nil
	})
	return list, err
}

// sortEntries sorts the counts and the gauges, and rejects a key that either repeats.
func (u *Usage) sortEntries() error {
	if err := sortUnique("counts", u.Uses, func(u Use) []byte { return u.Key }); err != nil {
		return err
	}
	return sortUnique("gauges", u.Gauges, func(g Gauge) []byte { return g.Key })
}

func sortUnique[T any](field string, list []T, key func(T) []byte) error {
	if len(list) < 2 {
		return nil
	}
	slices.SortFunc(list, func(a, b T) int { return bytes.Compare(key(a), key(b)) })
	for i := 1; i < len(list); i++ {
		if bytes.Equal(key(list[i-1]), key(list[i])) {
			return repeated(field + " " + quote(key(list[i])))
		}
	}
	return nil
}

// literal returns a string's content, or any other value as it was written, so
// that a number may be quoted and never passes through a float.
func literal(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

func scalar(value gjson.Result) (string, error) {
	if value.Type == gjson.JSON {
		return "", reject(ReasonBadValue, "%s is neither text nor a number", quote(value.Raw))
	}
	// gjson replaces half a surrogate pair, which would merge different names.
	if escaped := len(value.Raw) > len(value.Str)+len(`""`); escaped && hasLoneSurrogate(value.Raw) {
		return "", reject(ReasonBadValue, "%s holds half of a surrogate pair", quote(value.Raw))
	}
	return literal(value), nil
}

// hasLoneSurrogate reports whether raw, which must be valid JSON, escapes half of a UTF-16
// surrogate pair.
func hasLoneSurrogate(raw string) bool {
	unit := func(s string) rune {
		if !strings.HasPrefix(s, `\u`) {
			return 0
		}
		n, _ := strconv.ParseUint(s[2:6], 16, 16)
		return rune(n)
	}
	for i := 0; i < len(raw); i++ {
		if raw[i] != '\\' {
			continue
		}
		if first := unit(raw[i:]); utf16.IsSurrogate(first) {
			if i += len(`\uD800`); utf16.DecodeRune(first, unit(raw[i:])) == '\uFFFD' {
				return true
			}
		}
		i++
	}
	return false
}

func identifierFromJSON(value gjson.Result) ([]byte, error) {
	if value.IsBool() {
		return nil, reject(ReasonBadValue, "%s is neither text nor a number", value.Raw)
	}
	s, err := scalar(value)
	return bytesOf(s), err
}

func countFromJSON(value gjson.Result) (uint64, error) {
	number, err := ParseDecimal(literal(value))
	if err != nil {
		return 0, notACount(literal(value))
	}
	return countOf(number, literal(value))
}

func countOf(number Decimal, written string) (uint64, error) {
	coef, exp, small := number.Parts()
	if n, fits := scale(coef, exp); small && fits && exp >= 0 && n >= 0 && n <= MaxCount {
		return uint64(n), nil
	}
	return 0, notACount(written)
}

func notACount(written string) error {
	return reject(ReasonBadValue, "%s is not a whole number from 0 to 10^12", quote(written))
}

func useFromJSON(key string, value gjson.Result) (Use, error) {
	n, err := countFromJSON(value)
	return Use{bytesOf(key), n}, err
}

func gaugeFromJSON(key string, value gjson.Result) (Gauge, error) {
	f, err := floatFromJSON(value)
	return Gauge{bytesOf(key), f}, err
}

func floatFromJSON(value gjson.Result) (float64, error) {
	s := trimSpace(literal(value))
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || strings.ContainsAny(s, "xX_") { // ParseFloat also accepts hexadecimal and "_"
		return 0, reject(ReasonBadValue, "%s is not a finite number", quote(s))
	}
	return f, nil
}

// fieldFromJSON and attributeFromJSON copy their strings, because callers may keep them after
// the input has been reused.
func fieldFromJSON(name string, value gjson.Result) (Field, error) {
	number, err := ParseDecimal(literal(value))
	return Field{strings.Clone(name), number}, err
}

func attributeFromJSON(name string, value gjson.Result) (Attribute, error) {
	s, err := scalar(value)
	return Attribute{strings.Clone(name), strings.Clone(s)}, err
}
