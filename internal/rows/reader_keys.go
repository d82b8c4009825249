package rows

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// The rows of a table that is paged by key have no IDs of their own. A Reader numbers
// them in the order in which it reads them.

// spanQuery is the reading of one page by key.
type spanQuery struct {
	page  *Page
	limit int
	after Key
	// skipped says that the query found no place to begin, and read nothing.
	skipped bool
	err     error
	// placed is closed once after and skipped are set.
	placed, done chan struct{}
}

// ScanSpan is Scan for a source that is paged by key. It gives the first row the ID first.
//
// A page begins after the last key of the page before it. So that several can be read at
// once, a worker asks the index where the page before its own will end. If that page ends
// elsewhere, because the table has changed meanwhile, the pages after it are read again.
func (r *Reader) ScanSpan(ctx context.Context, span Span, first rowid.ID, visit func(*Page) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	var (
		queue []*spanQuery
		spare []*Page
	)
	begin := func(pace Pace) {
		if r.Table().IsFiltered() {
			pace.Workers = 1 // finding a page's end would cost the database as much as reading it
		}
		for len(queue) < pace.Workers {
			q := &spanQuery{page: &Page{}, limit: pace.pageSize(), after: span.After, placed: make(chan struct{}), done: make(chan struct{})}
			if n := len(spare); n > 0 {
				q.page, spare = spare[n-1], spare[:n-1]
			}
			var previous *spanQuery
			if n := len(queue); n > 0 {
				previous = queue[n-1]
			}
			queue = append(queue, q)
			running.Go(func() { r.runSpanQuery(ctx, q, previous, span.UpTo) })
		}
	}
	for begin(r.Pace()); ; {
		q, pace := queue[0], r.Pace()
		queue = queue[1:]
		<-q.done
		if q.skipped || q.after != span.After {
			for _, guess := range queue {
				<-guess.done
			}
			queue = nil
			begin(pace)
			continue
		}
		count := len(q.page.keyEnds)
		if q.err != nil || count == 0 {
			return q.err
		}
		if Key(q.page.Key(0)) == span.After {
			return &Fault{"columns.id", fmt.Sprintf("the database finds the key %.200q greater than itself, so paging by it would repeat rows: "+
				"page by other columns", span.After)}
		}
		q.page.number(first)
		first, span.After = first.Plus(uint64(count)), Key(q.page.Key(count-1))
		if err := r.wait(ctx, count, pace); err != nil {
			return err
		}
		if count < q.limit {
			return visit(q.page)
		}
		begin(pace)
		if err := visit(q.page); err != nil {
			return err
		}
		spare = append(spare, q.page)
	}
}

func (r *Reader) runSpanQuery(ctx context.Context, q, previous *spanQuery, upTo Key) {
	defer close(q.done)
	if previous != nil {
		<-previous.placed
		q.after = ""
		if !previous.skipped {
			// If this fails, the page is read once the one before it has ended.
			q.after, _ = r.Table().KeyAt(ctx, Span{previous.after, upTo}, int64(previous.limit))
		}
		q.skipped = q.after == ""
	}
	close(q.placed)
	if !q.skipped {
		q.err = r.readSpan(ctx, Span{q.after, upTo}, q.limit, q.page)
	}
}

func (r *Reader) readSpan(ctx context.Context, span Span, limit int, p *Page) error {
	return r.Retry(ctx, func() error {
		*p = Page{IDs: p.IDs[:0], Text: p.Text[:0], cells: p.cells[:0], keys: p.keys[:0], keyEnds: p.keyEnds[:0]}
		return r.Table().ReadSpan(ctx, span, limit, p)
	})
}

// number gives the rows that were read by key the IDs from first on.
func (p *Page) number(first rowid.ID) {
	for row := range p.keyEnds {
		p.IDs = append(p.IDs, first.Plus(uint64(row)))
	}
	p.columns = len(p.cells) / max(1, len(p.IDs))
}

// Table returns the source, which must be in a database.
func (r *Reader) Table() Table { return r.Source.(Table) }

// ChangedSince returns a reader of the rows that may have changed from a mark on.
func (r *Reader) ChangedSince(mark Key) *Reader {
	return &Reader{Source: r.Table().ChangedSince(mark), Pace: r.Pace, Retry: r.Retry}
}

// KeyAt is the table's KeyAt, with retries. It takes long distances in several queries.
func (r *Reader) KeyAt(ctx context.Context, span Span, n int64) (key Key, err error) {
	const step = 500_000
	for ; n > 0; n -= step {
		err = r.Retry(ctx, func() (err error) {
			key, err = r.Table().KeyAt(ctx, span, min(n, step))
			return err
		})
		if err != nil || key == "" {
			return "", err
		}
		span.After = key
	}
	return key, nil
}

// landmark is the key of the row with a given number.
type landmark struct {
	row int64
	key Key
}

// findLandmarks walks the index, as far as the row with the number last. It also returns a
// number that is at least that of the last row, and not much higher.
func (r *Reader) findLandmarks(ctx context.Context, last rowid.ID) (landmarks []landmark, end int64, err error) {
	for at := (landmark{}); ; {
		landmarks = append(landmarks, at)
		step := min(1+at.row/8, 20_000)
		at.row += step
		if last.Less(rowid.Signed(at.row)) {
			return landmarks, last.Int64(), nil
		}
		if at.key, err = r.KeyAt(ctx, Span{After: at.key}, step); err != nil || at.key == "" {
			return landmarks, at.row - 1, err
		}
	}
}

// sampleKeys is Sample for a source that is paged by key. It draws among the rows up to last.
func (r *Reader) sampleKeys(ctx context.Context, last rowid.ID, visit func(*Page) error) error {
	landmarks, left, err := r.findLandmarks(ctx, last)
	var p Page
	// This shuffles the numbers below left, and stores only those that have moved.
	for moved := map[int64]int64{}; left > 0 && err == nil; left-- {
		at := rand.Int64N(left)
		before := at + moved[at]
		moved[at] = left - 1 + moved[left-1] - at

		i, _ := slices.BinarySearchFunc(landmarks, before+1, func(l landmark, row int64) int { return int(l.row - row) })
		from := landmarks[i-1]
		if from.row < before {
			if from.key, err = r.KeyAt(ctx, Span{After: from.key}, before-from.row); from.key == "" {
				continue
			}
		}
		if err = r.readSpan(ctx, Span{After: from.key}, 1, &p); err == nil {
			p.number(rowid.Signed(before + 1))
			err = r.wait(ctx, len(p.IDs), r.Pace())
		}
		if err == nil {
			err = visit(&p)
		}
	}
	return err
}
