package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/schema"
)

// job is a Job with its name, and with its settings parsed. It never changes.
type job struct {
	loader     *Loader
	name       string
	settings   Job
	mapping    rows.Mapping
	ids        rowid.Range // from start_id to end_id
	openSource sourceOpener
	files      *fileSettings // nil unless the job reads files
	retry      retry.Policy
	logger     *slog.Logger
}

// sourceOpener makes one try at opening a job's rows. Each kind of source has one.
type sourceOpener func(context.Context, *job) (rows.Source, error)

func (l *Loader) addJob(name string, settings Job, openSource sourceOpener) (err error) {
	logger := l.logger.With("job", name)
	j := &job{
		loader: l, name: name, settings: settings, openSource: openSource, logger: logger,
		mapping: settings.rowMapping(),
		ids:     rowid.Range{First: rowid.FromBig(settings.StartID, rowid.Min), Last: rowid.FromBig(settings.EndID, rowid.Max)},
		retry:   retry.Policy{Retries: settings.Retries, Logger: logger},
	}
	j.mapping.Zone, j.mapping.Cutoff = l.rules.Zone, math.MaxInt64
	if settings.Timezone != "" {
		if j.mapping.Zone, err = time.LoadLocation(settings.Timezone); err != nil {
			return j.refuse("timezone", "%w", err)
		}
	}
	if settings.Before != "" {
		before, err := schema.ParseTime(settings.Before, l.rules.Zone)
		if err != nil {
			return j.refuse("before", "%w", err)
		}
		j.mapping.Cutoff = before.UnixMilli()
	}
	l.jobs[name] = j
	return nil
}

func (j *job) isUsage() bool { return j.mapping.Usage }

func (j *job) withoutRetries() *job {
	clone := *j
	clone.retry.Retries = 0
	return &clone
}

// refuse returns the error for a setting of the job that forbids what was asked.
func (j *job) refuse(key, message string, args ...any) error {
	if j.files != nil && j.files.byFlags {
		return setting.Errorf(flagOf(key), message, args...)
	}
	return setting.Errorf("backfill.jobs."+j.name+"."+key, message, args...)
}

// wrapError adds the job's name to an error. It returns nil for nil.
func (j *job) wrapError(err error) error {
	if fault, ok := errors.AsType[*rows.Fault](err); ok {
		return j.refuse(fault.Key, "%s", fault.Message)
	}
	if err == nil || IsRefusal(err) {
		return err
	}
	return fmt.Errorf("job %s: %w", j.name, err)
}

// open returns a reader of the job's rows. The caller closes it.
func (j *job) open(ctx context.Context) (*rows.Reader, error) {
	var source rows.Source
	var lastFailure error
	err := j.retry.Do(ctx, func() (err error) {
		source, err = j.openSource(ctx, j)
		if ctx.Err() == nil {
			lastFailure = err
		}
		return err
	})
	if err != nil && lastFailure != nil && errors.Is(context.Cause(ctx), errLimit) {
		// max_time was spent on retries, so the source is down and not merely slow.
		return nil, retry.GiveUp(lastFailure)
	}
	if err != nil {
		return nil, err
	}
	return &rows.Reader{Source: source, Pace: j.pacer(), Retry: j.retry.Do}, nil
}

// withReader opens the job's rows, calls use, and closes them again.
func (j *job) withReader(ctx context.Context, use func(*rows.Reader) error) error {
	reader, err := j.open(ctx)
	if err != nil {
		return j.wrapError(err)
	}
	defer reader.Close()
	if files, ok := reader.Source.(*fileSource); ok {
		if err := j.retry.Do(ctx, func() error { return files.makePlan(ctx) }); err != nil {
			return j.wrapError(err)
		}
		if missing := files.plan.missing(); len(missing) > 0 {
			j.logger.Warn("files that the job has loaded are gone, so their rows are not read", "files", len(missing), "first", missing[0])
		}
	}
	return j.wrapError(use(reader))
}

// presentRules has the retention that is stored in Redis, if there is one.
func (l *Loader) presentRules(ctx context.Context) (schema.Rules, error) {
	retention, err := l.store.Ledger.Retention(ctx)
	rules := l.rules
	if retention.Known() || retention.ReadingDays > 0 {
		rules.ReadingRetentionDays = retention.ReadingDays
	}
	return rules, err
}

func (j *job) newDecoder(ctx context.Context) (*rows.Decoder, error) {
	rules, err := j.loader.presentRules(ctx)
	if err != nil {
		return nil, err
	}
	return rows.NewDecoder(j.mapping, rules)
}

// pacer returns a function that gives the pace for the present time of day, and logs each change.
func (j *job) pacer() func() rows.Pace {
	s := j.settings
	from, enabled := minuteOfDay(s.LowPower.From)
	to, _ := minuteOfDay(s.LowPower.To)
	wasLow := false
	return func() rows.Pace {
		pace := rows.Pace{PageSize: s.PageSize, Workers: s.Workers, RowsPerSecond: s.MaxRowsPerSecond}
		const day = 24 * 60
		hour, minute, _ := j.loader.now().In(j.loader.rules.Zone).Clock()
		low := enabled && (hour*60+minute-from+day)%day < (to-from+day)%day
		if low {
			pace.Workers, pace.RowsPerSecond = s.LowPower.Workers, cmp.Or(s.LowPower.MaxRowsPerSecond, s.MaxRowsPerSecond)
		}
		if low != wasLow {
			wasLow = low
			j.logger.Info("the pace changes", "low_power", low, "workers", pace.Workers, "max_rows_per_second", pace.RowsPerSecond)
		}
		return pace
	}
}
