package backfill

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// keptRejectedRows is how many IDs of rejected rows a job remembers. It keeps the highest.
const keptRejectedRows = 10_000

// rejectedRows remembers which rows a readings job has flagged. The overlap can then
// flag a bad row that was committed late, and leave alone one that was acknowledged.
// An ID is stored after its flag, so a crash can only make a row be flagged again.
type rejectedRows struct {
	job *job
	// stored are in Redis, in order. The others are in the batch that is filling, and in the one being written.
	stored, filling, writing []rowid.ID
}

// readRejectedRows drops the stored IDs if the job starts from its first row.
func readRejectedRows(ctx context.Context, j *job, fromStart bool) (*rejectedRows, error) {
	jobs := j.loader.store.Jobs
	stored, err := jobs.RejectedRows(ctx, j.name)
	if fromStart && len(stored) > 0 {
		stored, err = nil, jobs.SetRejectedRows(ctx, j.name, nil)
	}
	return &rejectedRows{job: j, stored: stored}, err
}

// add reports whether a row is newly rejected. A row below the kept IDs counts as known,
// unless the IDs are hashes of keys, which say nothing of a row's age.
func (r *rejectedRows) add(id rowid.ID, isHash bool) (isNew bool) {
	i, found := slices.BinarySearchFunc(r.stored, id, rowid.ID.Compare)
	if found || i == 0 && len(r.stored) == keptRejectedRows && !isHash {
		return false
	}
	r.filling = append(highestRejected(r.filling), id)
	return true
}

func (r *rejectedRows) startWrite() { r.writing, r.filling = r.filling, nil }

// endWrite stores the IDs of the batch that was being written, unless that failed.
func (r *rejectedRows) endWrite(ctx context.Context, writeErr error) error {
	written := r.writing
	r.writing = nil
	if writeErr != nil || len(written) == 0 {
		return writeErr
	}
	all := slices.Concat(r.stored, written)
	slices.SortFunc(all, rowid.ID.Compare)
	r.stored = highestRejected(all)
	return r.job.loader.store.Jobs.SetRejectedRows(context.WithoutCancel(ctx), r.job.name, r.stored)
}

func highestRejected(sorted []rowid.ID) []rowid.ID {
	return sorted[max(0, len(sorted)-keptRejectedRows):]
}
