package backfill

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/table"
)

// clearIfAsked does the clear that --clear or a job's clear_before_run asks for.
// Under clear_before_run, a limit that stops a run short would stop every run short.
func (l *Loader) clearIfAsked(ctx context.Context, jobs []*openJob, options RunOptions) error {
	everyRun := !options.ranged() && slices.ContainsFunc(jobs, func(j *openJob) bool { return j.ClearBeforeRun })
	if !everyRun && !options.Clear {
		return nil
	}
	resume := false
	for _, j := range jobs {
		if j.reader == nil {
			return j.refuse("max_time", "passed before the table could be read, so nothing was cleared: raise it")
		}
		if !everyRun || j.isUsage() {
			continue
		}
		if err := j.checkOneRunLoadsAll(ctx, options); err != nil {
			return j.explain(err)
		}
		unfinished, err := j.ranOutOfTime(ctx, options)
		if err != nil {
			return j.explain(err)
		}
		resume = resume || unfinished
	}
	if resume && !options.Clear {
		l.logger.Warn("the last run did not reach the last row, so this one goes on from there and clears nothing: raise max_time to clear before every run")
		return nil
	}
	return l.clear(ctx, jobs, options.Force)
}

// checkOneRunLoadsAll refuses limits that are certain to stop a run before the last row.
func (j *openJob) checkOneRunLoadsAll(ctx context.Context, options RunOptions) error {
	key, limit := "max_rows", cmp.Or(options.MaxRows, j.MaxRows, math.MaxInt64)
	if paced := cmp.Or(options.MaxTime, j.MaxTime).Seconds() * float64(j.MaxRowsPerSecond); paced > 0 && paced < float64(limit) {
		key, limit = "max_time", max(1, int64(paced))
	}
	if limit == math.MaxInt64 {
		return nil
	}
	more, err := j.hasMoreRowsThan(ctx, limit)
	if more {
		return j.refuse(key, "lets a run load only %d rows, and the table has more, so with clear_before_run every run would wipe the readings "+
			"and stop short. Nothing was cleared: raise or remove the limit, or turn clear_before_run off", limit)
	}
	return err
}

func (j *openJob) hasMoreRowsThan(ctx context.Context, n int64) (more bool, err error) {
	ids, err := j.present(ctx, j.ids)
	if err == nil && j.source == nil {
		// SQL can pass over the last n rows by their IDs alone.
		var first rowid.ID
		err = j.retry(ctx, func() (err error) {
			first, err = j.reader.Table.Back(ctx, ids, n)
			return err
		})
		ids.Last, n = rowid.Lower(ids.Last, first.Minus(1)), 0
	}
	if err != nil {
		return false, err
	}
	err = j.reader.Scan(ctx, ids, func(p *table.Page) error {
		if n -= int64(len(p.IDs)); n < 0 {
			return errLimit
		}
		return nil
	})
	if errors.Is(err, errLimit) {
		return true, nil
	}
	return false, err
}

// ranOutOfTime reports whether the job has a max_time, and is only partly loaded.
func (j *openJob) ranOutOfTime(ctx context.Context, options RunOptions) (unfinished bool, err error) {
	if cmp.Or(options.MaxTime, j.MaxTime) == 0 {
		return false, nil
	}
	err = j.retry(ctx, func() error {
		stored, err := j.loader.store.Ledger.Positions(ctx, joblog.Source(j.name))
		if err != nil {
			return err
		}
		positions, err := joblog.ParsePositions(stored[0])
		unfinished = slices.ContainsFunc(positions, func(p joblog.Position) bool { return p.Cursor != rowid.None && !p.Complete })
		return err
	})
	return unfinished, err
}
