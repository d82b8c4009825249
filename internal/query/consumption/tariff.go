package consumption

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// OtherBand is the band of holidays, and of all time that no named band has.
const OtherBand = "other"

const (
	minutesPerDay  = 24 * 60
	minutesPerWeek = 7 * minutesPerDay
)

// Tariff cuts the local week into bands.
type Tariff struct {
	// Bands gives each band's times as a comma-separated list, such as "Mon-Fri 07:00-22:00, Sat".
	// Hours that pass midnight, as in "Fri 22:00-06:00", end on the next day.
	Bands map[string]string `key:"bands"`
	// Holidays has dates, such as 2026-12-25, that belong wholly to the band "other".
	Holidays []string `key:"holidays"`
}

// Validate returns a *setting.Error for the first wrong key of the tariff with that name.
func (t Tariff) Validate(name string) error {
	_, err := t.parse("readings.tariffs." + name + ".")
	return err
}

// timetable is a Tariff that has been parsed.
type timetable struct {
	bands    []string            // sorted, and then OtherBand
	week     [minutesPerWeek]int // the band of each minute, from Monday on
	holidays map[calendar.Day]bool
}

var weekdays = []string{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}

func (t Tariff) parse(prefix string) (*timetable, error) {
	if len(t.Bands) == 0 {
		return nil, setting.Errorf(prefix+"bands", `is required, as in {day: "Mon-Fri 07:00-22:00"}`)
	}
	table := &timetable{bands: append(slices.Sorted(maps.Keys(t.Bands)), OtherBand), holidays: map[calendar.Day]bool{}}
	other := len(t.Bands)
	for i := range table.week {
		table.week[i] = other
	}
	for band, name := range table.bands[:other] {
		if name == OtherBand || name == "" {
			return nil, setting.Errorf(prefix+"bands", "cannot have a band named %q: the time that no band has is called other", name)
		}
		for times := range strings.SplitSeq(t.Bands[name], ",") {
			if err := table.add(band, strings.TrimSpace(times)); err != nil {
				return nil, setting.Errorf(prefix+"bands."+name, "%w", err)
			}
		}
	}
	for _, text := range t.Holidays {
		date, err := time.Parse(time.DateOnly, text)
		if err != nil {
			return nil, setting.Errorf(prefix+"holidays", "has %.80q, which is not a date such as 2026-12-25", text)
		}
		table.holidays[calendar.Date(date.Date())] = true
	}
	return table, nil
}

var bandTimes = regexp.MustCompile(`^(?:([A-Za-z]{3})(?:\s*-\s*([A-Za-z]{3}))?)?\s*(?:(\d\d?):([0-5]\d)\s*-\s*(\d\d?):([0-5]\d))?$`)

// add gives a band the minutes that one item of its list names.
func (t *timetable) add(band int, times string) error {
	misspelled := fmt.Errorf("has %.80q, but takes days, hours or both, such as Sat-Sun, 22:00-06:00 or Mon-Fri 07:00-22:00", times)
	parts := bandTimes.FindStringSubmatch(times)
	if parts == nil || times == "" {
		return misspelled
	}
	firstDay, lastDay, start, end := 0, 6, 0, minutesPerDay
	if parts[1] != "" {
		firstDay, lastDay = weekday(parts[1]), weekday(parts[1])
	}
	if parts[2] != "" {
		lastDay = weekday(parts[2])
	}
	if parts[3] != "" {
		start, end = minuteOfDay(parts[3], parts[4]), minuteOfDay(parts[5], parts[6])
	}
	if firstDay < 0 || lastDay < 0 || start >= minutesPerDay || end > minutesPerDay {
		return misspelled
	}
	if end <= start {
		end += minutesPerDay
	}
	for d := range (lastDay-firstDay+7)%7 + 1 {
		for m := start; m < end; m++ {
			at := ((firstDay+d)*minutesPerDay + m) % minutesPerWeek
			if owner := t.week[at]; owner != band && owner != len(t.bands)-1 {
				return fmt.Errorf("overlaps the band %s on %s at %02d:%02d", t.bands[owner], weekdays[at/minutesPerDay], at/60%24, at%60)
			}
			t.week[at] = band
		}
	}
	return nil
}

func weekday(name string) int {
	return slices.IndexFunc(weekdays, func(d string) bool { return strings.EqualFold(d, name) })
}

// minuteOfDay takes digits only.
func minuteOfDay(hours, minutes string) int {
	h, _ := strconv.Atoi(hours)
	m, _ := strconv.Atoi(minutes)
	return 60*h + m
}

// bandAt returns the band of an instant, and a later instant up to which that band holds.
func (t *timetable) bandAt(c *calendar.Calendar, ms int64) (band int, until int64) {
	_, hourEnd := c.Period(calendar.StepHour, ms) // the clocks do not change before then
	local := c.Time(ms)
	if t.holidays[calendar.Date(local.Date())] {
		return len(t.bands) - 1, hourEnd
	}
	at := (int(local.Weekday())+6)%7*minutesPerDay + local.Hour()*60 + local.Minute()
	band, until = t.week[at], ms-int64(local.Second()*1000+local.Nanosecond()/1e6)
	for ; until < hourEnd && t.week[at] == band; at++ {
		until += minute
	}
	return band, min(until, hourEnd)
}
