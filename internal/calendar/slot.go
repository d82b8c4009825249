package calendar

import (
	"fmt"
	"time"
)

// Slot is the stretch of time that one element of a bucket covers: a fixed length on the
// UTC grid, or a local day or month. The zero value is a day.
type Slot struct {
	ms    int64 // 0 for a calendar slot
	month bool
}

// ParseSlot reads "1d", "1mo", or a length from "1s" to "12h".
func ParseSlot(text string) (Slot, error) {
	switch text {
	case "1d":
		return Slot{}, nil
	case "1mo":
		return Slot{month: true}, nil
	}
	length, err := time.ParseDuration(text)
	if length == 24*time.Hour {
		return Slot{}, fmt.Errorf("%q is not a slot, since a local day can have 23 or 25 hours: use 1d", text)
	}
	if err != nil || length < time.Second || length > 12*time.Hour || length%time.Second != 0 {
		return Slot{}, fmt.Errorf("%q is not a slot: use whole seconds from 1s to 12h (such as 15m), 1d or 1mo", text)
	}
	return Slot{ms: length.Milliseconds()}, nil
}

// IsCalendar reports whether the slot is a local day or month.
func (s Slot) IsCalendar() bool { return s.ms == 0 }

// String gives equal slots one spelling, so that stored settings can be compared as text.
func (s Slot) String() string {
	switch {
	case s.month:
		return "1mo"
	case s.ms == 0:
		return "1d"
	case s.ms%msPerHour == 0:
		return fmt.Sprintf("%dh", s.ms/msPerHour)
	case s.ms%60_000 == 0:
		return fmt.Sprintf("%dm", s.ms/60_000)
	}
	return fmt.Sprintf("%ds", s.ms/1000)
}

// MarshalText returns the text of String.
func (s Slot) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts what ParseSlot does.
func (s *Slot) UnmarshalText(text []byte) error {
	parsed, err := ParseSlot(string(text))
	if err == nil {
		*s = parsed
	}
	return err
}

// SlotOf returns the index of the slot that holds ms. Slot 0 is the first of 1970.
func (c *Calendar) SlotOf(s Slot, ms int64) int64 {
	if s.ms != 0 {
		return floorDiv(ms, s.ms)
	}
	day := c.DayOf(ms)
	if !s.month {
		return int64(day)
	}
	year, month, _ := day.Date()
	return int64(year-1970)*12 + int64(month-time.January)
}

// SlotStart returns the first instant of the slot with the given index.
func (c *Calendar) SlotStart(s Slot, index int64) int64 {
	switch {
	case s.ms != 0:
		return index * s.ms
	case s.month:
		return c.DayStart(Date(1970, time.January+time.Month(index), 1))
	}
	return c.DayStart(Day(index))
}
