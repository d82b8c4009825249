package buckets

import (
	"context"
	"iter"

	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// source yields one series' items.
type source[T any] func(yield func(T) bool) error

// plan is how one kind of query reads its series.
type plan[T any] struct {
	slots int // that it reads ahead for a series, before rounding up to buckets
	// open reads ahead for a batch, and returns a source for each series. Several calls run at once.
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
	open := func(_ context.Context, names []string) ([]Result[T], error) {
		sources, err := p.open(names)
		if err != nil {
			return nil, err
		}
		results := make([]Result[T], len(names))
		for i, name := range names {
			results[i] = Result[T]{seriesNamed(name), withError(sources[i])}
		}
		return results, nil
	}
	return inBatches(ctx, f.batchSize(p.slots), f.names(ctx, filter, readings.BySite), open, yieldEach(yield))
}

// names lists the series that match, for inBatches.
func (f *Finder) names(ctx context.Context, filter Filter, order readings.By) func(yield func(string) bool) error {
	return func(yield func(string) bool) error { return f.find(ctx, filter, order, yield) }
}

// yieldEach makes a function that yields a batch's items one by one.
func yieldEach[T any](yield func(T) bool) func([]T) bool {
	return func(items []T) bool {
		for _, item := range items {
			if !yield(item) {
				return false
			}
		}
		return true
	}
}

// inMemory yields items that have been read already.
func inMemory[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for i := range items {
			if !yield(items[i], nil) {
				return
			}
		}
	}
}

// forward is the plan that reads each series' window once, oldest first.
func forward[T any](ctx context.Context, f *Finder, w window, read func(*readings.Scan, func(T) bool) error) plan[T] {
	return plan[T]{slots: w.slots(), open: func(names []string) ([]source[T], error) {
		scans, sources := f.scanForward("", w).ForEach(names), make([]source[T], len(names))
		for i := range names {
			sources[i] = func(yield func(T) bool) error { return read(scans[i], yield) }
		}
		return sources, f.reader.Fetch(ctx, w.slots(), scans...)
	}}
}
