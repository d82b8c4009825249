package backfill

import (
	"context"
	"math"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	// maxBatchAge bounds the work that a crash undoes when rows come slowly.
	maxBatchAge = 30 * time.Second
	// minEarlyBatch is the fewest readings that are worth writing before the batch is full.
	minEarlyBatch = 50_000
)

// batchWriter holds two batches. One fills while the other is written in the background.
type batchWriter struct {
	store      *store.Store
	filter     *bucketFilter
	batchBytes int64 // that one batch may take
	bothBytes  int64 // that the two may take together
	from       change.Source

	batch        *change.Batch
	batchBegan   time.Time
	readingCount int   // in the batch
	bucketEnd    int64 // the end of the latest bucket that any reading has been in

	done         chan error // nil unless a write is under way
	writingTo    rowid.ID   // the cursor that this write stores
	writingBytes int64
}

func newBatchWriter(j *job, filter *bucketFilter) *batchWriter {
	s := j.loader.store
	w := &batchWriter{
		store: s, filter: filter, batchBytes: j.loader.config.Memory / 2, bothBytes: j.loader.config.rowBytes(), bucketEnd: math.MinInt64,
		from: change.Source{Home: s.Layout.ShardOf([]byte(jobs.Source(j.name)))},
	}
	w.newBatch()
	return w
}

func (w *batchWriter) newBatch() {
	w.batch, w.batchBegan, w.readingCount = change.NewBatch(w.store.Layout, w.batchBytes), time.Now(), 0
}

func (w *batchWriter) isOld() bool { return time.Since(w.batchBegan) > maxBatchAge }

// isOutOfRoom reports whether the batch must not grow until the write under way has ended.
func (w *batchWriter) isOutOfRoom() bool {
	return w.done != nil && w.writingBytes+w.batch.Bytes() > w.bothBytes
}

// noteReading takes the time of the next reading, and reports whether to write the
// batch before adding it. When rows in time order move on to the next bucket, the
// buckets in the batch are finished. Holding them longer would save no write, and
// Redis can work on them while the source is read.
func (w *batchWriter) noteReading(ms int64) (writeFirst bool) {
	w.readingCount++
	if ms < w.bucketEnd {
		return false
	}
	l := w.store.Layout
	next := format.Place{Bucket: l.BucketOf(ms) + 1}
	w.bucketEnd = l.SlotStart(l.SlotAt(next))
	return w.readingCount > minEarlyBatch
}

// startWrite writes the batch and the moves in the background, and begins a new
// batch. The caller must have waited for the write before it.
func (w *batchWriter) startWrite(ctx context.Context, moves []ledger.Move, cursor rowid.ID) {
	shards, done := w.batch.Shards(), make(chan error, 1)
	w.done, w.writingTo, w.writingBytes = done, cursor, w.batch.Bytes()
	w.newBatch()
	go func() {
		err := w.filter.markNew(ctx, shards)
		if err == nil {
			err = w.store.Flush(ctx, shards, moves)
		}
		done <- err
	}()
}

// wait returns the cursor that the write under way has stored. It returns
// rowid.None if there is no such write, or if it failed.
func (w *batchWriter) wait() (rowid.ID, error) {
	if w.done == nil {
		return rowid.None, nil
	}
	err := <-w.done
	w.done = nil
	if err != nil {
		return rowid.None, err
	}
	return w.writingTo, nil
}
