// Package backfill loads history into Tallymeter's Redis, beside the live
// stream, from SQL tables or from a [Source] of your own.
//
// Rows are applied in ID order, and a job's cursor moves in the same atomic
// step as its data. So a run may be killed, repeated or raced by another, and
// each use still counts once. docs/backfill.md is the manual.
package backfill

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/setting"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/schema"
)

// Settings are those of the app's configuration that a backfill shares with the
// consumer, and must equal the consumer's. Start from DefaultSettings.
type Settings struct {
	App                  string        // app
	Timezone             string        // timezone
	Earliest             time.Time     // earliest
	MaxFuture            time.Duration // max_future
	Shards               int           // redis.shards
	Slot                 string        // readings.slot
	BucketSlots          int           // readings.bucket_slots
	ReadingRetentionDays int           // readings.retention_days, used only until a consumer has stored its own
	UsageRetentionDays   int           // not used: the retention that a consumer stored holds

	// Logger is told of progress, retries and rejected rows. Default: slog's.
	Logger *slog.Logger
}

// DefaultSettings returns the defaults of the configuration.
func DefaultSettings() Settings {
	return Settings{
		App: "tallymeter", Timezone: "UTC", Earliest: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC), MaxFuture: 24 * time.Hour,
		Shards: 64, Slot: "1d", BucketSlots: 128, UsageRetentionDays: 30,
	}
}

// Loader runs one app's jobs. Apart from Add, its methods are safe for concurrent use.
type Loader struct {
	store  *store.Store
	rules  schema.Rules
	config Config
	jobs   map[string]*job
	logger *slog.Logger
	now    func() time.Time
}

// New returns a Loader with config's jobs. It does no I/O.
func New(client redis.UniversalClient, s Settings, config Config) (*Loader, error) {
	slot, err := calendar.ParseSlot(s.Slot)
	switch {
	case err != nil:
		return nil, setting.Errorf("readings.slot", "%w", err)
	case s.App == "" || s.Shards < 1 || s.BucketSlots < 1:
		return nil, setting.Errorf("Settings", "App, Shards and BucketSlots are required: start from DefaultSettings")
	}
	lay, err := layout.New(s.App, layout.Settings{Shards: s.Shards, Timezone: s.Timezone, Slot: slot, BucketSlots: s.BucketSlots})
	if err != nil {
		return nil, setting.Errorf("timezone", "%w", err)
	}
	return NewOnStore(store.New(client, lay, store.Retention{UsageDays: s.UsageRetentionDays, ReadingDays: s.ReadingRetentionDays}), s, config)
}

// NewOnStore is New for Tallymeter's own commands, which hold a store and no
// client. It takes the layout from the store. Other programs call New.
func NewOnStore(st *store.Store, s Settings, config Config) (*Loader, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	l := &Loader{
		store: st,
		rules: schema.Rules{
			Zone: st.Layout.Calendar.Zone(), Earliest: s.Earliest, MaxFuture: s.MaxFuture,
			ReadingRetentionDays: s.ReadingRetentionDays, CalendarSlots: st.Layout.Slot.IsCalendar(),
		},
		config: config, jobs: map[string]*job{}, logger: s.Logger, now: time.Now,
	}
	if l.logger == nil {
		l.logger = slog.Default()
	}
	for name, settings := range config.Jobs {
		if err := l.add(name, settings, nil); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Add adds a job that reads from source. The job's Columns name fields of the
// source's rows, and its DSN, Where and Workers are not used. Table, if set,
// names the source, so that two usage jobs cannot both count its rows.
func (l *Loader) Add(name string, settings Job, source Source) error {
	if l.jobs[name] != nil {
		return setting.Errorf("backfill.jobs", "has a job named %q already", name)
	}
	settings.Workers, settings.LowPower.Workers = 1, 1
	if err := settings.validate(name); err != nil {
		return err
	}
	if err := settings.validateColumns(name); err != nil {
		return err
	}
	return l.add(name, settings, source)
}

// choose returns the named jobs, or else all that are enabled.
func (l *Loader) choose(names []string) ([]*job, error) {
	all := slices.Sorted(maps.Keys(l.jobs))
	for _, name := range names {
		if l.jobs[name] == nil {
			return nil, setting.Errorf("--job", "there is no job %q; backfill.jobs has [%s]", name, strings.Join(all, ", "))
		}
	}
	var jobs []*job
	for _, name := range all {
		if slices.Contains(names, name) || len(names) == 0 && l.jobs[name].Enabled {
			jobs = append(jobs, l.jobs[name])
		}
	}
	if len(jobs) == 0 {
		return nil, setting.Errorf("backfill.jobs", "has no enabled job: add one, and name the file with --config")
	}
	return jobs, nil
}
