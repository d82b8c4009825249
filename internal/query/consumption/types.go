// Package consumption turns readings into what was used in each period, and says how far each
// figure can be trusted. docs/consumption.md states its rules. It does no I/O.
//
// A [Plan] holds what one request needs for all series. A [Measurement] takes one series'
// readings, oldest first, and a [Table] turns finished measurements into rows. No figure depends
// on the range asked for, so periods, bands and adjoining ranges add up exactly to the whole.
package consumption

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/schema"
)

// The kinds of meter.
const (
	Register = "register"
	Net      = "net"
	Counter  = "counter"
	Interval = "interval"
)

// ValueField is the name by which a list of fields means a reading's own value.
const ValueField = "value"

const (
	minute = int64(time.Minute / time.Millisecond)
	hour   = 60 * minute
	day    = 24 * hour
)

// Type says what a series' numbers mean. Its values are spelled as in the configuration.
type Type struct {
	// Meters has patterns for the series' meter. Among all types, the longest that matches wins.
	Meters []string `key:"meters"`
	// Kind is required. A "register" only rises. A "net" register may also fall, and the fall
	// counts. A "counter" restarts from 0. An "interval" reading is the amount used in one Every.
	Kind string `key:"kind"`
	// Every is how often the meter reports: "1s" to "12h", "1d" or "1mo". Default: the app's slot.
	Every string `key:"every"`
	// Stamp is "end" if a reading's time is when its value was read, and "start" if the value
	// belongs to the end of the interval that starts then. Default: start for the kind interval,
	// and else end.
	Stamp string `key:"stamp"`
	// Tolerance is how near to a boundary of Every a reading must be to count as taken on it.
	// Default: a tenth of Every. With "0", every reading counts at its own time.
	Tolerance string `key:"tolerance"`
	// Unit is shown with results, and different units are never added. Default: none.
	Unit string `key:"unit"`
	// Multiplier is applied to results. Default: 1.
	Multiplier string `key:"multiplier"`
	// Fields says which of "value" and the names in a reading's values are consumption. Default: all.
	Fields []string `key:"fields"`
	// Rollover is where a register wraps to 0. Default: it never does.
	Rollover string `key:"rollover"`
	// MaxPerHour is the fastest rise that counts, before Multiplier. Default: any.
	MaxPerHour string `key:"max_per_hour"`
}

// ValidateTypes returns a *setting.Error for the first wrong key of readings.types.
func ValidateTypes(types map[string]Type) error {
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		t, key := types[name], "readings.types."+name+"."
		if t.Kind == "" {
			return setting.Errorf(key+"kind", "is required: use register, net, counter or interval")
		}
		if _, err := t.parse(key); err != nil {
			return err
		}
		switch {
		case t.Rollover != "" && t.Kind != Register:
			return setting.Errorf(key+"rollover", "is only for the kind register")
		case slices.Contains(t.Fields, ""):
			return setting.Errorf(key+"fields", "has an empty name: use value for a reading's own value")
		}
		for _, pattern := range t.Meters {
			if owner, taken := owners[pattern]; taken && owner != name {
				return setting.Errorf(key+"meters", "has the pattern %q, and so has the type %s: remove one of the two", pattern, owner)
			}
			owners[pattern] = name
		}
	}
	return nil
}

// rules is a Type that has been parsed.
type rules struct {
	kind  string
	every calendar.Slot
	// length is that of every in milliseconds, with 24 hours for a day and 30 days for a month.
	length, tolerance                int64
	stampsStart                      bool
	multiplier, rollover, maxPerHour schema.Decimal
	unit                             string
	fields                           []string // with "" for a reading's own value, or nil for all
}

// slack is the tolerance as far as it can matter, since no instant is further from a boundary than
// about half an interval.
func (r *rules) slack() int64 { return min(r.tolerance, r.length/2) }

