package schema

import (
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
// for a date, since as seconds they would be before 1974.
func startsWithDate(s string) bool {
	digits := 0
	for digits < len(s) && isDigit(s[digits]) {
		digits++
	}
	return digits == 8 && len(s) == 8 || digits == 4 && len(s) > 4 && (s[4] == '-' || s[4] == '/')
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
	t.hasClock = in.take("Tt ")
	if t.hasClock {
		t.wall += in.clock()
		t.hasOffset = in.rest != ""
		if t.hasOffset {
			t.offset = in.offset()
		}
	}
	return t, !in.failed && in.rest == "" && month > 0 && day > 0 && (day <= 28 || date.Day() == day)
}

// scanner reads the parts of a time. It remembers any failure, so that its caller checks only
// once, at the end.
type scanner struct {
	rest   string
	failed bool
}

// clock reads "10:00", "10:00:00" or "10:00:00.123456" as milliseconds.
func (in *scanner) clock() int64 {
	minutes := in.number(1, 2, 23) * 60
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

// offset reads "Z", "+08:00", "+0800" or "+08" as milliseconds.
func (in *scanner) offset() int64 {
	in.take(" ")
	if in.take("Zz") {
		return 0
	}
	sign := -1
	if !in.take("-") {
		in.need("+")
		sign = 1
	}
	minutes := in.number(2, 2, 23) * 60
	if in.take(":") || in.rest != "" {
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
