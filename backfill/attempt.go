package backfill

import (
	"context"
	"errors"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// attempt loads the rows that follow the lowest position of any shard. After a
// failed write, the run drops the attempt and starts another from the ledgers.
//
// After a complete run, a readings job first reads the overlap: the last rows up
// to that position. Writing only a part of the overlap could put a row over a
// higher one of the same slot. So no limit cuts the overlap short, and until it is
// passed, the stored position tells the next run to read it again. The rows that
// columns.updated shows to have changed are a part of the overlap.
//
// A table that is paged by key has no overlap. An attempt then loads one leg.
type attempt struct {
	run *run
	job *job

	ledgers           *ledgerState
	lowest            jobs.Position // the position of the shard that is furthest behind
	highest           rowid.ID      // the cursor of the shard that is furthest on
	hasOverlap        bool
	hasRowsPastCursor bool
	tallied           rowid.ID // Redis has counted the rejected rows up to it
	changes           *pass    // for integer IDs with columns.updated
	leg               *leg     // for a table that is paged by key

	ids      rowid.Range // that are being read
	decoder  *rows.Decoder
	pageAt   time.Time // when the present page was taken up
	lastID   rowid.ID  // the last row that was added, rejected or left to the stream
	writer   *batchWriter
	rejected *rejectedRows // a usage job or a range adds none

	// These are for usage jobs only.
	firstStreamed map[string]int64 // by category, the earliest time that the stream has counted
	cutoffs       cutoffRange      // of the rows up to lastID
}

// newAttempt reads the ledgers, and refuses a run that is unsafe.
func newAttempt(ctx context.Context, r *run) (*attempt, error) {
	j, s := r.job, r.job.loader.store
	ledgers, err := j.readLedgers(ctx, r.positionName, r.source)
	if err != nil {
		return nil, err
	}
	if !j.isUsage() {
		if err := j.beginWriting(ctx, ledgers, r.source); err != nil {
			return nil, err
		}
	}
	if !r.options.isRange() {
		origins, err := r.checkOrigin(ctx, ledgers)
		if err == nil && j.isUsage() {
			err = r.claimIDs(ctx, ledgers, origins)
		}
		if err != nil {
			return nil, err
		}
	}
	a := &attempt{
		run: r, job: j, ledgers: ledgers, lowest: jobs.Lowest(ledgers.positions), highest: ledgers.highest(),
		lastID: rowid.None, cutoffs: anyCutoff,
	}
	if a.highest == rowid.None && ledgers.hasStored() {
		j.logger.Info("the job's settings have changed, so it loads every row again; what it loaded before stays until --clear")
	}
	// A run that only adds new rows to a complete job is "extending", and raises no caveat.
	if !r.options.isRange() && !r.passedChecks {
		r.heartbeat.SetExtending(ctx, a.lowest.Complete && a.highest == a.lowest.Cursor)
	} else if !r.options.isRange() && a.lowest.Cursor.Less(r.cursor) {
		r.heartbeat.SetExtending(ctx, false)
	}
	r.madeProgress, r.cursor, r.passedChecks = r.cursor.Less(a.lowest.Cursor), a.lowest.Cursor, true

	if a.decoder, err = j.newDecoder(ctx); err != nil {
		return nil, err
	}
	a.writer = newBatchWriter(j, r.filter)
	a.tallied = ledgers.positions[a.writer.from.Home].Cursor
	fromStart := a.highest == rowid.None && !r.options.isRange()
	switch {
	case r.source.ByKey:
		err = a.planLeg(ctx)
	case j.settings.Columns.Updated != "" && !r.options.isRange():
		err = a.planChanges(ctx)
	default:
		a.hasOverlap = a.rereadsLastRows()
	}
	if err != nil {
		return nil, err
	}
	if a.lowest.Cursor != rowid.None {
		a.cutoffs = parseCutoffRange(a.lowest.Detail)
	}
	if a.rejected, err = readRejectedRows(ctx, j, fromStart || a.leg != nil && a.leg.mayLackRejections); err != nil {
		return nil, err
	}
	if err := s.Ledger.SaveSettings(ctx); err != nil || !j.isUsage() {
		return a, err
	}
	return a, a.readFirstStreamed(ctx)
}

func (a *attempt) rereadsLastRows() bool {
	return a.lowest.Complete && !a.job.isUsage() && a.job.settings.OverlapRows > 0
}

// load reads rows and writes them, until the rows end, a limit is reached or ctx ends.
func (a *attempt) load(ctx context.Context) error {
	r := a.run
	readCtx, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)
	// max_time applies until the run's first page, and again once the overlap is passed.
	limit := timeLimit{began: r.began, maxTime: r.maxTime, expire: func() { stopReading(errLimit) }}
	if !a.hasOverlap || r.highestRead == rowid.None {
		limit.start()
	}
	var writeErr error // kept apart from readErr, after which the rows read so far are still written
	readErr := a.scan(readCtx, func(p *rows.Page) error {
		writeErr = a.loadPage(ctx, p, &limit)
		if writeErr == nil {
			r.reportPage(a.ids, a.lastID)
		}
		return writeErr
	})
	limit.stop()
	if readErr == nil && a.leg != nil {
		readErr = a.checkLeg(ctx)
	}
	complete := readErr == nil
	if errors.Is(writeErr, errLimit) || writeErr == nil && readCtx.Err() != nil {
		readErr, writeErr = nil, nil
	}
	if writeErr == nil && (complete || a.hasRowsPastCursor && !a.inOverlap()) {
		writeErr = a.flush(ctx, complete)
	}
	if err := errors.Join(writeErr, a.awaitFlush(ctx)); err != nil {
		return err
	}
	if readErr != nil {
		return readErr
	}
	if complete && a.leg != nil && a.leg.isFollowed {
		return errNextLeg
	}
	r.result.Complete = complete
	return a.checkNoRollback(ctx)
}

