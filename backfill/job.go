package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/redisconn"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/setting"
	"github.com/tallymeter/tallymeter/internal/table"
	"github.com/tallymeter/tallymeter/schema"
)

// job is a Job with its name, ready for use.
type job struct {
	Job
	loader *Loader
	name   string
	source Source // nil for SQL
	logger *slog.Logger

	zone   *time.Location
	before int64
	ids    rowid.Range
}

func (l *Loader) add(name string, settings Job, source Source) (err error) {
	j := &job{Job: settings, loader: l, name: name, source: source, logger: l.logger.With("job", name), zone: l.rules.Zone, before: math.MaxInt64}
	j.ids = rowid.Range{First: rowid.FromBig(j.StartID, rowid.Min), Last: rowid.FromBig(j.EndID, rowid.Max)}
	if j.Timezone != "" {
		if j.zone, err = time.LoadLocation(j.Timezone); err != nil {
			return j.refuse("timezone", "%w", err)
		}
	}
	if j.Before != "" {
		before, err := schema.ParseTime(j.Before, l.rules.Zone)
		if err != nil {
			return j.refuse("before", "%w", err)
		}
		j.before = before.UnixMilli()
	}
	l.jobs[name] = j
	return nil
}

func (j *job) isUsage() bool { return j.Kind == "usage" }

func (j *job) withoutRetries() *job {
	hasty := *j
	hasty.Retries = 0
	return &hasty
}

// refuse returns the error for a key of the job that forbids what was asked.
func (j *job) refuse(key, format string, args ...any) error {
	return setting.Errorf("backfill.jobs."+j.name+"."+key, format, args...)
}

// explain names the job in an error.
func (j *job) explain(err error) error {
	if fault, ok := errors.AsType[*table.Fault](err); ok {
		return j.refuse(fault.Key, "%s", fault.Message)
	}
	if _, ok := errors.AsType[*setting.Error](err); ok || err == nil {
		return err
	}
	return fmt.Errorf("job %s: %w", j.name, err)
}

// openJob is a job that is connected to its table.
type openJob struct {
	*job
	reader   *table.Reader // nil if max_time passed while the job was being opened
	identity string
	origin   joblog.Origin
	// opening is the part of max_time that has been used.
	opening time.Duration
	close   func()
	// keepsZeros says that KeepZeros changes how some column is read.
	keepsZeros bool
}

func (j *job) open(ctx context.Context) (*openJob, error) {
	o := &openJob{job: j, reader: &table.Reader{Pace: j.pacer(), Retry: j.retry}}
	columns, _ := j.Columns.selection()
	if j.source != nil {
		o.reader.Table, o.identity, o.close = sourceTable{j.source, new(sync.Mutex), columns}, "source "+cmp.Or(j.Table, j.name), func() {}
		return o, nil
	}
	spec := table.Spec{DSN: j.DSN, Table: j.Table, Where: j.Where, KeepZeros: j.KeepZeros}
	spec.Columns = append([]table.Column{{Key: "columns.id", Name: j.Columns.ID}}, columns...)
	var t *table.SQL
	var outage error
	err := j.retry(ctx, func() (err error) {
		if t, err = table.OpenSQL(ctx, spec); ctx.Err() == nil {
			outage = err
		}
		return err
	})
	if err != nil && outage != nil && errors.Is(context.Cause(ctx), errLimit) {
		return nil, givenUp{outage} // the time went on retries, and the database is not merely slow
	}
	if err != nil {
		return nil, err
	}
	o.origin = joblog.Origin{
		File: t.File, FirstID: t.FirstID.Big(), FirstRow: t.FirstRow,
		FirstTime: strings.ToValidUTF8(t.FirstCell, "?"), TimeColumn: j.Columns.Time,
	}
	if t.Unindexed {
		j.logger.Warn("the ID column has no index that the database will use, so each page may read the whole table: create one",
			"table", j.Table, "column", j.Columns.ID)
	}
	if len(t.ZeroFilled) > 0 && !j.KeepZeros {
		j.logger.Warn("names in ZEROFILL columns lose their leading zeros, so 000042 is stored as 42: to keep them, set backfill.jobs."+j.name+".keep_zeros to true",
			"columns", t.ZeroFilled)
	}
	o.keepsZeros = len(t.ZeroFilled) > 0 && j.KeepZeros
	o.reader.Table, o.identity, o.close = t, t.Identity, func() { _ = t.Close() }
	return o, nil
}

