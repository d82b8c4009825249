package calendar

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// Between them these skip and repeat midnight, go back across it, shift by half
// an hour, skip a date and repeat one.
var oddZones = []string{
	"UTC", "Asia/Shanghai", "Europe/Amsterdam", "Asia/Kolkata", "Asia/Kathmandu", "America/Sao_Paulo",
	"America/Havana", "America/St_Johns", "Australia/Lord_Howe", "Pacific/Apia", "Pacific/Kwajalein",
	"Africa/Casablanca", "America/Nuuk", "America/Juneau", "Africa/Monrovia", "Antarctica/Troll",
}

func load(t testing.TB, name string) *Calendar {
	t.Helper()
	c, err := Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func at(t testing.TB, text string) int64 {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.UnixMilli()
}

// instants returns random times of the years 1600 to 3500, and times around changes of offset.
func instants(c *Calendar) []int64 {
	random := rand.New(rand.NewPCG(1, 2))
	list := []int64{-1, 0, tableEnd - 1, tableEnd, tableEnd + cycle}
	for range 500 {
		list = append(list, (random.Int64N(1900)-370)*365*msPerDay+random.Int64N(365*msPerDay))
	}
	for _, s := range c.spans[1:min(len(c.spans), 250)] {
		list = append(list, s.start-1, s.start, s.start+random.Int64N(4*msPerHour)-2*msPerHour)
	}
	return list
}

// latestDate asks package time for the latest date that the clocks have shown.
func latestDate(c *Calendar, ms int64) Day {
	t := c.Time(ms)
	day := Date(t.Date())
	if change, _ := t.ZoneBounds(); !change.IsZero() {
		day = max(day, Date(change.Add(-time.Millisecond).Date()))
	}
	return day
}

func TestDaysAgreeWithPackageTime(t *testing.T) {
	for _, name := range oddZones {
		c := load(t, name)
		for _, ms := range instants(c) {
			day := c.DayOf(ms)
			if want := latestDate(c, ms); day != want {
				t.Fatalf("%s: DayOf(%v) = %v, want %v", name, c.Time(ms), day, want)
			}
			start, end := c.DayStart(day), c.DayStart(day+1)
			if ms < start || ms >= end || Date(c.Time(start).Date()) != day || latestDate(c, start-1) >= day || latestDate(c, end-1) != day {
				t.Fatalf("%s: the day of %v runs from %v to %v", name, c.Time(ms), c.Time(start), c.Time(end))
			}
		}
	}
}

func TestPeriodsTileTime(t *testing.T) {
	for _, name := range oddZones {
		c := load(t, name)
		for _, ms := range instants(c) {
			for _, step := range []Step{StepHour, StepDay, StepWeek, StepMonth, StepYear} {
				start, end := c.Period(step, ms)
				_, previousEnd := c.Period(step, start-1)
				nextStart, _ := c.Period(step, end)
				first, last := c.Time(start), c.Time(end-1)
				aligned := map[Step]bool{
					StepHour:  first.Hour() == last.Hour() && end-start <= msPerHour,
					StepDay:   start == c.DayStart(c.DayOf(ms)),
					StepWeek:  first.Weekday() == time.Monday && c.DayOf(end)-c.DayOf(start) == 7,
					StepMonth: first.Day() == 1 && first.Month() == c.Time(end-2*msPerDay).Month(),
					StepYear:  first.YearDay() == 1 && c.Time(end).Year() == first.Year()+1,
				}[step]
				if ms < start || ms >= end || previousEnd != start || nextStart != end || !aligned {
					t.Fatalf("%s: the %s of %v runs from %v to %v", name, step, c.Time(ms), first, last)
				}
			}
		}
	}
}

func TestSlotsHoldTheirInstants(t *testing.T) {
	c := load(t, "America/St_Johns")
	for _, text := range []string{"1s", "7m", "12h", "1d", "1mo"} {
		slot, _ := ParseSlot(text)
		for _, ms := range instants(c) {
			if i := c.SlotOf(slot, ms); ms < c.SlotStart(slot, i) || ms >= c.SlotStart(slot, i+1) {
				t.Fatalf("%v is outside its %v slot %d", c.Time(ms), slot, i)
			}
		}
	}
}

func TestLocalMidnightsTakeOneSlotEach(t *testing.T) {
	c := load(t, "Europe/Amsterdam")
	first := c.SlotOf(Slot{}, at(t, "2024-01-01T00:00:00+01:00"))
	for i := range 366 {
		midnight := time.Date(2024, 1, 1+i, 0, 0, 0, 0, c.Zone())
		if got := c.SlotOf(Slot{}, midnight.UnixMilli()); got != first+int64(i) {
			t.Fatalf("%v is in slot %d of the year, want %d", midnight, got-first, i)
		}
	}
}

func TestRepeatedHourIsTwoSlots(t *testing.T) {
	c := load(t, "Europe/Amsterdam")
	hourly, _ := ParseSlot("1h")
	summer, winter := at(t, "2024-10-27T02:00:00+02:00"), at(t, "2024-10-27T02:00:00+01:00")
	if c.SlotOf(hourly, winter) != c.SlotOf(hourly, summer)+1 {
		t.Error("the two hours are not neighbouring slots")
	}
	hours := 0
	for ms, end := c.Period(StepDay, summer); ms < end; _, ms = c.Period(StepHour, ms) {
		hours++
	}
	if hours != 25 {
		t.Errorf("the day has %d hours", hours)
	}
}

func TestDayStartsAtItsFirstInstant(t *testing.T) {
	for _, test := range []struct {
		zone string
		day  Day
		want string
	}{
		{"America/Sao_Paulo", Date(2018, 11, 4), "2018-11-04T01:00:00-02:00"},
		{"America/Havana", Date(2024, 11, 3), "2024-11-03T00:00:00-04:00"},
		{"Pacific/Apia", Date(2011, 12, 30), "2011-12-31T00:00:00+14:00"},
	} {
		c := load(t, test.zone)
		if got := c.DayStart(test.day); got != at(t, test.want) {
			t.Errorf("%s: %v starts at %v, want %s", test.zone, test.day, c.Time(got), test.want)
		}
	}
}

func TestHoursAreLocalAndAllIsEndless(t *testing.T) {
	c := load(t, "Asia/Kolkata")
	if start, end := c.Period(StepHour, at(t, "2026-03-08T10:10:00+05:30")); start != at(t, "2026-03-08T10:00:00+05:30") || end-start != msPerHour {
		t.Errorf("the hour runs from %v to %v", c.Time(start), c.Time(end))
	}
	if start, end := c.Period(StepAll, 0); start != math.MinInt64 || end != math.MaxInt64 {
		t.Errorf("all runs from %d to %d", start, end)
	}
}

func TestSpellings(t *testing.T) {
	for text, want := range map[string]string{"60m": "1h", "1h30m": "90m", "90s": "90s", "12h": "12h", "1d": "1d", "1mo": "1mo"} {
		var slot Slot
		if err := slot.UnmarshalText([]byte(text)); err != nil || slot.String() != want || slot.IsCalendar() != (text == "1d" || text == "1mo") {
			t.Errorf("slot %q = %v, %v; want %s", text, slot, err, want)
		}
	}
	for _, text := range []string{"", "0s", "-1h", "500ms", "1.5s", "13h", "24h", "2d", "30"} {
		if _, err := ParseSlot(text); err == nil || !strings.Contains(err.Error(), "1d") {
			t.Errorf("slot %q: %v", text, err)
		}
	}
	for _, name := range []string{"", "Local", "Mars/Olympus"} {
		if _, err := Load(name); err == nil {
			t.Errorf("zone %q was accepted", name)
		}
	}
	if step, err := ParseStep("week"); step != StepWeek || err != nil {
		t.Errorf("week = %v, %v", step, err)
	}
	if _, err := ParseStep("fortnight"); err == nil {
		t.Error("fortnight was accepted")
	}
	if got := Day(-1).String(); got != "1969-12-31" {
		t.Errorf("day -1 is %s", got)
	}
}

func BenchmarkDayOf(b *testing.B) {
	for _, name := range []string{"UTC", "Europe/Amsterdam"} {
		c, ms := load(b, name), at(b, "2026-03-08T10:00:00Z")
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c.DayOf(ms)
			}
		})
		b.Run(name+"/package time", func(b *testing.B) {
			for b.Loop() {
				Date(c.Time(ms).Date())
			}
		})
	}
}
