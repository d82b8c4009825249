package buckets

import (
	"context"
	"iter"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// Series are read in batches, which grow while the caller goes on asking, up to
// so many series or so many slots read ahead.
const (
	firstBatch  = 16
	batchSeries = 256
	batchSlots  = 1 << 16
)

// source yields one series' items.
type source[T any] func(yield func(T) bool) error

// plan is how one kind of query reads its series.
type plan[T any] struct {
	order readings.By
	slots int // that it reads ahead for a series, before rounding up to buckets
	// open reads ahead for a batch, and returns a source for each series.
	open func(names []string) ([]source[T], error)
}

// answer runs the plan that prepare makes of a query's window.
func answer[T any](ctx context.Context, f *Finder, q Query, prepare func(window) (plan[T], error)) iter.Seq2[Result[T], error] {
	return withError(func(yield func(Result[T]) bool) error {
		w, err := f.window(q)
		if err != nil {
			return err
		}
		p, err := prepare(w)
		if err != nil {
			return err
		}
		return p.run(ctx, f, q.Filter, yield)
	})
}

func (p plan[T]) run(ctx context.Context, f *Finder, filter Filter, yield func(Result[T]) bool) error {
	var (
		names   []string
		openErr error
		most    = min(max(batchSlots/(p.slots+f.layout.BucketSlots), 1), batchSeries)
		size    = min(firstBatch, most)
	)
	flush := func() bool {
		batch := names
		names, size = nil, min(2*size, most)
		var sources []source[T]
		if sources, openErr = p.open(batch); openErr != nil {
			return false
		}
		for i, name := range batch {
			if !yield(Result[T]{seriesNamed(name), withError(sources[i])}) {
				return false
			}
		}
		return true
	}
	err := f.find(ctx, filter, p.order, func(name string) bool {
		names = append(names, name)
		return len(names) < size || flush()
	})
	if err != nil {
		return err
	}
	if len(names) > 0 {
		flush()
	}
	return openErr
}

// forward is the plan that reads each series' window once, oldest first.
func forward[T any](ctx context.Context, f *Finder, w window, read func(*readings.Scan, func(T) bool) error) plan[T] {
	return plan[T]{slots: w.slots(), open: func(names []string) ([]source[T], error) {
		scans, sources := make([]*readings.Scan, len(names)), make([]source[T], len(names))
		for i, name := range names {
			scans[i] = f.scanForward(name, w)
			sources[i] = func(yield func(T) bool) error { return read(scans[i], yield) }
		}
		return sources, f.reader.Fetch(ctx, w.slots(), scans...)
	}}
}

// lookBack reads a window of all the series together, latest first, each until take refuses
// more of it.
func (f *Finder) lookBack(ctx context.Context, names []string, w window, slots int, take func(series int, r *readings.Reading) bool) error {
	scans := make([]*readings.Scan, len(names))
	for i, name := range names {
		scans[i] = f.scanBackward(name, w)
	}
	for pending := slices.Clone(scans); len(pending) > 0; pending = slices.DeleteFunc(pending, (*readings.Scan).Done) {
		if err := f.reader.Fetch(ctx, slots, pending...); err != nil {
			return err
		}
		for i, scan := range scans {
			if scan.Done() {
				continue
			}
			if err := scan.Deliver(ctx, func(r *readings.Reading) bool { return take(i, r) }); err != nil {
				return err
			}
		}
		slots = min(2*slots, max(batchSlots/len(pending), 1), readings.SoloSlots)
	}
	return nil
}
