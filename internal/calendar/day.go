package calendar

import "time"

const (
	msPerHour = 3_600_000
	msPerDay  = 24 * msPerHour
)

// Day is a date, as days since 1970-01-01. It belongs to no zone.
type Day int32

// Date returns the given date. Like time.Date, it carries over a month or day
// that is out of range.
func Date(year int, month time.Month, day int) Day {
	return Day(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixMilli() / msPerDay)
}

// Date returns the parts of the date.
func (d Day) Date() (year int, month time.Month, day int) { return d.midnightUTC().Date() }

// String spells the date as in 2026-03-08.
func (d Day) String() string { return d.midnightUTC().Format(time.DateOnly) }

func (d Day) midnightUTC() time.Time { return time.Unix(int64(d)*(msPerDay/1000), 0).UTC() }

// floorDiv rounds down, so that times before 1970 fall on the same grid. n is positive.
func floorDiv(a, n int64) int64 {
	if a < 0 {
		return (a+1)/n - 1
	}
	return a / n
}
