package backfill

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// errLimit ends the reading when a run reaches max_rows or max_time.
var errLimit = errors.New("the run's limit is reached")

// run is one run of one job. It takes more than one attempt if a write fails.
type run struct {
	job          *job
	options      RunOptions
	ids          rowid.Range // the IDs to load
	maxRows      int64
	maxTime      time.Duration
	positionName string // the name of the run's position in the ledgers

	reader     *rows.Reader // nil if max_time passed while the source was being opened
	source     rows.Description
	timeToOpen time.Duration

	filter    *bucketFilter
	progress  *progress
	heartbeat *jobs.Heartbeat
	began     time.Time

	result       Result
	highestRead  rowid.ID // a later attempt does not count the rows up to it again
	newRows      int64    // the rows read past the cursor, which count towards maxRows
	cursor       rowid.ID // the ID that all shards have reached
	madeProgress bool     // the present attempt has seen the cursor advance
	passedChecks bool     // an earlier attempt found the run to be safe

	// These are for a table that is paged by key. Each is the Taken of a pass's mark.
	begunPass    int64 // the pass that this run has begun
	finishedPass int64 // the pass whose end is to be the end of this run
}

// openRun opens a job's source. If that takes all of max_time, the run will load nothing.
func openRun(ctx context.Context, j *job, options RunOptions) (*run, error) {
	r := &run{
		job: j, options: options, ids: j.ids, positionName: jobs.Source(j.name),
		maxRows: cmp.Or(options.MaxRows, j.settings.MaxRows), maxTime: cmp.Or(options.MaxTime, j.settings.MaxTime),
		filter: &bucketFilter{store: j.loader.store, size: j.loader.config.Bloom},
		result: Result{Job: j.name}, highestRead: rowid.None, cursor: rowid.None,
	}
	if options.isRange() {
		// A position of its own lets the range notice a rollback, and lets ranges run side by side.
		r.positionName = "backfill-range:" + rand.Text()[:16]
		r.ids = j.ids.Within(rowid.Range{First: rowid.FromBig(options.StartID, rowid.Min), Last: rowid.FromBig(options.EndID, rowid.Max)})
	}
	began := time.Now()
	if r.maxTime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.maxTime, errLimit)
		defer cancel()
	}
	reader, err := j.open(ctx)
	if err == nil && options.isRange() && reader.Source.Describe().ByKey {
		reader.Close()
		return nil, j.refuse("columns.id", "is not one integer column, so --start-id and --end-id cannot bound it: use verify --repair")
	} else if err == nil {
		r.reader, r.source = reader, reader.Source.Describe()
	} else if retry.GaveUp(err) || !errors.Is(context.Cause(ctx), errLimit) {
		return nil, err
	}
	r.timeToOpen = time.Since(began)
	return r, nil
}

func (r *run) close() {
	if r.reader != nil {
		r.reader.Close()
	}
}

// perform makes attempts until one succeeds or the retries are used up. It
// records the run's start and end in the job's history.
func (r *run) perform(ctx context.Context) error {
	j := r.job
	r.began = time.Now().Add(-r.timeToOpen)
	r.progress = newProgress(j, r.source, r.options.Progress)
	entry := jobs.Run{Started: j.loader.now(), State: jobs.Started, Details: jobs.Details{Heartbeat: true, Due: r.options.scheduled}}
	if r.options.isRange() {
		entry.Range = fmt.Sprintf("%v..%v", r.ids.First, r.ids.Last)
	}
	r.heartbeat = j.loader.store.Jobs.StartHeartbeat(ctx, j.name, entry.Started)
	defer r.heartbeat.Stop()
	j.record(ctx, entry)

	finishSealing := r.startSealing(ctx)
	err := j.retry.DoLong(ctx, func() (bool, error) {
		if r.reader == nil {
			j.logger.Warn("max_time passed before the table could be read")
			return false, r.readCursor(ctx)
		}
		r.madeProgress = false
		err := r.attempt(ctx)
		for errors.Is(err, errNextLeg) {
			err = r.attempt(ctx)
		}
		return r.madeProgress, err
	})
	finishSealing(err == nil && r.result.Complete)
	err = cmp.Or(err, r.finishFiles(ctx, err == nil && r.result.Complete))
	err = j.wrapError(unlessStopped(ctx, err))
	if r.options.isRange() {
		r.endRange(ctx)
	}
	r.result.Cursor, r.result.Complete = r.cursor.Big(), r.result.Complete && err == nil
	r.result.ByKey = r.source.ByKey
	r.recordEnd(ctx, entry, err)
	return err
}

