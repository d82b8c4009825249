package demo

import (
	"fmt"
	"iter"
	"math"
	"time"
)

const (
	// briefDays always covers the whole of last month.
	briefDays = 63
	// longDays is the history of a daily meter, which is long enough to zoom out to years.
	longDays = 430

	daily       = 24 * time.Hour
	quarterHour = 15 * time.Minute
)

// site is a customer's building. Its region and customer are labels in the catalog.
type site struct{ name, address, region, customer string }

// meter is a simulated meter. The first letter of its name chooses its type in describeMeters.
type meter struct {
	site site
	name string
	// every is the time between two readings. A meter without it never reports.
	every time.Duration
	// load is the mean use in an hour, and solar is what its panels yield on a clear day.
	load, solar float64
	// perInterval says that a reading is the use of one interval, and no running total.
	perInterval bool
	// twoRates says that it has the values peak and low in place of a value.
	twoRates bool
	// start is the time of the first reading. Readings before streamFrom are in the table, and
	// the others come through Kafka.
	start, streamFrom time.Time
	// The meter sends nothing from silentFrom to silentUntil. At replaced, it starts again
	// from 0.
	silentFrom, silentUntil, replaced time.Time
}

// newMeters returns a fleet in which last month's bill has every status.
func newMeters(now time.Time) []meter {
	var (
		bakery  = site{"Visser Bakery", "12 Mill Lane", "North", "C-1001"}
		branch  = site{"Visser Bakery 2", "7 Station Square", "South", "C-1002"}
		depot   = site{"Harbour Depot", "4 Harbour Road", "South", "C-1003"}
		library = site{"Library", "1 Market Square", "Centre", "C-1004"}
		hall    = site{"Town Hall", "2 Market Square", "Centre", "C-1004"}
		school  = site{"Orchard School", "30 Orchard Way", "North", "C-1004"}
		farm    = site{"Sunny Acre Farm", "88 Dyke Road", "North", "C-1005"}
		gym     = site{"Sports Hall", "5 Park Avenue", "South", "C-1006"}
	)
	ago := func(days int) time.Time { return midnight(now).AddDate(0, 0, -days) }
	lastMonth := func(day int) time.Time { return time.Date(now.Year(), now.Month()-1, day, 0, 0, 0, 0, time.UTC) }
	meters := []meter{
		{site: bakery, name: "E-1041", every: daily, load: 9.5, silentFrom: lastMonth(9), silentUntil: lastMonth(12)},
		{site: bakery, name: "E-1042", every: daily, load: 3.1},
		{site: bakery, name: "W-1043", every: daily, load: 0.06},
		{site: branch, name: "E-1150", every: daily, load: 5.2},
		{site: depot, name: "E-2210", every: daily, load: 21, replaced: lastMonth(17).Add(630 * time.Minute)},
		{site: depot, name: "E-2211", every: daily, load: 6.4},
		{site: depot, name: "W-2212"},
		{site: library, name: "E-3307", every: daily, load: 4.8},
		{site: library, name: "W-3308", every: daily, load: 0.03, silentFrom: lastMonth(21), silentUntil: now.AddDate(1, 0, 0)},
		{site: school, name: "Q-4415", every: quarterHour, load: 14, perInterval: true},
		{site: school, name: "W-4416", every: daily, load: 0.11},
		{site: farm, name: "S-5120", every: time.Hour, load: 1.3, solar: 62},
		{site: hall, name: "E-6001", every: daily, load: 7.7, twoRates: true},
		{site: hall, name: "H-6002", every: 21 * daily, load: 0.05},
		{site: gym, name: "X-7000", every: daily, load: 2.4, perInterval: true},
	}
	for i := range meters {
		m := &meters[i]
		m.start, m.streamFrom = ago(briefDays), ago(1)
		switch {
		case m.twoRates: // the table has no columns for them
			m.streamFrom = m.start
		case m.every == daily:
			m.start = ago(longDays)
		}
	}
	return meters
}

// used is the integral of a load that swings by the day, the week and the season, and never falls to 0.
func (m meter) used(t time.Time) float64 {
	hours := float64(t.Unix()) / 3600
	swing := func(share, period, peak float64) float64 {
		return share * period / (2 * math.Pi) * math.Sin(2*math.Pi*(hours-peak)/period)
	}
	return m.load * (hours + swing(0.45, 24, 13) + swing(0.18, 168, 156) + swing(0.08, 61, m.load*7) + swing(0.22, 8766, 400))
}

// yielded is what the panels have made since the meter's start. The sun shines from 06:00 to 18:00.
func (m meter) yielded(t time.Time) (total float64) {
	for day := m.start; m.solar > 0 && day.Before(t); day = day.Add(daily) {
		clearness := 0.55 + 0.45*math.Sin(float64(day.YearDay())*0.9)
		daylight := min(max(t.Sub(day).Hours()-6, 0), 12) / 12
		total += m.solar * clearness * (1 - math.Cos(math.Pi*daylight)) / 2
	}
	return total
}

// shows is the meter's reading that is dated t, as far as it is known at now.
func (m meter) shows(t, now time.Time) float64 {
	if m.perInterval {
		return m.used(t.Add(min(m.every, now.Sub(t)))) - m.used(t)
	}
	zero := m.start.AddDate(0, -5, 0)
	if !m.replaced.IsZero() && !t.Before(m.replaced) {
		zero = m.replaced
	}
	return m.used(t) - m.used(zero) - m.yielded(t)
}

func decimal(value float64) string { return fmt.Sprintf("%.3f", value) }

// readingTimes yields the times at which the meter was read, from from up to but not including to.
func (m meter) readingTimes(from, to time.Time) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for t := m.start; m.every > 0 && t.Before(to); t = t.Add(m.every) {
			isSilent := !t.Before(m.silentFrom) && t.Before(m.silentUntil)
			if !t.Before(from) && !isSilent && !yield(t) {
				return
			}
		}
	}
}
