package buckets

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
)

// A batch has from firstBatch to batchSeries series, and reads about batchSlots slots ahead at most.
const (
	firstBatch  = 4
	batchSeries = 512
	batchSlots  = 1 << 17
	// maxReading bounds the batches that one query holds at a time, and so its memory.
	maxReading = 4
)

// batchSize returns the most series for a batch, if each reads so many slots ahead.
func (f *Finder) batchSize(slots int) int {
	return min(max(batchSlots/(slots+f.layout.BucketSlots), 1), batchSeries)
}

// outcome is what reading a batch gave.
type outcome[B any] struct {
	value    B
	err      error
	panicked any
}

// inBatches cuts what list yields into batches of up to most, and reads several of them at a time,
// each in a goroutine. It hands the results to yield in order, on the caller's goroutine, until
// that returns false. The context that read gets lasts until inBatches returns.
//
// The batches grow with what has been listed, so a caller who stops early wastes little.
func inBatches[N, B any](ctx context.Context, most int, list func(yield func(N) bool) error,
	read func(ctx context.Context, batch []N) (B, error), yield func(B) bool,
) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var (
		batch   []N
		listed  int
		waiting []chan outcome[B]
		readErr error
		more    = true
		// While one batch waits for Redis, the others can use every core.
		atOnce = min(runtime.GOMAXPROCS(0)+1, maxReading)
	)
	start := func(batch []N) {
		done := make(chan outcome[B], 1)
		waiting = append(waiting, done)
		running.Go(func() {
			var o outcome[B]
			defer func() {
				if cause := recover(); cause != nil { // it must fail the query, and not the program
					o.panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
				}
				done <- o
			}()
			o.value, o.err = read(ctx, batch)
		})
	}
	handOver := func(o outcome[B]) {
		if o.panicked != nil {
			panic(o.panicked)
		}
		readErr = o.err
		more = o.err == nil && yield(o.value)
	}
	listErr := list(func(item N) bool {
		if batch == nil {
			batch = make([]N, 0, min(max(listed/3, firstBatch), most))
		}
		if batch, listed = append(batch, item), listed+1; len(batch) < cap(batch) {
			return true
		}
		start(batch)
		if batch = nil; len(waiting) > atOnce {
			handOver(<-waiting[0])
			waiting = waiting[1:]
		}
		return more
	})
	switch {
	case len(batch) == 0 || listErr != nil:
	case len(waiting) == 0: // a goroutine would only slow a small query down
		value, err := read(ctx, batch)
		handOver(outcome[B]{value: value, err: err})
	default:
		start(batch)
	}
	for ; more && len(waiting) > 0; waiting = waiting[1:] {
		handOver(<-waiting[0])
	}
	if !more {
		return readErr
	}
	return listErr
}
