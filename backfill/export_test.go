package backfill

import "time"

// SetClock replaces the clock by which a Loader schedules and finds low-power hours.
func (l *Loader) SetClock(now func() time.Time) { l.now = now }
