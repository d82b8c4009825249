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

const dayMillis = 24 * 60 * 60 * 1000

// ParseTime reads a time as records spell it, to the millisecond: RFC 3339; or,
// in zone, "2026-03-08 10:00:00", "2026-03-08" (also with "/", or unpadded) or
// "20260308"; or Unix seconds, milliseconds, microseconds or nanoseconds, told
// apart by their size. docs/records.md lists further spellings. A date alone is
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
	t, err := scanAnyTime(s)
	if err != nil {
		return 0, err
	}
	return t.instant(s, zone, dateSuffices)
}

const notATime = "is not a time such as 2026-03-08T10:00:00+08:00, 2026-03-08 10:00:00, 2026-03-08 or Unix seconds"

func scanAnyTime(s string) (t writtenTime, err error) {
	var ok bool
	switch {
	case startsWithDate(s):
		t, ok = scanTime(s)
	case len(s) > 2 && s[0] == '[':
		t, ok = scanTimeArray(s)
	case len(s) > 2 && s[2] == '/':
		logged, err := time.Parse("02/Jan/2006:15:04:05 -0700", s) // as web servers log it
		t, ok = writtenTime{wall: logged.UnixMilli(), hasOffset: true}, err == nil
	default:
		number, err := ParseDecimal(s)
		ms, fits := floorTimes(number, unixExponent(number))
		t, ok = writtenTime{wall: ms, hasOffset: true}, err == nil && fits
	}
	if !ok {
		return t, reject(ReasonBadTime, "%s %s", quote(s), notATime)
	}
	return t, nil
}

// unixExponent tells the unit of a Unix time by its size, as a power of ten of milliseconds.
// Milliseconds reach the year 9999, and the smaller units then begin in 1978.
func unixExponent(number Decimal) int {
	switch {
	case number.Cmp(NewDecimal(1, 11)) < 0:
		return 3
	case number.Cmp(NewDecimal(lastTime+1, 0)) < 0:
		return 0
	case number.Cmp(NewDecimal(lastTime+1, 3)) < 0:
		return -3
	}
	return -6
}

// floorTimes returns number × 10^exp, rounded down, and whether that fits an int64.
func floorTimes(number Decimal, exp int) (int64, bool) {
	number.exp += exp
	if n, fits := scale(number.coef, number.exp); fits && number.wide == nil && number.exp >= 0 {
		return n, true
	}
	exp = min(number.exp, 0)
	n := new(big.Int).Div(number.wideAt(exp), NewDecimal(1, 0).wideAt(exp))
	return n.Int64(), n.IsInt64()
}

// instant applies a zone to the time that s spells, if it carries none.
func (t writtenTime) instant(s string, zone *time.Location, dateSuffices bool) (int64, error) {
	switch {
	case t.hasOffset:
		return t.wall - t.offset, nil
	case zone == time.UTC:
		return t.wall, nil
	}
	return localTime(s, t.wall, zone, dateSuffices || !t.hasClock)
}

// repeatsIn returns both instants of a clock time that occurs twice in a zone.
func (t writtenTime) repeatsIn(zone *time.Location) (earlier, later int64, repeats bool) {
	if t.hasOffset || !t.hasClock {
		return 0, 0, false
	}
	before, after := offsetAt(t.wall-dayMillis, zone), offsetAt(t.wall+dayMillis, zone)
	earlier, later = t.wall-before, t.wall-after
	return earlier, later, before != after && offsetAt(earlier, zone) == before && offsetAt(later, zone) == after
}

func offsetAt(ms int64, zone *time.Location) int64 {
	_, seconds := time.UnixMilli(ms).In(zone).Zone()
	return int64(seconds) * 1000
}

// localTime finds the instant at which the zone's clocks show wall. time.Date would silently
// pick one when there are two, and make one up when there is none. dateSuffices accepts both
// cases, for callers that need only the right date.
func localTime(s string, wall int64, zone *time.Location, dateSuffices bool) (int64, error) {
	before, after := offsetAt(wall-dayMillis, zone), offsetAt(wall+dayMillis, zone)
	if before == after {
		return wall - before, nil
	}
	early, late := offsetAt(wall-before, zone) == before, offsetAt(wall-after, zone) == after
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
