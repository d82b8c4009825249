// Package verify compares a readings job's rows with Redis, and repairs the
// differences.
//
// The first pass over the rows finds the slots that do not hold their row
// (compare.go). A second pass finds the row that should hold each of those slots
// (mismatch.go). A repair writes only that row, and never replaces a reading from
// the stream (repair.go). Memory stays bounded however many rows differ. In an app
// that keeps all readings, each millisecond takes the part of a slot.
//
// dispute.go counts the rows that disagree with the stream. extra.go goes the other
// way, and finds the readings that have no row.
package verify

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/schema"
)

// Input is a job's rows, open for reading.
type Input struct {
	Reader *rows.Reader
	// IDs are the job's own bounds.
	IDs        rowid.Range
	NewDecoder func(context.Context) (*rows.Decoder, error)
}

// eachReading visits every row that a run would load, after it has located the row's reading.
func (input Input) eachReading(ctx context.Context, now func() time.Time, slots *locator, visit func(p *rows.Page, row int, r *schema.Reading)) error {
	ids, err := input.Reader.Present(ctx, input.IDs)
	if err != nil {
		return err
	}
	decoder, err := input.NewDecoder(ctx)
	if err != nil {
		return err
	}
	return input.Reader.Scan(ctx, ids, func(p *rows.Page) error {
		decoder.SetPage(p, now())
		for row := range p.IDs {
			if reading, err := decoder.Reading(row); err == nil {
				slots.locate(reading)
				visit(p, row, reading)
			}
		}
		return nil
	})
}

// OtherJob opens another job's rows, calls use, and closes them again.
type OtherJob func(ctx context.Context, use func(Input) error) error

// Job is the job to verify.
type Job struct {
	Input  Input
	Store  *store.Store
	Retry  retry.Policy
	Logger *slog.Logger
	Now    func() time.Time
	// Others returns the other jobs that may have readings in Redis.
	Others func(context.Context) ([]OtherJob, error)
	// RepairGuard notes that the job is about to write, and returns moves that leave its cursor
	// where it is. A flush with them fails if a run has written since they were returned.
	RepairGuard func(context.Context) ([]ledger.Move, error)
}

// Options say what to check, and what to do about differences.
type Options struct {
	// IDs are the rows to check.
	IDs rowid.Range
	// Sample, unless 0, is how many random rows to check.
	Sample int64
	// Only, unless nil, leaves out the rows of all other places.
	Only   Places
	Repair bool
	// Corrections, unless nil, gets a line of JSON for each disputed row.
	Corrections io.Writer
	// Memory is how many bytes of rows may be held at once.
	Memory int64
	// Progress, if set, is called after each page, unless there is a Sample.
	Progress func(checked int64, ids rowid.Range, at rowid.ID)
}

// Counts are the rows by how Redis compares with them. backfill.Verdict documents each.
type Counts struct{ Checked, Missing, Different, Superseded, Disputed, Repaired int64 }

// verifier is the state of one Run.
type verifier struct {
	job     Job
	options Options
	counts  Counts

	differencesSeen int   // only the first are logged
	rejected        int64 // the rows that a run would reject
	firstRejected   []any // the first of those, as attributes for the log

	pending       map[string]*[]slotRow // the rows that are not yet compared, by bucket key
	pendingBytes  int64
	mismatches    map[string]*mismatch // by place key
	mismatchBytes int64
}

// Run verifies a job, and logs the first differences. With an error, it returns the counts so far.
func Run(ctx context.Context, job Job, options Options) (Counts, error) {
	v := &verifier{job: job, options: options, pending: map[string]*[]slotRow{}, mismatches: map[string]*mismatch{}}
	err := v.scan(ctx)
	if err == nil || errors.Is(err, errSampleEnded) {
		err = v.comparePending(ctx)
	}
	if err == nil {
		err = v.resolveMismatches(ctx)
	}
	if v.rejected > 0 {
		job.Logger.Warn("rows that a run rejects are not checked", append([]any{"rows", v.rejected}, v.firstRejected...)...)
	}
	return v.counts, err
}

// A sample ends early once it has drawn this many rows for each that is wanted.
// Otherwise a source with few rows to check would be read whole, one row per query.
const maxDrawsPerSampledRow = 100

var errSampleEnded = errors.New("the sample is complete")

// scan is the first pass. It gathers rows, and compares them whenever they fill half of the memory.
func (v *verifier) scan(ctx context.Context) error {
	input, sample := v.job.Input, v.options.Sample
	ids, err := input.Reader.Present(ctx, v.options.IDs)
	if err != nil {
		return err
	}
	decoder, err := input.NewDecoder(ctx)
	if err != nil {
		return err
	}
	read := input.Reader.Scan
	if sample > 0 {
		read = input.Reader.Sample
	}
	slots := locator{layout: v.job.Store.Layout}
	var drawn int64
	return read(ctx, ids, func(p *rows.Page) error {
		decoder.SetPage(p, v.job.Now())
		for row := range p.IDs {
			if reading, err := decoder.Reading(row); err == nil {
				slots.locate(reading)
				if v.options.Only == nil || v.options.Only[string(slots.placeKey())] {
					v.addPending(slots.bucketKey(), slots.row(p, row, reading))
				}
			} else if !rows.IsLeftOut(err) && !IsErased(v.job.Store.Erases.Known(), decoder.Subject(row)) {
				v.countRejected(p, row, err)
			}
		}
		drawn += int64(len(p.IDs))
		switch {
		case sample > 0 && v.counts.Checked == sample:
			return errSampleEnded
		case sample > 0 && drawn/maxDrawsPerSampledRow >= sample:
			v.job.Logger.Warn("the sample is short, since few rows can be checked: verify without --sample", "drawn", drawn)
			return errSampleEnded
		case sample == 0 && len(p.IDs) > 0 && v.options.Progress != nil:
			v.options.Progress(v.counts.Checked, ids, p.IDs[len(p.IDs)-1])
		}
		if v.pendingBytes < v.options.Memory/2 {
			return nil
		}
		return v.comparePending(ctx)
	})
}

func (v *verifier) countRejected(p *rows.Page, row int, err error) {
	v.rejected++
	if v.rejected == 1 {
		r := rows.RejectionOf(err)
		v.firstRejected = []any{"first_id", p.Name(row), "reason", r.Reason, "message", r.Message}
	}
}
