package backfill

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/table"
)

const loggedRejections = 10

// errLimit ends a scan at the run's own limit.
var errLimit = errors.New("the run's limit is reached")

// attempt loads rows from the lowest position in the ledgers on.
//
// The overlap is the rows up to that position which are read again. Writing a
// part of it could put a row over a higher one of the same slot. So no limit
// cuts it short, and until it is passed the position still asks for it.
type attempt struct {
	*run
	start             *start
	lowest            joblog.Position
	ahead             rowid.ID // the highest shard's cursor
	overlap           bool     // whether this attempt has one
	hasRowsPastCursor bool
	rows              *rowDecoder
	from              change.Source
	id                rowid.ID // of the last row taken

	batch    *aggregator.Batch
	cut      cutter
	flushing chan error // nil unless a flush is under way
	flushed  rowid.ID   // by that flush
	streamed map[string]int64
	divide   divide // of a usage job's rows up to id
}

func (r *run) attempt(ctx context.Context) error {
	a, err := r.begin(ctx)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// max_time holds until the run's first page, and again once the overlap is passed.
	var timer *time.Timer
	startTimer := func() {
		if timer == nil && r.maxTime > 0 {
			timer = time.AfterFunc(r.maxTime-time.Since(r.began), func() { stop(errLimit) })
		}
	}
	if !a.overlap || r.highest == rowid.None {
		startTimer()
	}
	var failed error // a write's or a refusal's error, as opposed to the table's
	ids, err := a.findIDs(reading)
	if err == nil {
		err = r.reader.Scan(reading, ids, func(p *table.Page) error {
			if timer != nil && a.inOverlap() {
				if !timer.Stop() {
					failed = errLimit
					return failed
				}
				timer = nil
			}
			if failed = a.addPage(ctx, p); failed != nil {
				return failed
			}
			if !a.inOverlap() {
				startTimer()
			}
			r.meter.show(r.result.Rows, ids, a.id)
			if r.options.onPage != nil {
				r.options.onPage(r.result.Rows)
			}
			return nil
		})
	}
	if timer != nil {
		timer.Stop()
	}
	complete := err == nil
	if errors.Is(failed, errLimit) || failed == nil && reading.Err() != nil {
		err, failed = nil, nil
	}
	if failed == nil && (complete || a.hasRowsPastCursor && !a.inOverlap()) {
		failed = a.flush(ctx, complete)
	}
	if failed = errors.Join(failed, a.await()); failed != nil {
		return failed
	}
	if err != nil {
		return err
	}
	r.result.Complete = complete
	return a.confirm(ctx)
}

// begin reads the ledgers, and refuses a run that is unsafe.
func (r *run) begin(ctx context.Context) (a *attempt, err error) {
	s := r.loader.store
	a = &attempt{run: r, id: rowid.None, from: change.Source{Home: s.Layout.ShardOf([]byte(joblog.Source(r.name)))}}
	if a.start, err = r.readStart(ctx, r.source); err != nil {
		return nil, err
	}
	if !r.options.ranged() {
		origins, err := r.checkOrigin(ctx, a.start)
		if err == nil && r.isUsage() {
			err = r.claim(ctx, a.start, origins, r.options.Force)
		}
		if err != nil {
			return nil, err
		}
	}
	a.ahead = a.start.highest()
	a.lowest = joblog.Lowest(a.start.positions)
	if a.divide = noRows; a.lowest.Cursor != rowid.None {
		a.divide = parseDivide(a.lowest.Detail)
	}
	wentBack := a.lowest.Cursor.Less(r.reached)
	r.advanced, r.reached = r.reached.Less(a.lowest.Cursor), a.lowest.Cursor
	if a.ahead == rowid.None && slices.Max(a.start.stored) != "" {
		r.logger.Info("the job's settings have changed, so it loads every row again; what it loaded before stays until --clear")
	}
	if !r.options.ranged() && !r.hasBegun {
		r.heartbeat.SetExtending(ctx, a.lowest.Complete && a.ahead == a.lowest.Cursor)
	} else if !r.options.ranged() && wentBack {
		r.heartbeat.SetExtending(ctx, false)
	}
	r.hasBegun = true
	a.overlap = a.lowest.Complete && !r.isUsage() && r.OverlapRows > 0
	return a, a.prepare(ctx)
}

// findIDs asks the table which IDs are to be read.
func (a *attempt) findIDs(ctx context.Context) (rowid.Range, error) {
	ids, err := a.present(ctx, a.wanted)
	if err != nil {
		return ids, err
	}
	if ids.Last.Less(a.lowest.Cursor) && a.lowest.Cursor != rowid.None {
		a.logger.Warn("the cursor is past the last row; if IDs have started again, new rows are being missed", "cursor", a.lowest.Cursor.String())
	}
	first := a.lowest.Cursor.Plus(1)
	if a.overlap {
		loaded := ids.Within(rowid.Range{First: rowid.Min, Last: a.lowest.Cursor})
		err = a.retry(ctx, func() (err error) {
			first, err = a.reader.Table.Back(ctx, loaded, a.OverlapRows)
			return err
		})
		if err != nil {
			return ids, err
		}
	}
	ids.First = rowid.Higher(ids.First, first)
	a.id, a.hasRowsPastCursor = rowid.Lower(ids.First.Minus(1), a.lowest.Cursor), a.lowest.Cursor.Less(ids.Last)
	return ids, nil
}

