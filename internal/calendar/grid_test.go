package calendar

import (
	"testing"
	"time"
)

func TestAGridCountsTheIntervalsThatAWalkFinds(t *testing.T) {
	for _, zone := range []string{"UTC", "Europe/Amsterdam", "Australia/Lord_Howe", "America/Santiago"} {
		c, err := Load(zone)
		if err != nil {
			t.Fatal(err)
		}
		for _, every := range []string{"", "47m", "1h", "2h", "12h", "1d", "1mo"} {
			grid, err := c.Grid(every, Slot{ms: 6 * msPerHour})
			if err != nil {
				t.Fatal(err)
			}
			for _, year := range []int{1969, 2026, 2499} {
				from, _ := grid.Interval(time.Date(year, 2, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
				for to, want := from, int64(0); to < from+500*msPerDay; want++ {
					if got := grid.Count(from, to); got != want {
						t.Fatalf("%s has %d intervals of %q from %s to %s, and Count says %d", zone, want, every, c.Time(from), c.Time(to), got)
					}
					_, to = grid.Interval(to)
				}
			}
		}
	}
}
