package schema

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
)

// TimeFormat reads times that are spelled in one way. The zero value reads the spellings of
// [ParseTime].
type TimeFormat struct {
	name string
	// layout is a pattern in the notation of package time. It is empty for a Unix time, whose
	// unit is 10^exp milliseconds.
	layout              string
	exp                 int
	hasClock, hasOffset bool
}

var (
	unixExponents = map[string]int{"unix": 3, "%s": 3, "unix_ms": 0, "unix_us": -3, "unix_ns": -6}

	// lenientPatterns rewrites a strftime pattern so that its numbers need no leading zeros.
	// Package time reads a fraction after the seconds without being asked.
	lenientPatterns = strings.NewReplacer(
		"%%", "%%", "%d", "%-d", "%e", "%-d", "%m", "%-m", "%I", "%-I", "%-H", "%H", "%k", "%H", "%l", "%-I",
		"%F", "%Y-%-m-%-d", "%D", "%-m/%-d/%y", "%:z", "%z", ".%f", "", ",%f", "", ".%L", "", ",%L", "", ".%N", "",
	)
	offsetWithColon = regexp.MustCompile(`([+-]\d\d):(\d\d)$`)
)

// NewTimeFormat takes a strftime pattern that has a year, a month and a day; or unix, unix_ms,
// unix_us or unix_ns; or "" for the spellings of [ParseTime].
func NewTimeFormat(pattern string) (TimeFormat, error) {
	if exp, isUnix := unixExponents[pattern]; isUnix || pattern == "" {
		return TimeFormat{name: pattern, exp: exp}, nil
	}
	const allowed = `must be a strftime pattern such as "%d/%m/%Y %H:%M", or unix, unix_ms, unix_us or unix_ns`
	if !strings.Contains(pattern, "%") {
		return TimeFormat{}, errors.New(allowed)
	}
	layout, err := strftime.Layout(lenientPatterns.Replace(pattern))
	if err != nil {
		return TimeFormat{}, fmt.Errorf("%s (%v)", allowed, err)
	}
	if strings.Contains(layout, "MST") {
		return TimeFormat{}, errors.New("cannot have %Z, since a name such as CST stands for several zones; use %z, or write the name itself and set timezone")
	}
	f := TimeFormat{name: pattern, layout: strings.Replace(layout, "-0700", "Z0700", 1), hasOffset: strings.Contains(layout, "-0700")}

	// What the pattern cannot write and read back, it would silently leave out of every time.
	sample := time.Date(2026, 11, 23, 17, 45, 0, 0, time.UTC)
	back, err := time.Parse(f.layout, sample.Format(f.layout))
	switch {
	case err != nil || back.Year() != sample.Year() || back.Month() != sample.Month():
		return TimeFormat{}, errors.New("must have a year (%Y) and a month (%m), and a day (%d) unless each time is a whole month")
	case back.Hour() == sample.Hour()-12:
		return TimeFormat{}, errors.New("has %I without %p, which cannot tell morning from evening; use %H for a clock of 24 hours")
	case back.Hour() != 0 && back.Day() != sample.Day() || back.Hour() == 0 && back.Minute() != 0:
		return TimeFormat{}, errors.New("leaves out the day (%d) or the hour (%H); %m is the month, and %M the minute")
	}
	f.hasClock = back.Hour() != 0
	return f, nil
}

// Parse returns the instants that a text may mean, in Unix milliseconds. They differ only for a
// local time that the zone repeats. The error is a [*Rejection].
func (f TimeFormat) Parse(text string, zone *time.Location) (earlier, later int64, err error) {
	text, zone = trimSpace(text), cmp.Or(zone, time.UTC)
	t, err := f.scan(text)
	if err != nil {
		return 0, 0, err
	}
	if earlier, later, repeats := t.repeatsIn(zone); repeats {
		return earlier, later, nil
	}
	ms, err := t.instant(text, zone, false)
	return ms, ms, err
}

func (f TimeFormat) isUnix() bool { return f.name != "" && f.layout == "" }

func (f TimeFormat) scan(s string) (writtenTime, error) {
	if f.name == "" {
		return scanAnyTime(s)
	}
	scan := f.scanPattern
	if f.isUnix() {
		scan = f.scanUnix
	}
	t, ok := scan(s)
	if !ok {
		return t, reject(ReasonBadTime, "%s does not fit time_format, which is %s", quote(s), quote(f.name))
	}
	return t, nil
}

func (f TimeFormat) scanUnix(s string) (writtenTime, bool) {
	number, err := ParseDecimal(s)
	ms, fits := floorTimes(number, f.exp)
	return writtenTime{wall: ms, hasOffset: true}, err == nil && fits
}

func (f TimeFormat) scanPattern(s string) (writtenTime, bool) {
	if f.hasOffset {
		s = offsetWithColon.ReplaceAllString(s, "$1$2")
	}
	parsed, err := time.ParseInLocation(f.layout, s, time.UTC)
	hasClock := f.hasClock
	if err != nil && hasClock && strings.Contains(s, "24:00") {
		parsed, err = time.ParseInLocation(f.layout, strings.Replace(s, "24:00", "00:00", 1), time.UTC)
		if hour, minute, second := parsed.Clock(); hour+minute+second+parsed.Nanosecond() > 0 {
			return writtenTime{}, false
		}
		parsed, hasClock = parsed.Add(24*time.Hour), false
	}
	return writtenTime{wall: parsed.UnixMilli(), hasClock: hasClock, hasOffset: f.hasOffset}, err == nil
}
