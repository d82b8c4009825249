package table

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/internal/rowid"
)

// Pace is how hard a table may be read.
type Pace struct {
	PageSize, Workers int
	RowsPerSecond     int // 0 is no limit
}

// Reader pages through a table.
type Reader struct {
	Table Table
	// Pace is asked before each page, so a change takes effect during a scan.
	Pace func() Pace
	// Retry runs one query until it succeeds or is given up.
	Retry func(ctx context.Context, query func() error) error

	due time.Time // when the rows read so far are within the rate
}

// query is the reading of one page.
type query struct {
	open bool // it runs to the end of the scan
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
// guessing, and the next query has no upper bound, which leaps any gap.
func (r *Reader) Scan(ctx context.Context, ids rowid.Range, visit func(*Page) error) error {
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
			if q.open = width == 0 || pace.Workers == 1; !q.open {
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
		if <-q.done; q.err != nil {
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

// widthOf leaves a margin where IDs have holes, since a range that is too full
// wastes the queries after it.
func widthOf(page []rowid.ID) uint64 {
	width := page[len(page)-1].Plus(1).Since(page[0])
	if width > uint64(len(page)) {
		width -= width / 8
	}
	return width
}

// pageSize keeps a slow rate even, rather than a burst and a long pause.
func (p Pace) pageSize() int {
	if p.RowsPerSecond == 0 {
		return p.PageSize
	}
	return min(p.PageSize, (p.RowsPerSecond+3)/4)
}

func (r *Reader) read(ctx context.Context, ids rowid.Range, limit int, p *Page) (rest rowid.Range, err error) {
	err = r.Retry(ctx, func() (err error) {
		rest, err = p.fill(ctx, r.Table, ids, limit)
		return err
	})
	return rest, err
}

// wait holds rows back until the rate allows them. A pause earns at most a
// second's rows.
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
