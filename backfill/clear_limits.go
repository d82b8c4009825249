package backfill

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// clearIfAsked does the clear that --clear or a job's clear_before_run asks for.
// With clear_before_run, a limit that stops one run short would stop every run at
// the same place. So it first checks that the load can finish.
func (l *Loader) clearIfAsked(ctx context.Context, runs []*run, options RunOptions) error {
	everyRun := !options.isRange() && slices.ContainsFunc(runs, func(r *run) bool { return r.job.settings.ClearBeforeRun })
	if !everyRun && !options.Clear {
		return nil
	}
	resume := false
	for _, r := range runs {
		if r.reader == nil {
			return r.job.refuse("max_time", "passed before the table could be read, so nothing was cleared: raise it")
		}
		if !everyRun || r.job.isUsage() {
			continue
		}
		if err := r.checkLimitsAllowAllRows(ctx); err != nil {
			return r.job.wrapError(err)
		}
		unfinished, err := r.lastRanOutOfTime(ctx)
		if err != nil {
			return r.job.wrapError(err)
		}
		resume = resume || unfinished
	}
	if resume && !options.Clear {
		l.logger.Warn("the last run did not reach the last row, so this one goes on from there and clears nothing: raise max_time to clear before every run")
		return nil
	}
	return l.clear(ctx, runs, options.Force)
}

// checkLimitsAllowAllRows refuses limits that are certain to stop the run before the last row.
func (r *run) checkLimitsAllowAllRows(ctx context.Context) error {
	key, limit := "max_rows", cmp.Or(r.maxRows, math.MaxInt64)
	if paced := r.maxTime.Seconds() * float64(r.job.settings.MaxRowsPerSecond); paced > 0 && paced < float64(limit) {
		key, limit = "max_time", max(1, int64(paced))
	}
	if limit == math.MaxInt64 {
		return nil
	}
	more, err := r.reader.HasMoreThan(ctx, r.job.ids, limit)
	if more {
		return r.job.refuse(key, "lets a run load only %d rows, and the table has more, so with clear_before_run every run would wipe the readings "+
			"and stop short. Nothing was cleared: raise or remove the limit, or turn clear_before_run off", limit)
	}
	return err
}

// lastRanOutOfTime reports whether the job has a max_time, and is only partly loaded.
func (r *run) lastRanOutOfTime(ctx context.Context) (unfinished bool, err error) {
	if r.maxTime == 0 {
		return false, nil
	}
	err = r.job.retry.Do(ctx, func() error {
		positions, err := r.job.loader.readPositions(ctx, jobs.Source(r.job.name))
		unfinished = slices.ContainsFunc(positions, func(p jobs.Position) bool { return p.Cursor != rowid.None && !p.Complete })
		return err
	})
	return unfinished, err
}
