package rows

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// Pace is how hard a source may be read.
type Pace struct {
	PageSize, Workers int
	RowsPerSecond     int // 0 is no limit
}

// Reader pages through a source.
type Reader struct {
	Source Source
	// Pace is asked before each page, so a change takes effect during a scan.
	Pace func() Pace
	// Retry runs one query until it succeeds or is given up.
	Retry func(ctx context.Context, query func() error) error

	due time.Time // the earliest time at which the rate allows the rows read so far
}

// Close closes the source. It was only read, so an error would change nothing.
func (r *Reader) Close() { _ = r.Source.Close() }

// Present returns the part of ids in which the source has rows now. A scan keeps
// to this range and leaves newer rows to the next run. Otherwise one worker could
// read a range before its rows arrive, while the next worker moves past them.
func (r *Reader) Present(ctx context.Context, ids rowid.Range) (bounds rowid.Range, err error) {
	err = r.Retry(ctx, func() (err error) {
		bounds, err = r.Source.Bounds(ctx)
		return err
	})
	return bounds.Within(ids), err
}

// Back is the source's Back, with retries.
func (r *Reader) Back(ctx context.Context, ids rowid.Range, n int64) (first rowid.ID, err error) {
	err = r.Retry(ctx, func() (err error) {
		first, err = r.Source.Back(ctx, ids, n)
		return err
	})
	return first, err
}

// HasMoreThan reports whether ids holds more than n rows.
func (r *Reader) HasMoreThan(ctx context.Context, ids rowid.Range, n int64) (bool, error) {
	ids, err := r.Present(ctx, ids)
	if err != nil {
		return false, err
	}
	if !r.Source.Describe().ForwardOnly {
		// Back passes over the last n rows without reading their cells.
		first, err := r.Back(ctx, ids, n)
		if err != nil {
			return false, err
		}
		ids.Last, n = rowid.Lower(ids.Last, first.Minus(1)), 0
	}
	enough := errors.New("enough rows have been seen")
	err = r.Scan(ctx, ids, func(p *Page) error {
		n -= int64(len(p.IDs))
		if n < 0 {
			return enough
		}
		return nil
	})
	if errors.Is(err, enough) {
		return true, nil
	}
	return false, err
}

// query is the reading of one page.
type query struct {
	page *Page
	rest rowid.Range
	err  error
	done chan struct{}
}

// Scan gives visit the rows of ids in order, while the next pages are being
// read. A page is valid until visit returns. An error from visit ends the scan.
//
// Where a page begins is known only once the page before has ended. So after a
// full page, the workers take the ranges that would hold a page each if the IDs
// went on as densely. A range that proves too full or too thin ends the
// guessing. The next query then has no upper bound, so it crosses any gap at once.
func (r *Reader) Scan(ctx context.Context, ids rowid.Range, visit func(*Page) error) error {
	if r.Source.Describe().ByKey {
		return r.ScanSpan(ctx, Span{}, ids.First, visit)
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	var (
		queue []*query
		spare []*Page
		width uint64 // the IDs that hold a page, or 0 if unknown
	)
	begin := func(pace Pace) {
		for len(queue) < pace.Workers && !ids.Empty() {
			q, part := &query{page: &Page{}, done: make(chan struct{})}, ids
			if n := len(spare); n > 0 {
				q.page, spare = spare[n-1], spare[:n-1]
			}
			if width != 0 && pace.Workers != 1 {
				part.Last = rowid.Lower(ids.Last, ids.First.Plus(width-1))
			}
			ids.First, queue = part.Last.Plus(1), append(queue, q)
			running.Go(func() {
				defer close(q.done)
				q.rest, q.err = r.read(ctx, part, pace.pageSize(), q.page)
			})
		}
	}
	for begin(r.Pace()); len(queue) > 0; {
		q := queue[0]
		queue = queue[1:]
		<-q.done
		if q.err != nil {
			return q.err
		}
		pace, rows := r.Pace(), q.page.IDs
		if !q.rest.Empty() {
			for _, guess := range queue {
				<-guess.done
			}
			queue, ids.First, width = nil, q.rest.First, widthOf(rows)
		} else if len(rows) < (pace.pageSize()+1)/2 {
			width = 0
		}
		if err := r.wait(ctx, len(rows), pace); err != nil {
			return err
		}
		begin(pace)
		if err := visit(q.page); err != nil {
			return err
		}
		spare = append(spare, q.page)
	}
	return nil
}

// widthOf guesses how many IDs will hold the next page. It guesses low where IDs
// have gaps, since a range that is too full wastes the queries after it.
func widthOf(page []rowid.ID) uint64 {
	width := page[len(page)-1].Plus(1).Since(page[0])
	if width > uint64(len(page)) {
		width -= width / 8
	}
	return width
}

// pageSize makes pages smaller under a low rate limit, so that the load is even.
func (p Pace) pageSize() int {
	if p.RowsPerSecond == 0 {
		return p.PageSize
	}
	return min(p.PageSize, (p.RowsPerSecond+3)/4)
}

func (r *Reader) read(ctx context.Context, ids rowid.Range, limit int, p *Page) (rest rowid.Range, err error) {
	err = r.Retry(ctx, func() (err error) {
		rest, err = p.fill(ctx, r.Source, ids, limit)
		return err
	})
	return rest, err
}

// wait holds rows back until the rate allows them. After a pause, the reader
// may catch up on at most one second's rows.
func (r *Reader) wait(ctx context.Context, rows int, pace Pace) error {
	now := time.Now()
	if pace.RowsPerSecond == 0 || now.Sub(r.due) > time.Second {
		r.due = now
	}
	if pace.RowsPerSecond == 0 {
		return ctx.Err()
	}
	r.due = r.due.Add(time.Duration(rows) * time.Second / time.Duration(pace.RowsPerSecond))
	select {
	case <-time.After(r.due.Sub(now)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Sample gives visit random rows of ids, each once and in a page of its own,
// until it returns an error or no row is left. Each row splits its range in
// two, and ranges take turns, so a gap in the IDs does not draw the sample to
// the row after it.
func (r *Reader) Sample(ctx context.Context, ids rowid.Range, visit func(*Page) error) error {
	if r.Source.Describe().ByKey {
		return r.sampleKeys(ctx, ids.Last, visit)
	}
	var p Page
	for ranges := []rowid.Range{ids}; len(ranges) > 0; ranges = ranges[1:] {
		part := ranges[0]
		if part.Empty() {
			continue
		}
		pivot := part.First.Plus(rand.Uint64N(min(part.Last.Since(part.First), math.MaxUint64-1) + 1))
		below := rowid.Range{First: part.First, Last: pivot.Minus(1)}
		above, err := r.read(ctx, rowid.Range{First: pivot, Last: part.Last}, 1, &p)
		if err == nil && len(p.IDs) == 0 && !below.Empty() {
			below, err = r.read(ctx, below, 1, &p)
		}
		if err == nil {
			err = r.wait(ctx, len(p.IDs), r.Pace())
		}
		if err == nil {
			err = visit(&p)
		}
		if err != nil {
			return err
		}
		ranges = append(ranges, below, above)
	}
	return nil
}
