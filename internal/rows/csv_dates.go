package rows

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A short date, such as 22/10/2023 or 29.10.22, does not say which part is which. A file's dates
// are read in the one order in which all of them exist.

// dateOrders is a set of the orders below.
type dateOrders uint8

const (
	dayFirst dateOrders = 1 << iota
	monthFirst
	yearFirst // only with a year of two digits
	anyOrder  = dayFirst | monthFirst | yearFirst
)

// shortDate is the three parts of a date, and the text that follows it.
type shortDate struct {
	parts      [3]int
	separator  byte
	namedMonth bool
	longYear   bool
	rest       []byte
}

func parseShortDate(text []byte) (d shortDate, ok bool) {
	for i := range d.parts {
		n := 0
		for ; n < len(text) && n < 5 && isDigit(text[n]); n++ {
			d.parts[i] = 10*d.parts[i] + int(text[n]-'0')
		}
		if i == 1 && n == 0 && len(text) > 3 {
			n = max(0, bytes.IndexByte(text, d.separator))
			d.parts[i], d.namedMonth = monthNamed(text[:n]), true
		} else if n == 0 || i < 2 && n > 2 || i == 2 && n != 2 && n != 4 {
			return d, false
		}
		if text = text[n:]; i == 2 {
			d.longYear, d.rest = n == 4, text
			break
		}
		if len(text) == 0 || i == 0 && strings.IndexByte("./- ", text[0]) < 0 || i == 1 && text[0] != d.separator {
			return d, false
		}
		d.separator, text = text[0], text[1:]
	}
	return d, d.parts[1] > 0 && (len(d.rest) == 0 || strings.IndexByte(" T,", d.rest[0]) >= 0)
}

func monthNamed(name []byte) int {
	for month := time.January; month <= time.December; month++ {
		if full := month.String(); strings.EqualFold(string(name), full) || strings.EqualFold(string(name), full[:3]) {
			return int(month)
		}
	}
	return 0
}

