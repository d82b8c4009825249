package backfill

import (
	"context"
	"io"
	"slices"

	"github.com/tallymeter/tallymeter/backfill/internal/verify"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// VerifyOptions are the flags of backfill verify. The zero value checks every
// row of every enabled readings job.
type VerifyOptions struct {
	// Jobs names the jobs to check, enabled or not.
	Jobs []string
	// Sample, unless 0, is how many random rows of each job to check.
	Sample int64
	// Repair writes what is missing or different. It never replaces what the stream wrote.
	Repair bool
	// Extra also counts the readings that a backfill wrote and no job's row accounts for, and
	// Prune removes them. Both are refused unless every job that has ever loaded readings is checked.
	Extra, Prune bool
	// From and To bound Extra and Prune. They are spelled as in records, in the app's zone.
	// A date in To includes that day, and a time excludes that instant.
	From, To string
	// Corrections, if set, gets each disputed row as a record, in a line of JSON.
	Corrections io.Writer
	// Progress is as for RunOptions.
	Progress func(job string, rowCount int64, done float64)
}

// Verdict counts a job's rows by how Redis compares with them. Rows that a run
// would reject or leave to the stream are not checked.
type Verdict struct {
	Job     string `json:"job"`
	Checked int64  `json:"checked"`
	// Missing rows have an empty slot.
	Missing int64 `json:"missing"`
	// Different rows should hold their slot, but it has another reading from a backfill.
	Different int64 `json:"different"`
	// Superseded rows rightly lost their slot, to the stream, to another row or to an erase of their series.
	Superseded int64 `json:"superseded"`
	// Disputed rows are those of the superseded whose series and time the stream has with other numbers.
	Disputed int64 `json:"disputed,omitempty"`
	// Repaired rows were missing or different, and now are not.
	Repaired int64 `json:"repaired"`
	// Extra counts the readings that have no row, and Pruned those of them that were removed.
	// They belong to no job, so only the first Verdict has them.
	Extra  int64 `json:"extra,omitempty"`
	Pruned int64 `json:"pruned,omitempty"`
}

// Verify compares Redis with the jobs' rows, and logs the first differences.
// It returns a Verdict for each job that it checked to the end.
func (l *Loader) Verify(ctx context.Context, options VerifyOptions) ([]Verdict, error) {
	chosen, err := l.choose(options.Jobs)
	if err != nil {
		return nil, err
	}
	if options.Sample < 0 {
		return nil, setting.Errorf("--sample", "must be 0 or more")
	}
	if options.From+options.To != "" && !options.Extra && !options.Prune {
		return nil, setting.Errorf("--from, --to", "bound the search for extra readings, so they need --extra or --prune")
	}
	const onlyReadings = "verify is for readings jobs: in Redis, a table's uses are summed with the stream's"
	for _, j := range chosen {
		if j.isUsage() && (len(options.Jobs) > 0 || !slices.ContainsFunc(chosen, func(j *job) bool { return !j.isUsage() })) {
			return nil, j.refuse("kind", "is usage, and %s", onlyReadings)
		}
	}
	if err := chosen[0].retry.Do(ctx, func() error { return l.store.Ledger.CheckSettings(ctx) }); err != nil {
		return nil, err
	}
	if err := l.loadErases(ctx, chosen); err != nil {
		return nil, err
	}
	var extra, pruned int64
	if options.Extra || options.Prune {
		if extra, pruned, err = l.findExtra(ctx, slices.DeleteFunc(slices.Clone(chosen), (*job).isUsage), options); err != nil {
			return nil, err
		}
	}
	var verdicts []Verdict
	for _, j := range chosen {
		if j.isUsage() {
			j.logger.Info("left out, since " + onlyReadings)
			continue
		}
		err := j.withReader(ctx, func(reader *rows.Reader) error {
			verdict, err := j.verify(ctx, reader, j.ids, options)
			if err == nil {
				verdict.Extra, verdict.Pruned, extra, pruned = extra, pruned, 0, 0
				verdicts = append(verdicts, verdict)
			}
			return err
		})
		if err != nil {
			return verdicts, err
		}
	}
	return verdicts, nil
}

// verify compares the rows that have the given IDs with Redis.
func (j *job) verify(ctx context.Context, reader *rows.Reader, ids rowid.Range, options VerifyOptions) (Verdict, error) {
	if j.files != nil {
		options.Sample = 0 // a file can only be read from its beginning, so all its rows cost less than a sample
	}
	c, err := verify.Run(ctx, j.verifyJob(reader), verify.Options{
		IDs: ids, Sample: options.Sample, Repair: options.Repair, Corrections: options.Corrections, Memory: j.loader.config.rowBytes(),
		Progress: newProgress(j, reader.Source.Describe(), options.Progress).report,
	})
	return Verdict{
		Job: j.name, Checked: c.Checked, Missing: c.Missing, Different: c.Different, Superseded: c.Superseded, Disputed: c.Disputed, Repaired: c.Repaired,
	}, err
}

func (j *job) verifyJob(reader *rows.Reader) verify.Job {
	l, about := j.loader, reader.Source.Describe()
	repairGuard := func(ctx context.Context) ([]ledger.Move, error) {
		s, err := j.readLedgers(ctx, jobs.Source(j.name), about)
		if err != nil {
			return nil, err
		}
		return append([]ledger.Move{{Source: s.name, From: s.stored, To: s.stored}, s.guard}, s.noPrune...), j.beginWriting(ctx, s, about)
	}
	return verify.Job{
		Input: j.verifyInput(reader), Store: l.store, Retry: j.retry, Logger: j.logger, Now: l.now,
		Others: j.otherReadingsJobs, RepairGuard: repairGuard,
	}
}

func (j *job) verifyInput(reader *rows.Reader) verify.Input {
	return verify.Input{Reader: reader, IDs: j.ids, NewDecoder: j.newDecoder}
}

// otherReadingsJobs returns the other configured jobs that may have readings in Redis.
func (j *job) otherReadingsJobs(ctx context.Context) ([]verify.OtherJob, error) {
	names, err := j.loader.jobsWithReadings(ctx)
	var others []verify.OtherJob
	for _, name := range names {
		if other := j.loader.jobs[name]; other != nil && name != j.name {
			others = append(others, func(ctx context.Context, use func(verify.Input) error) error {
				return other.withReader(ctx, func(reader *rows.Reader) error { return use(other.verifyInput(reader)) })
			})
		}
	}
	return others, err
}
