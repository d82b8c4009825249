package backfill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/backfill/internal/verify"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

const loggedRejections = 10

// addRows adds a page's rows to the batch, and flushes the batch whenever it is due.
func (a *attempt) addRows(ctx context.Context, p *rows.Page) error {
	r := a.run
	a.pageAt = a.job.loader.now()
	a.decoder.SetPage(p, a.pageAt)
	a.writer.from.Has = nil
	if a.leg != nil {
		a.hasRowsPastCursor = true
		if a.leg.until != nil {
			a.writer.from.Has = a.leg.leavesOut
		}
	} else if a.changes == nil && a.highest != a.lowest.Cursor && a.lastID.Less(a.highest) {
		a.writer.from.Has = a.shardHasRow
	}
	addRow := a.addReading
	if a.job.isUsage() {
		addRow = a.addUsage
	}
	for row, id := range p.IDs {
		firstRead := r.highestRead.Less(id)
		if firstRead && a.lowest.Cursor.Less(id) {
			if r.newRows == r.maxRows && r.maxRows > 0 {
				return errLimit
			}
			r.newRows++
		}
		skipReason, err := addRow(ctx, id, row)
		if err != nil {
			return err
		}
		a.lastID = id
		if a.leg != nil {
			a.leg.passRow(p.Key(row), a.decoder.LastTime(), skipReason == nil)
		}
		if skipReason != nil && !rows.IsLeftOut(skipReason) {
			a.reject(skipReason, p, row, firstRead)
		}
		if firstRead {
			r.highestRead = id
			r.result.count(skipReason)
		}
	}
	if a.writer.isOld() {
		return a.flush(ctx, false)
	}
	if a.writer.isOutOfRoom() {
		return a.awaitFlush(context.WithoutCancel(ctx))
	}
	return nil
}

// count adds a row that was read for the first time.
func (r *Result) count(skipReason error) {
	r.Rows++
	switch {
	case skipReason == nil:
	case errors.Is(skipReason, rows.ErrBlank):
		r.Blank++
	case errors.Is(skipReason, rows.ErrFiltered):
		r.Filtered++
	}
}

// shardHasRow reports whether the batch should leave the present row out of a shard.
// A shard that is ahead gets no overlap, since it would not get the rows that follow it.
func (a *attempt) shardHasRow(shard int) bool {
	cursor := a.ledgers.positions[shard].Cursor
	return !cursor.Less(a.lastID) && cursor != a.lowest.Cursor
}

// addReading returns why the row was left out, if it was, and any error that ends the attempt.
func (a *attempt) addReading(ctx context.Context, id rowid.ID, row int) (skipReason, err error) {
	reading, skipReason := a.decoder.Reading(row)
	if skipReason != nil {
		return skipReason, nil
	}
	bucketsFinished := a.writer.noteReading(reading.Time)
	if bucketsFinished || a.writer.batch.Full() {
		if err := a.flush(ctx, false); err != nil {
			return nil, err
		}
	}
	a.lastID = id
	a.writer.batch.AddReading(&a.writer.from, reading)
	return nil, nil
}

// addUsage is addReading for a usage job.
func (a *attempt) addUsage(ctx context.Context, id rowid.ID, row int) (skipReason, err error) {
	u, skipReason := a.decoder.Usage(row)
	if errors.Is(skipReason, rows.ErrPastCutoff) {
		a.cutoffs.earliestSkipped = min(a.cutoffs.earliestSkipped, a.decoder.LastTime())
	}
	if skipReason != nil {
		return skipReason, nil
	}
	if a.writer.batch.Full() {
		if err := a.flush(ctx, false); err != nil {
			return nil, err
		}
	}
	if first, counted := a.firstStreamed[string(u.Category)]; counted && first < a.job.mapping.Cutoff {
		return nil, a.job.refuse("before", "the stream has already counted uses of the category %q from %s on, so they could be counted twice: "+
			"set before to that time, or use --force if the table and the stream hold different uses",
			u.Category, a.job.loader.store.Layout.Calendar.Time(first).Format(time.RFC3339Nano))
	}
	a.lastID, a.cutoffs.latestCounted = id, max(a.cutoffs.latestCounted, u.Time)
	a.writer.batch.AddUsage(&a.writer.from, u)
	return nil, nil
}

