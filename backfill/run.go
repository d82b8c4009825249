package backfill

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/setting"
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
	// Force counts uses from a time that the stream has counted too, takes a usage
	// job's table for one that has only moved, or its file for no copy of another,
	// runs a usage job that was forgotten, and lets Clear remove the readings of
	// jobs that this Loader does not have.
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
	// Cursor is the ID up to which the job is loaded, or nil for none.
	Cursor *big.Int `json:"cursor"`
	// Complete says that the run reached the last row.
	Complete bool `json:"complete"`
}

// Run loads the jobs one after another, and returns a Result for each that
// began. Nothing is written unless all their tables can be read. A job that
// fails does not stop the next. When ctx ends, Run writes what it has read and
// returns no error.
func (l *Loader) Run(ctx context.Context, options RunOptions) ([]Result, error) {
	chosen, err := l.choose(options.Jobs)
	if err != nil {
		return nil, err
	}
	if chosen, err = options.fit(chosen); err != nil {
		return nil, err
	}
	var jobs []*openJob
	for _, j := range chosen {
		o, err := j.openWithin(ctx, cmp.Or(options.MaxTime, j.MaxTime))
		if err != nil {
			return nil, j.failToBegin(ctx, err, options.scheduled)
		}
		defer o.close()
		jobs = append(jobs, o)
	}
	if err := jobs[0].retry(ctx, func() error { return l.store.Ledger.SaveSettings(ctx) }); err != nil {
		return nil, unlessStopped(ctx, err)
	}
	if err := l.clearIfAsked(ctx, jobs, options); err != nil {
		if err = unlessStopped(ctx, err); err != nil && !options.Clear {
			for _, j := range jobs {
				j.recordFailure(ctx, err, options.scheduled)
			}
		}
		return nil, err
	}
	var results []Result
	for _, j := range jobs {
		if ctx.Err() != nil {
			break
		}
		r := newRun(j, options)
		err = errors.Join(err, r.perform(ctx))
		results = append(results, r.result)
	}
	return results, err
}

func (o *RunOptions) ranged() bool { return o.StartID != nil || o.EndID != nil }

// fit refuses options that do not suit the jobs, and returns the jobs to run.
func (o *RunOptions) fit(jobs []*job) ([]*job, error) {
	usage := slices.IndexFunc(jobs, (*job).isUsage)
	switch {
	case o.MaxRows < 0 || o.MaxTime < 0:
		return nil, setting.Errorf("--max-rows, --max-time", "must be 0 or more")
	case !fits64Bits(o.StartID) || !fits64Bits(o.EndID):
		return nil, setting.Errorf("--start-id, --end-id", "must be signed or unsigned 64-bit integers")
	case o.StartID != nil && o.EndID != nil && o.EndID.Cmp(o.StartID) < 0:
		return nil, setting.Errorf("--end-id", "must not be below --start-id")
	case o.ranged() && o.Clear:
		return nil, setting.Errorf("--clear", "removes the readings of all IDs, so it does not go with --start-id or --end-id")
	case o.ranged() && usage >= 0:
		return nil, setting.Errorf("--start-id, --end-id", "are for readings: %q is a usage job, and would count the range twice", jobs[usage].name)
	case o.ranged() && len(jobs) > 1:
		return nil, setting.Errorf("--start-id, --end-id", "are IDs of one table: name its job with --job")
	case o.Clear && usage >= 0:
		name := jobs[usage].name
		if jobs = slices.DeleteFunc(jobs, (*job).isUsage); len(jobs) == 0 || len(o.Jobs) > 0 {
			return nil, setting.Errorf("--clear", "is for readings: %q is a usage job, whose uses cannot be told from the stream's and would be counted twice", name)
		}
	}
	return jobs, nil
}

// unlessStopped takes the end of ctx for a request to stop, which is no failure.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, ledger.ErrMoved)) {
		return nil
	}
	return err
}

// failToBegin puts a job that could not be opened in the log of runs. Only a
// wrong setting in a job's first try by hand leaves Redis untouched.
func (j *job) failToBegin(ctx context.Context, cause error, scheduled bool) error {
	err := j.explain(unlessStopped(ctx, cause))
	if err == nil {
		return nil
	}
	_, outage := errors.AsType[givenUp](err)
	// If Redis cannot say, it cannot take the record either.
	if hasRun, _ := j.loader.store.Jobs.HasRun(ctx, j.name); hasRun || outage || scheduled {
		j.recordFailure(ctx, err, scheduled)
	}
	return err
}

func (j *job) recordFailure(ctx context.Context, err error, scheduled bool) {
	now := j.loader.now()
	j.record(ctx, joblog.Run{Started: now, Finished: now, State: joblog.Failed, Error: err.Error(), Notes: joblog.Notes{Due: scheduled}})
}

// record only warns, since no stored count or reading depends on the log of runs.
func (j *job) record(ctx context.Context, entry joblog.Run) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	entry.Notes.Scope = joblog.ScopeOf(j.Kind, j.Columns.Category, j.before)
	if err := j.loader.store.Jobs.Record(ctx, j.name, j.Kind, entry); err != nil {
		j.logger.Warn("the log of runs was not written", "error", err)
	}
}

