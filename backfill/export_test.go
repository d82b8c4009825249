package backfill

import "time"

// SetClock replaces the clock by which a Loader schedules and finds low-power hours.
func (l *Loader) SetClock(now func() time.Time) { l.now = now }

// WithMemory replaces backfill.memory, with no lower limit.
func (l *Loader) WithMemory(bytes int64) *Loader {
	l.config.Memory = bytes
	return l
}