func (a *attempt) readFirstStreamed(ctx context.Context) (err error) {
	if !a.run.options.Force {
		a.firstStreamed, err = a.job.loader.store.Usage.Streamed(ctx)
	}
	return err
}

// reject counts a rejected row in the run's result. Redis counts it only when the
// job's cursor first passes it, so reading the overlap does not count it again.
// A row that is first rejected in the overlap is not counted, but it does flag answers.
// A later pass over a table that is paged by key counts the rows that it has not seen rejected.
func (a *attempt) reject(cause error, p *rows.Page, row int, firstRead bool) {
	rejection, subject, result := rows.RejectionOf(cause), a.decoder.Subject(row), &a.run.result
	if verify.IsErased(a.job.loader.store.Erases.Known(), subject) {
		return
	}
	if firstRead {
		result.Rejected++
		if result.Rejected <= loggedRejections {
			a.job.logger.Warn("a row is rejected", "id", p.Name(row), "reason", rejection.Reason, "message", rejection.Message)
		}
	}
	batch, from, isRange := a.writer.batch, &a.writer.from, a.run.options.isRange()
	// A row that has only grown older than the retention was loaded in its time.
	remember := !isRange && !a.job.isUsage() && !subject.Expired
	isNew := remember && a.rejected.add(p.LastingID(row), a.leg != nil)
	uncounted, isLate := a.tallied.Less(a.lastID), isNew && !a.lowest.Cursor.Less(a.lastID)
	if a.leg != nil {
		uncounted = isNew || a.leg.pass.isFirst()
	}
	counted := uncounted && !isRange && batch.Count(from, change.Tally{Reason: rejection.Reason}, 1)
	if counted || isLate || isRange && firstRead {
		batch.AddOmission(from, jobs.Source(a.job.name), rejection.Reason, subject, 1)
	}
	if counted {
		message := rejection.Message
		if a.leg != nil {
			// The offset must be a number. The key is quoted, so that an erase can take it out.
			message = fmt.Sprintf("the row with the key %.200q: %s", p.Name(row), message)
		}
		batch.Note(from, change.Reject{
			Source: a.run.positionName, Offset: p.IDs[row].String(), Reason: rejection.Reason, Message: message, Time: a.pageAt.UnixMilli(),
		}, subject)
	}
}

// flush waits for the last batch, and then starts to write this one with the new
// position. The write outlives ctx, so that a run that is told to stop keeps what it has read.
func (a *attempt) flush(ctx context.Context, complete bool) error {
	ctx = context.WithoutCancel(ctx)
	if err := a.awaitFlush(ctx); err != nil {
		return err
	}
	to := jobs.Position{
		Cursor: rowid.Higher(a.lastID, a.lowest.Cursor), Complete: complete || a.inOverlap() && a.lowest.Complete, Definition: a.job.definition(a.run.source),
	}
	if a.inOverlap() && !complete {
		// The cursor stays. Change the position anyway, so that another run which is
		// further on notices that lower rows were written.
		to.Detail = rand.Text()[:16]
	}
	if a.job.isUsage() {
		to.Detail = a.cutoffs.String()
	}
	stays := func(shard int) bool { return a.changes == nil && to.Cursor.Less(a.ledgers.positions[shard].Cursor) }
	if a.leg != nil {
		to, stays = a.leg.position(to), a.leg.leavesOut
	} else if a.changes != nil {
		to.Pass = a.changes.positionPart(complete || !a.inOverlap())
	}
	// A job that finds no rows writes only to drop the cursor of its earlier settings.
	if to.Cursor == rowid.None && (!complete || !a.ledgers.hasStored()) {
		return nil
	}
	if a.job.isUsage() {
		if err := a.readFirstStreamed(ctx); err != nil {
			return err
		}
	}
	a.rejected.startWrite()
	a.writer.startWrite(ctx, a.ledgers.advance(to, stays), to.Cursor)
	return nil
}

// awaitFlush waits for the write that is under way, and moves the run's cursor if it succeeded.
func (a *attempt) awaitFlush(ctx context.Context) error {
	written, err := a.writer.wait()
	if a.run.cursor.Less(written) {
		a.run.cursor, a.run.madeProgress = written, true
	}
	return a.rejected.endWrite(ctx, err)
}