// in returns the date that d is in one order, and false if there is no such day.
func (d shortDate) in(order dateOrders, now time.Time) (time.Time, bool) {
	day, month, year := d.parts[0], d.parts[1], d.parts[2]
	switch {
	case order == monthFirst && d.namedMonth, order == yearFirst && d.longYear:
		return time.Time{}, false
	case order == monthFirst:
		day, month = month, day
	case order == yearFirst:
		day, year = year, day
	}
	if !d.longYear {
		if year += 1900; year < 1969 {
			year += 100
		}
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	// 29.10.22 exists in two orders. It is not the year 2029 while that is far ahead.
	return date, date.Day() == day && int(date.Month()) == month && (order != yearFirst || year <= now.Year()+1)
}

// read returns the orders in which d exists, and the different dates that it is in those of them that are allowed.
func (d shortDate) read(allowed dateOrders, now time.Time) (exists dateOrders, dates []time.Time) {
	for order := dayFirst; order <= yearFirst; order <<= 1 {
		date, ok := d.in(order, now)
		if ok {
			exists |= order
		}
		if ok && allowed&order != 0 && (len(dates) == 0 || !date.Equal(dates[0])) {
			dates = append(dates, date)
		}
	}
	return exists, dates
}

// patterns spells the values of time_format that d could have.
func (d shortDate) patterns(orders dateOrders, now time.Time) string {
	year, month := "%y", "%m"
	if d.longYear {
		year = "%Y"
	}
	if d.namedMonth {
		month = "%b"
	}
	clock := clockPattern.FindSubmatch(d.rest)
	rest := ""
	if clock != nil {
		rest = string(clock[1]) + "%H:%M"
		if len(clock[4]) > 0 {
			rest += ":%S"
		}
		if len(clock[5]) > 0 {
			rest = strings.Replace(rest, "%H", "%I", 1) + " %p"
		}
	}
	var choices []string
	for i, parts := range [][]string{{"%d", month, year}, {month, "%d", year}, {year, month, "%d"}} {
		if _, ok := d.in(1<<i, now); ok && orders&(1<<i) != 0 {
			choices = append(choices, strconv.Quote(strings.Join(parts, string(d.separator))+rest))
		}
	}
	return strings.Join(choices, " or ")
}

var clockPattern = regexp.MustCompile(`^([ T,]+)(\d\d?)(:\d\d)(:\d\d(?:\.\d+)?)?(?:[ \x{a0}\x{202f}]*([AaPp])[Mm])?`)

// appendISO appends a time that begins with a short date in the spelling of records. It
// returns an error if the date is not one date in the allowed orders. Any other text is
// appended as it is, for the Decoder to judge.
func appendISO(out, text []byte, allowed dateOrders, now time.Time) ([]byte, error) {
	d, ok := parseShortDate(text)
	if !ok {
		return append(out, text...), nil
	}
	exists, dates := d.read(allowed, now)
	switch {
	case exists == 0:
		return append(out, text...), nil
	case len(dates) == 0:
		return out, fmt.Errorf("the date %q has its day and month in another order than the dates above it; mend the file, or set the format, such as %s", text, d.patterns(exists, now))
	case len(dates) > 1:
		return out, fmt.Errorf("the date %q can be %s or %s, and no other date of the file settles it; set the format to %s",
			text, dates[0].Format("2 January 2006"), dates[1].Format("2 January 2006"), d.patterns(allowed, now))
	}
	out = dates[0].AppendFormat(out, time.DateOnly)
	if n := len(d.rest); n == 0 || (n == len(" 10:00") || n == len(" 10:00:00")) && d.rest[3] == ':' && isDigit(d.rest[1]) && isDigit(d.rest[n-1]) {
		return append(out, d.rest...), nil
	}
	clock := clockPattern.FindSubmatch(d.rest)
	if clock == nil {
		return append(out, d.rest...), nil
	}
	hour, _ := strconv.Atoi(string(clock[2]))
	if len(clock[5]) > 0 && hour <= 12 {
		if hour %= 12; clock[5][0]|0x20 == 'p' {
			hour += 12
		}
	}
	return fmt.Appendf(out, " %02d%s%s%s", hour, clock[3], clock[4], d.rest[len(clock[0]):]), nil
}

// dateSurvey narrows the orders down, date by date.
type dateSurvey struct {
	possible dateOrders
	now      time.Time
	last     []byte
	// open has, for each pair of orders, the first date on which they differ.
	open  [anyOrder + 1]example
	mixed error
}

type example struct {
	text string
	line int
}

func (s *dateSurvey) add(text []byte, line int) {
	d, ok := parseShortDate(text)
	date := text[:len(text)-len(d.rest)]
	if !ok || bytes.Equal(date, s.last) || s.mixed != nil {
		return
	}
	s.last = append(s.last[:0], date...)
	exists, _ := d.read(anyOrder, s.now)
	if exists == 0 {
		return // the row is rejected
	}
	if exists&s.possible == 0 {
		_, err := appendISO(nil, text, s.possible, s.now)
		s.mixed = fmt.Errorf("line %d: %w", line, err)
		return
	}
	s.possible &= exists
	for _, pair := range []dateOrders{dayFirst | monthFirst, dayFirst | yearFirst, monthFirst | yearFirst} {
		if _, dates := d.read(pair, s.now); len(dates) > 1 && s.open[pair].line == 0 {
			s.open[pair] = example{string(text), line}
		}
	}
}

// isSettled is also true of a file that has had no short date.
func (s *dateSurvey) isSettled() bool {
	return s.last == nil || s.possible&(s.possible-1) == 0 || s.mixed != nil
}

func (s *dateSurvey) result() (dateOrders, error) {
	for pair, first := range s.open {
		if s.mixed == nil && first.line > 0 && s.possible&dateOrders(pair) == dateOrders(pair) {
			_, err := appendISO(nil, []byte(first.text), s.possible, s.now)
			return 0, fmt.Errorf("line %d: %w", first.line, err)
		}
	}
	return s.possible, s.mixed
}