// scan visits the rows that the attempt is to load.
func (a *attempt) scan(ctx context.Context, visit func(*rows.Page) error) error {
	if a.leg != nil {
		return a.scanLeg(ctx, visit)
	}
	ids, earlier, err := a.findIDs(ctx)
	if err != nil {
		return err
	}
	a.ids, a.lastID = ids, rowid.Lower(ids.First.Minus(1), a.lowest.Cursor)
	if a.changes != nil && !earlier.Empty() {
		passed := a.lastID
		a.ids.First, a.lastID = earlier.First, earlier.First.Minus(1)
		if err := a.run.reader.ChangedSince(a.changes.Since.key()).Scan(ctx, earlier, visit); err != nil {
			return err
		}
		a.lastID = passed
	}
	return a.run.reader.Scan(ctx, ids, visit)
}

// loadPage adds a page, and suspends the time limit while the overlap is being read.
func (a *attempt) loadPage(ctx context.Context, p *rows.Page, limit *timeLimit) error {
	if a.inOverlap() {
		if expired := limit.stop(); expired {
			return errLimit
		}
	}
	if err := a.addRows(ctx, p); err != nil {
		return err
	}
	if !a.inOverlap() {
		limit.start()
	}
	return nil
}

// findIDs asks the source which IDs are to be read, and which lie before those.
func (a *attempt) findIDs(ctx context.Context) (ids, earlier rowid.Range, err error) {
	cursor := a.lowest.Cursor
	if ids, err = a.run.reader.Present(ctx, a.run.ids); err != nil {
		return ids, earlier, err
	}
	first := cursor.Plus(1)
	if a.rereadsLastRows() {
		loaded := ids.Within(rowid.Range{First: rowid.Min, Last: cursor})
		if first, err = a.run.reader.Back(ctx, loaded, a.job.settings.OverlapRows); err != nil {
			return ids, earlier, err
		}
	}
	// Nothing can be skipped if the table is empty, or if the overlap covers all of it.
	endsEarly := ids.Last.Less(cursor) && ids.Last.Less(a.run.ids.Last)
	if endsEarly && !ids.Empty() && ids.First.Less(first) && !a.run.options.isRange() {
		if err := a.run.noteOverrun(ctx, cursor, ids.Last); err != nil {
			return ids, earlier, err
		}
	}
	earlier = ids.Within(rowid.Range{First: rowid.Min, Last: first.Minus(1)})
	ids.First, a.hasRowsPastCursor = rowid.Higher(ids.First, first), cursor.Less(ids.Last)
	return ids, earlier, nil
}

func (a *attempt) inOverlap() bool { return a.hasOverlap && a.lastID.Less(a.lowest.Cursor) }

// checkNoRollback notices if a shard went back in time after its last write.
func (a *attempt) checkNoRollback(ctx context.Context) error {
	if a.leg != nil && a.leg.until != nil {
		return nil // the shards were not level to begin with, and the run is not complete
	}
	positions, err := a.job.loader.readPositions(context.WithoutCancel(ctx), a.run.positionName)
	if err == nil && jobs.Lowest(positions).Cursor.Less(a.run.cursor) {
		return ledger.ErrMoved
	}
	return err
}

// timeLimit calls expire once maxTime has passed since began, but only while it is started.
type timeLimit struct {
	began   time.Time
	maxTime time.Duration // 0 is no limit
	expire  func()
	timer   *time.Timer
}

func (t *timeLimit) start() {
	if t.timer == nil && t.maxTime > 0 {
		t.timer = time.AfterFunc(t.maxTime-time.Since(t.began), t.expire)
	}
}

func (t *timeLimit) stop() (expired bool) {
	expired = t.timer != nil && !t.timer.Stop()
	t.timer = nil
	return expired
}
