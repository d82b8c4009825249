package calendar_test

import (
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// The model walks along the clock a minute at a time, through nights on which it jumps.
func TestBoundariesFollowTheLocalClock(t *testing.T) {
	for zone, nights := range map[string][]string{
		"Europe/Amsterdam":    {"2026-03-29", "2026-10-25"},
		"Asia/Kolkata":        {"2026-11-02"},
		"Australia/Lord_Howe": {"2026-04-05", "2026-10-04"},
		"America/Havana":      {"2026-03-08", "2026-11-01"},
	} {
		c, err := calendar.Load(zone)
		if err != nil {
			t.Fatal(err)
		}
		for _, length := range []string{"15m", "1h", "2h", "6h"} {
			slot, _ := calendar.ParseSlot(length)
			every, _ := time.ParseDuration(length)
			clock := func(at time.Time) time.Duration {
				_, offset := at.In(c.Zone()).Zone()
				return time.Duration(at.Unix()+int64(offset)) * time.Second
			}
			for _, night := range nights {
				midnight, _ := time.Parse(time.DateOnly, night)
				var want []int64
				for at := midnight.AddDate(0, 0, -1); at.Before(midnight.AddDate(0, 0, 1)); at = at.Add(time.Minute) {
					if clock(at)%every == 0 || clock(at)/every > clock(at.Add(-time.Minute))/every {
						want = append(want, at.UnixMilli())
					}
				}
				for i, end := range want[1:] {
					for _, ms := range []int64{want[i], (want[i] + end) / 2, end - 1} {
						if before, after := c.Boundaries(slot, ms); before != want[i] || after != end {
							t.Fatalf("%s, %s, %s: got %s and %s, want %s and %s",
								zone, length, c.Time(ms), c.Time(before), c.Time(after), c.Time(want[i]), c.Time(end))
						}
					}
				}
			}
		}
	}
}
