package demo

import (
	"fmt"
	"iter"
	"math"
	"time"
)

// readingDays always covers the whole of last month.
const readingDays = 63

const (
	daily       = 24 * time.Hour
	quarterHour = 15 * time.Minute
)

// meter is a register of kWh.
type meter struct {
	site, name, address string
	// every is the time between two readings.
	every time.Duration
	// load is the mean power, in kW.
	load float64
	// start is the time of the first reading. Readings before streamFrom are in the table, and
	// the others come through Kafka.
	start, streamFrom time.Time
	// The meter sends nothing from silentFrom to silentUntil. At replaced, it starts again
	// from 0.
	silentFrom, silentUntil, replaced time.Time
}

func newMeters(now time.Time) []meter {
	ago := func(days int) time.Time { return midnight(now).AddDate(0, 0, -days) }
	meters := []meter{
		{site: "Bakery", name: "E-1041", address: "12 Mill Lane", every: daily, load: 9.5, silentFrom: ago(13), silentUntil: ago(10)},
		{site: "Bakery", name: "E-1042", address: "12 Mill Lane", every: daily, load: 3.1},
		{site: "Depot", name: "E-2210", address: "4 Harbour Road", every: daily, load: 21, replaced: ago(18).Add(630 * time.Minute)},
		{site: "Depot", name: "E-2211", address: "4 Harbour Road", every: daily, load: 6.4},
		{site: "Library", name: "E-3307", address: "1 Market Square", every: daily, load: 4.8},
		{site: "School", name: "E-4415", address: "30 Orchard Way", every: quarterHour, load: 14},
	}
	for i := range meters {
		meters[i].start, meters[i].streamFrom = ago(readingDays), ago(1)
	}
	return meters
}

// register is what the meter shows at t: the integral of a load that swings by
// the day and the week, and never falls to 0.
func (m meter) register(t time.Time) string {
	used := func(t time.Time) float64 {
		hours := float64(t.Unix()) / 3600
		swing := func(share, period, peak float64) float64 {
			return share * period / (2 * math.Pi) * math.Sin(2*math.Pi*(hours-peak)/period)
		}
		return m.load * (hours + swing(0.5, 24, 13) + swing(0.24, 168, 156) + swing(0.1, 61, m.load*7) + swing(0.09, 530, m.load*90))
	}
	zero := m.start.AddDate(0, -5, 0)
	if !m.replaced.IsZero() && !t.Before(m.replaced) {
		zero = m.replaced
	}
	return fmt.Sprintf("%.3f", used(t)-used(zero))
}

// readingTimes yields the times at which the meter was read, up to but not including to.
func (m meter) readingTimes(from, to time.Time) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for t := from; t.Before(to); t = t.Add(m.every) {
			if (t.Before(m.silentFrom) || !t.Before(m.silentUntil)) && !yield(t) {
				return
			}
		}
	}
}
