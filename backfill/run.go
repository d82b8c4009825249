package backfill

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// RunOptions are the flags of backfill run. The zero value runs every enabled job.
type RunOptions struct {
	// Jobs names the jobs to run, enabled or not.
	Jobs []string
	// StartID and EndID load one range of a readings job, and leave its cursor alone.
	StartID, EndID *big.Int
	// MaxRows and MaxTime, unless 0, replace each job's own.
	MaxRows int64
	MaxTime time.Duration
	// Clear first removes every reading that any backfill wrote.
	Clear bool
	// Force overrides the refusals whose message names --force. It lets a usage job
	// count uses from a time that the stream has also counted, go on in a table that
	// has moved, read a file that looks like a copy of another job's, or run after
	// it was forgotten. It lets Clear remove the readings of jobs that this Loader
	// does not have, and of files that are gone. It lets a file of uses cover the time of another.
	Force bool
	// Progress, if set, is called after each page in place of the log's lines.
	// done is the share of the job's range of IDs that has been read.
	Progress func(job string, rows int64, done float64)

	onPage    func(rows int64) // for the schedule's metrics
	scheduled bool
}

// Result is what a run did for one job.
type Result struct {
	Job string `json:"job"`
	// Rows counts the rows that this run read, and Rejected those of them that it refused.
	Rows     int64 `json:"rows"`
	Rejected int64 `json:"rejected"`
	// Blank counts the rows of files that have no number, and Filtered those that Only leaves out.
	Blank    int64 `json:"blank,omitempty"`
	Filtered int64 `json:"filtered,omitempty"`
	// Cursor is the ID up to which the job is loaded, or nil for none.
	Cursor *big.Int `json:"cursor"`
	// Complete says that the run reached the last row.
	Complete bool `json:"complete"`
	// ByKey says that the job's table has no integer ID, so that Cursor counts the rows that its runs have read.
	ByKey bool `json:"by_key,omitempty"`
}

// Run loads the jobs one after another, and returns a Result for each that
// began. Nothing is written unless all their sources can be read. A job that
// fails does not stop the next. When ctx ends, Run writes what it has read and
// returns no error.
func (l *Loader) Run(ctx context.Context, options RunOptions) ([]Result, error) {
	chosen, err := l.choose(options.Jobs)
	if err != nil {
		return nil, err
	}
	if chosen, err = options.check(chosen); err != nil {
		return nil, err
	}
	var runs []*run
	for _, j := range chosen {
		r, err := openRun(ctx, j, options)
		if err != nil {
			return nil, j.recordOpenFailure(ctx, err, options.scheduled)
		}
		defer r.close()
		if err := r.checkFiles(ctx); err != nil {
			return nil, j.recordOpenFailure(ctx, err, options.scheduled)
		}
		runs = append(runs, r)
	}
	if err := chosen[0].retry.Do(ctx, func() error { return l.store.Ledger.SaveSettings(ctx) }); err != nil {
		return nil, unlessStopped(ctx, err)
	}
	if err = l.loadErases(ctx, chosen); err == nil {
		err = l.clearIfAsked(ctx, runs, options)
	}
	if err != nil {
		if err = unlessStopped(ctx, err); err != nil && !options.Clear {
			for _, j := range chosen {
				j.recordFailure(ctx, err, options.scheduled)
			}
		}
		return nil, err
	}
	var results []Result
	for _, r := range runs {
		if ctx.Err() != nil {
			break
		}
		err = errors.Join(err, r.perform(ctx))
		results = append(results, r.result)
	}
	return results, err
}

func (o *RunOptions) isRange() bool { return o.StartID != nil || o.EndID != nil }

// check refuses options that do not suit the jobs, and returns the jobs to run.
func (o *RunOptions) check(jobs []*job) ([]*job, error) {
	firstUsage := slices.IndexFunc(jobs, (*job).isUsage)
	switch {
	case o.MaxRows < 0 || o.MaxTime < 0:
		return nil, setting.Errorf("--max-rows, --max-time", "must be 0 or more")
	case !fits64Bits(o.StartID) || !fits64Bits(o.EndID):
		return nil, setting.Errorf("--start-id, --end-id", "must be signed or unsigned 64-bit integers")
	case o.StartID != nil && o.EndID != nil && o.EndID.Cmp(o.StartID) < 0:
		return nil, setting.Errorf("--end-id", "must not be below --start-id")
	case o.isRange() && o.Clear:
		return nil, setting.Errorf("--clear", "removes the readings of all IDs, so it does not go with --start-id or --end-id")
	case o.isRange() && firstUsage >= 0:
		return nil, setting.Errorf("--start-id, --end-id", "are for readings: %q is a usage job, and would count the range twice", jobs[firstUsage].name)
	case o.isRange() && len(jobs) == 1 && jobs[0].files != nil:
		return nil, setting.Errorf("--start-id, --end-id", "are IDs of a table, and the job %q reads files", jobs[0].name)
	case o.isRange() && len(jobs) > 1:
		return nil, setting.Errorf("--start-id, --end-id", "are IDs of one table: name its job with --job")
	case o.Clear && firstUsage >= 0:
		name := jobs[firstUsage].name
		jobs = slices.DeleteFunc(jobs, (*job).isUsage)
		if len(jobs) == 0 || len(o.Jobs) > 0 {
			return nil, setting.Errorf("--clear", "is for readings: %q is a usage job, whose uses cannot be told from the stream's and would be counted twice", name)
		}
	}
	return jobs, nil
}

// unlessStopped returns err, or nil if err only comes from the end of ctx. A
// request to stop is not a failure.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, ledger.ErrMoved)) {
		return nil
	}
	return err
}
