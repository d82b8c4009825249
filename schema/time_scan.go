package schema

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"
)

// A writtenTime is what a text says, before any zone is applied. It is scanned
// by hand because time.Parse needs a layout for each of some hundred spellings.
type writtenTime struct {
	wall                int64 // the date and clock, as Unix milliseconds if they were UTC
	offset              int64
	hasClock, hasOffset bool
}

// startsWithDate reports whether s is a date rather than a Unix time. Eight digits are taken
// for a date, since as seconds they would be before 1974. So are fourteen that begin with 19 or 20,
// since as milliseconds they would be after 2500.
func startsWithDate(s string) bool {
	digits := countDigits(s)
	return digits == len(s) && (digits == 8 || digits == 14 && (s[:2] == "19" || s[:2] == "20")) ||
		digits == 4 && len(s) > 4 && (s[4] == '-' || s[4] == '/')
}

func scanTime(s string) (t writtenTime, ok bool) {
	in := scanner{rest: s}
	year := in.number(4, 4, 9999)
	var month, day int
	separator := in.rest[:1]
	if in.take("-/") {
		month = in.number(1, 2, 12)
		in.need(separator)
		day = in.number(1, 2, 31)
	} else {
		month, day = in.number(2, 2, 12), in.number(2, 2, 31)
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	t.wall = date.UnixMilli()
	if t.hasClock = len(s) == 14 && isDigit(s[4]); t.hasClock {
		t.wall += int64(in.number(2, 2, 23)*3600+in.number(2, 2, 59)*60+in.number(2, 2, 59)) * 1000
	} else if in.take("Tt ") {
		clock := in.clock()
		// 24:00 is the first instant of the next day, as that day's date alone is.
		t.wall, t.hasClock, in.failed = t.wall+clock, clock != dayMillis, in.failed || clock > dayMillis
		t.hasOffset = in.rest != ""
		if t.hasOffset {
			t.offset = in.offset()
			in.skipZoneName()
		}
	}
	return t, !in.failed && in.rest == "" && month > 0 && day > 0 && (day <= 28 || date.Day() == day)
}

// scanTimeArray reads a local time as Jackson writes it: [2026,3,8], [2026,3,8,10,0], or with
// seconds and nanoseconds too.
func scanTimeArray(s string) (writtenTime, bool) {
	var parts []int
	if len(s) > 200 || json.Unmarshal([]byte(s), &parts) != nil || len(parts) != 3 && (len(parts) < 5 || len(parts) > 7) {
		return writtenTime{}, false
	}
	var p [7]int
	copy(p[:], parts)
	t := time.Date(p[0], time.Month(p[1]), p[2], p[3], p[4], p[5], p[6], time.UTC)
	inRange := p == [7]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond()}
	return writtenTime{wall: t.UnixMilli(), hasClock: len(parts) > 3}, inRange && p[0] >= 1000 && p[0] <= 9999 && !strings.Contains(s, "null")
}

// scanner reads the parts of a time. It remembers any failure, so that its caller checks only
// once, at the end.
type scanner struct {
	rest   string
	failed bool
}

// clock reads "10:00", "10:00:00" or "10:00:00.123456" as milliseconds.
func (in *scanner) clock() int64 {
	minutes := in.number(1, 2, 24) * 60
	in.need(":")
	minutes += in.number(1, 2, 59)
	ms := 0
	if in.take(":") {
		ms = in.number(1, 2, 60) * 1000
		if in.take(".,") {
			ms += in.number(1, 1, 9) * 100
			for unit := 10; in.rest != "" && isDigit(in.rest[0]); unit /= 10 {
				ms += in.number(1, 1, 9) * unit
			}
		}
	}
	return int64(minutes*60_000 + min(ms, 59_999)) // a leap second stays in its minute
}

// zoneName matches what Java and Go write after an offset. The offset already says it all.
var zoneName = regexp.MustCompile(`^(\[[\w/+:-]+\]| ([A-Z][A-Za-z]{1,5}|[+-]\d\d(\d\d)?)( m=[+-][\d.]+)?)$`)

func (in *scanner) skipZoneName() {
	if in.rest != "" && zoneName.MatchString(in.rest) {
		in.rest = ""
	}
}

// offset reads "Z", "UTC", "GMT", "+08:00", "+0800" or "+08" as milliseconds.
func (in *scanner) offset() int64 {
	in.take(" ")
	if in.rest == "UTC" || in.rest == "GMT" {
		in.rest = ""
		return 0
	}
	if in.take("Zz") {
		return 0
	}
	sign := -1
	if !in.take("-") {
		in.need("+")
		sign = 1
	}
	minutes := in.number(2, 2, 23) * 60
	if in.take(":") || in.rest != "" && isDigit(in.rest[0]) {
		minutes += in.number(2, 2, 59)
	}
	return int64(sign * minutes * 60_000)
}

func (in *scanner) take(oneOf string) bool {
	if in.rest == "" || in.rest[0] != oneOf[0] && strings.IndexByte(oneOf, in.rest[0]) < 0 {
		return false
	}
	in.rest = in.rest[1:]
	return true
}

func (in *scanner) need(oneOf string) { in.failed = !in.take(oneOf) || in.failed }

func (in *scanner) number(fewest, most, highest int) int {
	n, i := 0, 0
	for ; i < most && i < len(in.rest) && isDigit(in.rest[i]); i++ {
		n = n*10 + int(in.rest[i]-'0')
	}
	in.rest, in.failed = in.rest[i:], in.failed || i < fewest || n > highest
	return n
}
