package backfill

import (
	"cmp"
	"context"
	"time"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// record adds a run to the job's history. It only warns if that fails, since no
// stored count or reading depends on the history.
func (j *job) record(ctx context.Context, entry jobs.Run) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	category := cmp.Or(j.settings.Columns.Category, j.settings.Constants["category"])
	if j.mapping.HasOwnNames() {
		category = "category" // a file's header may have it
	}
	entry.Details.Scope = jobs.ScopeOf(j.settings.Kind, category, j.mapping.Cutoff)
	if err := j.loader.store.Jobs.Record(ctx, j.name, j.settings.Kind, entry); err != nil {
		j.logger.Warn("the log of runs was not written", "error", err)
	}
}

// recordFailure records a run that failed before it began to load.
func (j *job) recordFailure(ctx context.Context, err error, scheduled bool) {
	now := j.loader.now()
	j.record(ctx, jobs.Run{Started: now, Finished: now, State: jobs.Failed, Error: err.Error(), Details: jobs.Details{Due: scheduled}})
}

// recordOpenFailure records that the job's source could not be opened, and returns
// the error to report. If a job that has never run is started by hand with a wrong
// setting, it records nothing, so that a typing mistake leaves no trace in Redis.
func (j *job) recordOpenFailure(ctx context.Context, cause error, scheduled bool) error {
	err := j.wrapError(unlessStopped(ctx, cause))
	if err == nil {
		return nil
	}
	// If Redis cannot answer this, it cannot take the record either.
	hasRun, _ := j.loader.store.Jobs.HasRun(ctx, j.name)
	if hasRun || retry.GaveUp(err) || scheduled {
		j.recordFailure(ctx, err, scheduled)
	}
	return err
}