// run is one run of one job. It takes more than one attempt if a write fails.
type run struct {
	*openJob
	options   RunOptions
	source    string // in the ledgers
	wanted    rowid.Range
	filter    *bucketFilter
	meter     *meter
	heartbeat *joblog.Heartbeat

	result   Result
	began    time.Time
	highest  rowid.ID // of the rows read, so that a second attempt does not count them again
	newRows  int64
	maxRows  int64
	maxTime  time.Duration
	reached  rowid.ID // by all shards
	advanced bool
	hasBegun bool // an attempt has passed the checks
}

func newRun(j *openJob, options RunOptions) *run {
	r := &run{
		openJob: j, options: options, source: joblog.Source(j.name), wanted: j.ids,
		filter: &bucketFilter{store: j.loader.store, size: j.loader.config.Bloom},
		result: Result{Job: j.name}, began: time.Now().Add(-j.opening), highest: rowid.None, reached: rowid.None,
		maxRows: cmp.Or(options.MaxRows, j.MaxRows), maxTime: cmp.Or(options.MaxTime, j.MaxTime),
	}
	r.meter = newMeter(j.job, options.Progress)
	if options.ranged() {
		// A position of its own lets the range notice a rollback, and lets ranges run side by side.
		r.source = "backfill-range:" + rand.Text()[:16]
		r.wanted = j.ids.Within(rowid.Range{First: rowid.FromBig(options.StartID, rowid.Min), Last: rowid.FromBig(options.EndID, rowid.Max)})
	}
	return r
}

func (r *run) perform(ctx context.Context) error {
	entry := joblog.Run{Started: r.loader.now(), State: joblog.Started, Notes: joblog.Notes{Heartbeat: true, Due: r.options.scheduled}}
	if r.options.ranged() {
		entry.Range = fmt.Sprintf("%v..%v", r.wanted.First, r.wanted.Last)
	}
	r.heartbeat = r.loader.store.Jobs.StartHeartbeat(ctx, r.name, entry.Started)
	defer r.heartbeat.Stop()
	r.record(ctx, entry)
	err := r.persist(ctx, func() (bool, error) {
		if r.reader == nil {
			r.logger.Warn("max_time passed before the table could be read")
			return false, r.readCursor(ctx)
		}
		r.advanced = false
		err := r.attempt(ctx)
		return r.advanced, err
	})
	if err = r.explain(unlessStopped(ctx, err)); r.options.ranged() {
		r.endRange(ctx)
	}
	r.result.Cursor, r.result.Complete = r.reached.Big(), r.result.Complete && err == nil

	entry.Rows, entry.Rejected, entry.Cursor = r.result.Rows, r.result.Rejected, r.result.Cursor
	switch {
	case err != nil:
		entry.State, entry.Error, entry.SpotCheck = joblog.Failed, err.Error(), r.spotCheck(ctx, err)
	case r.result.Complete:
		entry.State = joblog.Complete
	default:
		entry.State = joblog.Stopped
	}
	if !r.result.Complete && !r.options.ranged() {
		r.heartbeat.SetExtending(ctx, false)
	}
	entry.Notes.Due = entry.Notes.Due && ctx.Err() == nil
	entry.Finished = r.loader.now()
	r.record(ctx, entry)
	r.logger.Info("the run has ended", "state", entry.State, "rows", entry.Rows, "rejected", entry.Rejected,
		"cursor", r.reached.String(), "took", time.Since(r.began).Round(time.Millisecond))
	return err
}

// endRange takes a range's position out of the ledgers, and reports the job's own.
func (r *run) endRange(ctx context.Context) {
	ctx, s := context.WithoutCancel(ctx), r.loader.store
	if !r.result.Complete {
		r.logger.Info("the range was cut short", "loaded_up_to", r.reached.String())
	}
	r.reached = rowid.None
	stored, err := s.Ledger.Positions(ctx, r.source)
	if err == nil {
		err = errors.Join(r.readCursor(ctx), r.loader.move(ctx, ledger.Move{Source: r.source, From: stored[0], To: make([]string, s.Layout.Shards)}))
	}
	if err != nil {
		r.logger.Warn("the range's position stays in the ledgers, where it does no harm", "error", err)
	}
}

// readCursor reports the job's stored cursor, for a run that has not moved it.
func (r *run) readCursor(ctx context.Context) error {
	stored, err := r.loader.store.Ledger.Positions(ctx, joblog.Source(r.name))
	if err != nil {
		return err
	}
	positions, err := joblog.ParsePositions(stored[0])
	if err == nil {
		r.reached = joblog.Lowest(positions).Cursor
	}
	return err
}

// spotCheckRows is the sample that is verified after a failed run.
const spotCheckRows = 200

func (r *run) spotCheck(ctx context.Context, cause error) string {
	if _, wrong := errors.AsType[*setting.Error](cause); wrong || r.reader == nil || !r.VerifyAfterError || r.isUsage() || r.reached == rowid.None {
		return ""
	}
	// What failed the run may well fail the check, which need not wait it out again.
	hasty, reader := r.withoutRetries(), *r.reader
	reader.Retry = hasty.retry
	checker := &openJob{job: hasty, reader: &reader, identity: r.identity}
	v, err := checker.verify(ctx, rowid.Range{First: r.ids.First, Last: r.reached}, VerifyOptions{Sample: spotCheckRows})
	outcome := fmt.Sprintf("%d checked, %d missing, %d different", v.Checked, v.Missing, v.Different)
	if err != nil {
		outcome = "not possible: " + err.Error()
	}
	r.logger.Info("spot check of the loaded rows", "outcome", outcome)
	return outcome
}
