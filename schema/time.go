package schema

import (
	"cmp"
	"math/big"
	"time"
)

// The years 1 to 9999, in Unix milliseconds.
const (
	firstTime = -62135596800_000
	lastTime  = 253402300799_999
)

// ParseTime reads a time as records spell it, to the millisecond: RFC 3339; or,
// in zone, "2026-03-08 10:00:00", "2026-03-08" (also with "/", or unpadded) or
// "20260308"; or Unix seconds, or from 10^11 up, milliseconds. A date alone is
// its day's first instant. A local time that the zone repeats or skips is
// refused. The error is a [*Rejection].
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	zone = cmp.Or(zone, time.UTC)
	ms, err := parseTime(text, zone, false)
	if err != nil {
		return time.Time{}, err
	}
	if ms < firstTime || ms > lastTime {
		return time.Time{}, reject(ReasonBadTime, "%s is outside the years 1 to 9999", quote(text))
	}
	return time.UnixMilli(ms).In(zone), nil
}

// ReadingTime parses the time of a reading as [ParseTime] does, and returns Unix milliseconds.
// If the rules have CalendarSlots, it also accepts a local time that the zone repeats or
// skips: the first means its first occurrence, and the second the moment at which the clocks
// jump. A nil zone means the zone of the rules.
func (d *Decoder) ReadingTime(text []byte, zone *time.Location) (int64, error) {
	ms, err := parseTime(stringOf(text), cmp.Or(zone, d.rules.Zone), d.rules.CalendarSlots)
	return ms, inField("time", err)
}

func parseTime(input string, zone *time.Location, dateSuffices bool) (int64, error) {
	s := trimSpace(input)
	if !startsWithDate(s) {
		return parseUnix(s)
	}
	t, ok := scanTime(s)
	switch {
	case !ok:
		return 0, badTime(s)
	case t.hasOffset:
		return t.wall - t.offset, nil
	case zone == time.UTC:
		return t.wall, nil
	}
	return localTime(s, t.wall, zone, dateSuffices || !t.hasClock)
}

func badTime(s string) error {
	return reject(ReasonBadTime, "%s is not a time such as 2026-03-08T10:00:00+08:00, 2026-03-08 10:00:00, 2026-03-08 or Unix seconds", quote(s))
}

func parseUnix(s string) (int64, error) {
	number, err := ParseDecimal(s)
	if err != nil {
		return 0, badTime(s)
	}
	if number.Cmp(NewDecimal(1, 11)) < 0 {
		number.exp += 3
	}
	if ms, fits := scale(number.coef, number.exp); fits && number.wide == nil && number.exp >= 0 {
		return ms, nil
	}
	exp := min(number.exp, 0)
	ms := new(big.Int).Div(number.wideAt(exp), NewDecimal(1, 0).wideAt(exp))
	if !ms.IsInt64() {
		return 0, badTime(s)
	}
	return ms.Int64(), nil
}

// localTime finds the instant at which the zone's clocks show wall. time.Date would silently
// pick one when there are two, and make one up when there is none. dateSuffices accepts both
// cases, for callers that need only the right date.
func localTime(s string, wall int64, zone *time.Location, dateSuffices bool) (int64, error) {
	const day = 24 * 60 * 60 * 1000
	offsetAt := func(ms int64) int64 {
		_, seconds := time.UnixMilli(ms).In(zone).Zone()
		return int64(seconds) * 1000
	}
	before, after := offsetAt(wall-day), offsetAt(wall+day)
	if before == after {
		return wall - before, nil
	}
	early, late := offsetAt(wall-before) == before, offsetAt(wall-after) == after
	switch {
	case early && late && !dateSuffices:
		return 0, reject(ReasonBadTime, "%s is ambiguous: it occurs twice in %s, as the clocks go back; "+
			"add its UTC offset, which is %s the first time and %s the second", quote(s), zone, offsetText(wall-before, zone), offsetText(wall-after, zone))
	case early:
		return wall - before, nil
	case late:
		return wall - after, nil
	case dateSuffices:
		jump, _ := time.UnixMilli(wall - before).In(zone).ZoneBounds()
		for _, t := range [...]time.Time{jump, jump.Add(-time.Millisecond)} {
			if t.Day() == time.UnixMilli(wall).UTC().Day() {
				return t.UnixMilli(), nil
			}
		}
	}
	return 0, reject(ReasonBadTime, "%s does not exist in %s, as the clocks skip it; check the zone, or add a UTC offset", quote(s), zone)
}

func offsetText(ms int64, zone *time.Location) string {
	return time.UnixMilli(ms).In(zone).Format("-07:00")
}