// openWithin is open under a max_time, which is 0 for none.
func (j *job) openWithin(ctx context.Context, maxTime time.Duration) (*openJob, error) {
	began := time.Now()
	if maxTime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, maxTime, errLimit)
		defer cancel()
	}
	o, err := j.open(ctx)
	if _, outage := errors.AsType[givenUp](err); err != nil && !outage && errors.Is(context.Cause(ctx), errLimit) {
		o, err = &openJob{job: j, close: func() {}}, nil
	}
	if err == nil {
		o.opening = time.Since(began)
	}
	return o, err
}

// present returns the part of ids in which the table has rows now. Rows that
// come later are left to the next run: with several workers, a range read too
// early would otherwise be passed over by the next.
func (j *openJob) present(ctx context.Context, ids rowid.Range) (bounds rowid.Range, err error) {
	err = j.retry(ctx, func() (err error) {
		bounds, err = j.reader.Table.Bounds(ctx)
		return err
	})
	return bounds.Within(ids), err
}

// pacer returns a function that gives the pace of the moment, and logs its changes.
func (j *job) pacer() func() table.Pace {
	from, enabled := minuteOfDay(j.LowPower.From)
	to, _ := minuteOfDay(j.LowPower.To)
	wasLow := false
	return func() table.Pace {
		pace := table.Pace{PageSize: j.PageSize, Workers: j.Workers, RowsPerSecond: j.MaxRowsPerSecond}
		const day = 24 * 60
		hour, minute, _ := j.loader.now().In(j.loader.rules.Zone).Clock()
		low := enabled && (hour*60+minute-from+day)%day < (to-from+day)%day
		if low {
			pace.Workers, pace.RowsPerSecond = j.LowPower.Workers, cmp.Or(j.LowPower.MaxRowsPerSecond, j.MaxRowsPerSecond)
		}
		if low != wasLow {
			wasLow = low
			j.logger.Info("the pace changes", "low_power", low, "workers", pace.Workers, "max_rows_per_second", pace.RowsPerSecond)
		}
		return pace
	}
}

// givenUp is a failure whose retries are spent, so that an outer step does not retry it too.
type givenUp struct{ error }

func (g givenUp) Unwrap() error { return g.error }

// rivalRetries is how often in a row a step may lose to another writer. That is
// no failure, so it does not use up the job's retries.
const rivalRetries = 30

// retry runs step until it succeeds, or fails in a way that waiting will not mend.
func (j *job) retry(ctx context.Context, step func() error) error {
	err := j.persist(ctx, func() (bool, error) { return false, step() })
	if err != nil && ctx.Err() != nil {
		return ctx.Err() // each driver has its own words for that
	}
	return err
}

// persist is retry for a long step, whose count of failures starts anew
// whenever it has advanced.
func (j *job) persist(ctx context.Context, step func() (advanced bool, err error)) error {
	for failures, losses := 0, 0; ; {
		advanced, err := step()
		if err == nil || ctx.Err() != nil || final(err) {
			return err
		}
		if advanced {
			failures, losses = 0, 0
		}
		var pause time.Duration
		switch {
		case errors.Is(err, ledger.ErrMoved) && losses < rivalRetries:
			pause, losses = rand.N(20*time.Millisecond<<min(losses, 8)), losses+1
			j.logger.Info("another run has written, or Redis has lost data: going on from what it holds")
		case failures < j.Retries:
			pause, failures = 500*time.Millisecond<<min(failures, 6), failures+1
			j.logger.Warn("waiting to try again", "error", err, "retry", failures, "of", j.Retries, "pause", pause)
		default:
			return givenUp{err}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

func final(err error) bool {
	_, fault := errors.AsType[*table.Fault](err)
	_, wrong := errors.AsType[*setting.Error](err)
	_, spent := errors.AsType[givenUp](err)
	return fault || wrong || spent || redisconn.Refused(err)
}