// longest is at least the length of any interval, whatever the month or the clocks do.
func (r *rules) longest() int64 {
	if r.length <= hour {
		return 2 * r.length
	}
	return r.length + r.length/16 + 2*hour
}

// reachBefore and reachAfter return how far outside a range a reading can lie and count within it.
func (r *rules) reachBefore() int64 {
	if r.stampsStart {
		return r.longest() + min(r.tolerance, r.longest())
	}
	return min(r.tolerance, r.longest())
}

func (r *rules) reachAfter() int64 {
	if r.kind == Interval && !r.stampsStart {
		return r.longest() + min(r.tolerance, r.longest())
	}
	return min(r.tolerance, r.longest())
}

// parse puts prefix before the key in an error. It takes an empty Every for a month, which allows
// any tolerance that the app's slot may allow.
func (t Type) parse(prefix string) (r rules, err error) {
	r = rules{kind: t.Kind, unit: t.Unit, multiplier: schema.NewDecimal(1, 0)}
	for _, name := range t.Fields {
		if name == ValueField {
			name = ""
		}
		r.fields = append(r.fields, name)
	}
	slices.Sort(r.fields)
	r.fields = slices.Compact(r.fields)
	if !slices.Contains([]string{"", Register, Net, Counter, Interval}, t.Kind) {
		return r, setting.Errorf(prefix+"kind", "is %.80q, but must be register, net, counter or interval", t.Kind)
	}
	if t.Stamp != "" && t.Stamp != "start" && t.Stamp != "end" {
		return r, setting.Errorf(prefix+"stamp", "is %.80q, but must be start or end", t.Stamp)
	}
	r.stampsStart = t.Stamp == "start" || t.Stamp == "" && t.Kind == Interval
	if t.Every == "" {
		t.Every = "1mo"
	}
	if r.every, err = calendar.ParseSlot(t.Every); err != nil {
		return r, setting.Errorf(prefix+"every", "is %.80q, but must be whole seconds from 1s to 12h (such as 15m), 1d or 1mo", t.Every)
	}
	if r.length, err = parseLength(t.Every); t.Every == "1mo" {
		r.length, err = 30*day, nil
	}
	if r.tolerance = r.length / 10; t.Tolerance != "" {
		r.tolerance, err = parseLength(t.Tolerance)
	}
	if err != nil {
		return r, setting.Errorf(prefix+"tolerance", "%w", err)
	}
	for _, number := range []struct {
		key, text string
		into      *schema.Decimal
	}{{"multiplier", t.Multiplier, &r.multiplier}, {"rollover", t.Rollover, &r.rollover}, {"max_per_hour", t.MaxPerHour, &r.maxPerHour}} {
		if number.text == "" {
			continue
		}
		*number.into, err = schema.ParseDecimal(number.text)
		switch sign := number.into.Sign(); {
		case number.key == "multiplier" && (err != nil || sign == 0):
			return r, setting.Errorf(prefix+number.key, "is %.80q, but must be a number other than 0, such as 0.001", number.text)
		case number.key != "multiplier" && (err != nil || sign <= 0):
			return r, setting.Errorf(prefix+number.key, "is %.80q, but must be a number above 0", number.text)
		}
	}
	return r, nil
}

var lengthText = regexp.MustCompile(`^(?:(\d{1,4})d)?(.*)$`)

// parseLength reads a duration that may begin with days, and returns milliseconds.
func parseLength(text string) (int64, error) {
	if parts := lengthText.FindStringSubmatch(text); parts != nil {
		days, _ := strconv.ParseInt(parts[1], 10, 64) // 0 if there are none
		rest, err := time.ParseDuration(parts[2])
		if (err == nil || parts[2] == "") && rest >= 0 {
			return days*day + rest.Milliseconds(), nil
		}
	}
	return 0, fmt.Errorf("is %.80q, but must be 0 or a duration with a unit, such as 90s, 6h or 14d", text)
}
