// Package backfill loads history into Tallymeter's Redis, beside the live
// stream, from SQL tables, from CSV files or from a [Source] of your own.
//
// Rows are applied in ID order, and a job's cursor moves in the same atomic
// step as its data. So a run may be killed, repeated or raced by another, and
// each use still counts once. docs/backfill.md is the manual.
//
// Call [New], add any sources of your own with [Loader.Add], and call [Loader.Run].
package backfill

// The parts of a backfill, and where to read each:
//
//	sources  source.go, source_sql.go and source_file.go each open a rows.Source.
//	files    file_*.go decide which of a job's files are new, corrected or already counted.
//	the run  run.go, run_job.go, attempt.go, attempt_rows.go and writer.go, from the outside in.
//	checks   positions.go, definition.go, origin.go and claim.go refuse a run that could skip or repeat rows.
//	verify   verify.go, and the package backfill/internal/verify.

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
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
	Format               int           // redis.format; 0 means the latest
	Keep                 string        // readings.keep; "" means latest
	Slot                 string        // readings.slot
	BucketSlots          int           // readings.bucket_slots, which defaults to 256 if readings.keep is all
	ReadingRetentionDays int           // readings.retention_days, used only until a consumer has stored its own
	EraseTopic           string        // readings.erase_topic; if set, readings wait until a consumer has put its erases in Redis

	// UsageRetentionDays has no effect.
	//
	// Deprecated: A backfill follows the retention that a consumer has stored in Redis.
	UsageRetentionDays int

	// Logger gets progress, retries and rejected rows. Default: slog.Default().
	Logger *slog.Logger
}

// DefaultSettings returns the defaults of the configuration.
func DefaultSettings() Settings {
	return Settings{
		App: "tallymeter", Timezone: "UTC", Earliest: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC), MaxFuture: 24 * time.Hour,
		Shards: 64, Slot: "1d", BucketSlots: 128, UsageRetentionDays: 30,
	}
}

// Loader runs one app's jobs. Apart from those that add jobs, its methods are safe for concurrent use.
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
	if err := config.Validate(); err != nil {
		return nil, err
	}
	slot, err := calendar.ParseSlot(s.Slot)
	switch {
	case err != nil:
		return nil, setting.Errorf("readings.slot", "%w", err)
	case s.App == "" || s.Shards < 1 || s.BucketSlots < 1:
		return nil, setting.Errorf("Settings", "App, Shards and BucketSlots are required: start from DefaultSettings")
	}
	if err := format.Validate(s.Format, s.Keep); err != nil {
		return nil, err
	}
	lay, err := format.NewLayout(s.App, format.Settings{
		Format: s.Format, Shards: s.Shards, Timezone: s.Timezone, Slot: slot, BucketSlots: s.BucketSlots, KeepAll: s.Keep == "all",
	})
	if err != nil {
		return nil, setting.Errorf("timezone", "%w", err)
	}
	l := &Loader{
		store: store.New(client, lay, store.Retention{ReadingDays: s.ReadingRetentionDays}),
		rules: schema.Rules{
			Zone: lay.Calendar.Zone(), Earliest: s.Earliest, MaxFuture: s.MaxFuture,
			ReadingRetentionDays: s.ReadingRetentionDays, CalendarSlots: slot.IsCalendar() && !lay.KeepAll,
		},
		config: config, jobs: map[string]*job{}, logger: s.Logger, now: time.Now,
	}
	l.store.Erases.Required = s.EraseTopic != ""
	if l.logger == nil {
		l.logger = slog.Default()
	}
	for name, settings := range config.Jobs {
		if settings.File != "" {
			err = l.addFileJob(name, settings, fileSettings{pattern: settings.File})
		} else {
			err = l.addJob(name, settings, openSQL)
		}
		if err != nil {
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
	return l.addJob(name, settings, userSourceOpener(source))
}

// IsRefusal reports whether an error from this package means a wrong setting, or a
// run that was refused as unsafe. Trying again will not help. The error's message
// names the setting and the way out.
func IsRefusal(err error) bool {
	_, found := errors.AsType[*setting.Error](err)
	return found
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
		if slices.Contains(names, name) || len(names) == 0 && l.jobs[name].settings.Enabled {
			jobs = append(jobs, l.jobs[name])
		}
	}
	if len(jobs) == 0 {
		return nil, setting.Errorf("backfill.jobs", "has no enabled job: add one, and name the file with --config")
	}
	return jobs, nil
}