func (a *attempt) prepare(ctx context.Context) (err error) {
	if a.rows, err = a.newDecoder(ctx); err != nil {
		return err
	}
	a.newBatch()
	if err := a.loader.store.Ledger.SaveSettings(ctx); err != nil {
		return err
	}
	if a.isUsage() {
		return a.readStreamed(ctx)
	}
	return a.loader.store.Jobs.AddWriter(ctx, a.name)
}

func (a *attempt) inOverlap() bool { return a.overlap && a.id.Less(a.lowest.Cursor) }

// has reports whether a shard needs no more of the present row. A shard that is
// ahead gets no overlap, since the rows that follow it would be left out.
func (a *attempt) has(shard int) bool {
	cursor := a.start.positions[shard].Cursor
	return !cursor.Less(a.id) && cursor != a.lowest.Cursor
}

func (a *attempt) addPage(ctx context.Context, p *table.Page) error {
	a.rows.turnTo(p)
	if a.from.Has = nil; a.ahead != a.lowest.Cursor && a.id.Less(a.ahead) {
		a.from.Has = a.has
	}
	usage := a.isUsage()
	for row, id := range p.IDs {
		unseen := a.highest.Less(id)
		if unseen && a.lowest.Cursor.Less(id) {
			if a.newRows == a.maxRows && a.maxRows > 0 {
				return errLimit
			}
			a.newRows++
		}
		var verdict, err error
		if usage {
			verdict, err = a.addUsage(ctx, id, row)
		} else {
			verdict, err = a.addReading(ctx, id, row)
		}
		if err != nil {
			return err
		}
		a.id = id
		if verdict != nil && !errors.Is(verdict, errLeft) {
			a.reject(verdict, row, unseen)
		}
		if unseen {
			a.highest = id
			a.result.Rows++
		}
	}
	if a.cut.stale() {
		return a.flush(ctx, false)
	}
	return nil
}

// addReading returns why the row was left out, if it was, and an error that ends the attempt.
func (a *attempt) addReading(ctx context.Context, id rowid.ID, row int) (verdict, err error) {
	r, verdict := a.rows.readingAt(row)
	if verdict != nil {
		return verdict, nil
	}
	if a.cut.before(r.Time) || a.batch.Full() {
		if err := a.flush(ctx, false); err != nil {
			return nil, err
		}
	}
	a.id = id
	a.batch.AddReading(&a.from, r)
	return nil, nil
}

func (a *attempt) addUsage(ctx context.Context, id rowid.ID, row int) (verdict, err error) {
	u, verdict := a.rows.usageAt(row)
	if errors.Is(verdict, errLeft) {
		a.divide.left = min(a.divide.left, a.rows.lastTime)
	}
	if verdict != nil {
		return verdict, nil
	}
	if a.batch.Full() {
		if err := a.flush(ctx, false); err != nil {
			return nil, err
		}
	}
	if first, counted := a.streamed[string(u.Category)]; counted && first < a.before {
		return nil, a.refuse("before", "the stream has already counted uses of the category %q from %s on, so they could be counted twice: "+
			"set before to that time, or use --force if the table and the stream hold different uses",
			u.Category, a.loader.store.Layout.Calendar.Time(first).Format(time.RFC3339Nano))
	}
	a.id, a.divide.counted = id, max(a.divide.counted, u.Time)
	a.batch.AddUsage(&a.from, u)
	return nil, nil
}

// reject counts a row in Redis only as the job's cursor first passes it.
func (a *attempt) reject(verdict error, row int, unseen bool) {
	r := rejectionOf(verdict)
	if unseen {
		if a.result.Rejected++; a.result.Rejected <= loggedRejections {
			a.logger.Warn("a row is rejected", "id", a.id.String(), "reason", r.Reason, "message", r.Message)
		}
	}
	counted := a.lowest.Cursor.Less(a.id) && !a.options.ranged() && a.batch.Count(&a.from, change.Tally{Reason: r.Reason}, 1)
	if counted || (a.options.ranged() && unseen) {
		a.batch.Omit(&a.from, joblog.Source(a.name), r.Reason, a.rows.subjectAt(row), 1)
	}
	if counted {
		a.batch.Note(&a.from, change.Reject{
			Source: a.source, Offset: a.id.String(), Reason: r.Reason, Message: r.Message, Time: a.rows.now,
		})
	}
}

// confirm notices a rollback that came after a shard's last write.
func (a *attempt) confirm(ctx context.Context) error {
	stored, err := a.loader.store.Ledger.Positions(context.WithoutCancel(ctx), a.source)
	if err != nil {
		return err
	}
	positions, err := joblog.ParsePositions(stored[0])
	if err == nil && joblog.Lowest(positions).Cursor.Less(a.reached) {
		return ledger.ErrMoved
	}
	return err
}