func (r *run) attempt(ctx context.Context) error {
	a, err := newAttempt(ctx, r)
	if err != nil {
		return err
	}
	return a.load(ctx)
}

func (r *run) recordEnd(ctx context.Context, entry jobs.Run, err error) {
	entry.Rows, entry.Rejected, entry.Cursor = r.result.Rows, r.result.Rejected, r.result.Cursor
	switch {
	case err != nil:
		entry.State, entry.Error, entry.SpotCheck = jobs.Failed, err.Error(), r.spotCheck(ctx, err)
	case r.result.Complete:
		entry.State = jobs.Complete
	default:
		entry.State = jobs.Stopped
	}
	if !r.result.Complete && !r.options.isRange() {
		r.heartbeat.SetExtending(ctx, false)
	}
	entry.Details.Due = entry.Details.Due && ctx.Err() == nil
	entry.Finished = r.job.loader.now()
	r.job.record(ctx, entry)
	r.job.logger.Info("the run has ended", "state", entry.State, "rows", entry.Rows, "rejected", entry.Rejected,
		"cursor", r.cursor.String(), "took", time.Since(r.began).Round(time.Millisecond))
}

// endRange takes a range's position out of the ledgers, and reports the job's own cursor.
func (r *run) endRange(ctx context.Context) {
	ctx, l := context.WithoutCancel(ctx), r.job.loader
	if !r.result.Complete {
		r.job.logger.Info("the range was cut short", "loaded_up_to", r.cursor.String())
	}
	r.cursor = rowid.None
	stored, err := l.store.Ledger.Positions(ctx, r.positionName)
	if err == nil {
		err = errors.Join(r.readCursor(ctx), l.move(ctx, removal(r.positionName, stored[0])))
	}
	if err != nil {
		r.job.logger.Warn("the range's position stays in the ledgers, where it does no harm", "error", err)
	}
}

// readCursor fetches the job's stored cursor, for a run that has not moved it.
func (r *run) readCursor(ctx context.Context) error {
	positions, err := r.job.loader.readPositions(ctx, jobs.Source(r.job.name))
	if err == nil {
		r.cursor = jobs.Lowest(positions).Cursor
	}
	return err
}

// spotCheckRows is the size of the sample that is verified after a failed run.
const spotCheckRows = 200

// spotCheck verifies a sample of the loaded rows, and describes the outcome. It
// returns "" if no check is called for.
func (r *run) spotCheck(ctx context.Context, failure error) string {
	if IsRefusal(failure) || r.reader == nil || !r.job.settings.VerifyAfterError || r.job.isUsage() || r.cursor == rowid.None {
		return ""
	}
	// What failed the run may well fail the check too, so the check does not retry.
	j, reader := r.job.withoutRetries(), *r.reader
	reader.Retry = j.retry.Do
	v, err := j.verify(ctx, &reader, rowid.Range{First: j.ids.First, Last: r.cursor}, VerifyOptions{Sample: spotCheckRows})
	outcome := fmt.Sprintf("%d checked, %d missing, %d different", v.Checked, v.Missing, v.Different)
	if err != nil {
		outcome = "not possible: " + err.Error()
	}
	j.logger.Info("spot check of the loaded rows", "outcome", outcome)
	return outcome
}

func (r *run) reportPage(ids rowid.Range, at rowid.ID) {
	r.progress.report(r.result.Rows, ids, at)
	if r.options.onPage != nil {
		r.options.onPage(r.result.Rows)
	}
}
