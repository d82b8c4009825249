package verify

import (
	"context"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/schema"
)

// mismatchBytes is the memory that a mismatch and its map entry take, not counting their text.
const mismatchBytes = 432

// mismatch is a slot that does not hold some of its rows. Each such row was either
// edited after it was loaded, or superseded by another row. Redis does not store
// which row a reading came from, so only another pass over all rows can tell which.
type mismatch struct {
	bucket    string
	held      format.Element
	unmatched []slotRow

	// winner is the row that should hold the slot. Its ID is rowid.None until one is found.
	winner slotRow
	// loser is a row that loses the slot to a later one. Its element is "" if there is none.
	loser slotRow
	// heldByOtherJob says that the slot rightly holds a row of another job.
	heldByOtherJob bool
}

// isCorrect reports whether the slot holds what it should.
func (m *mismatch) isCorrect() bool { return m.heldByOtherJob || m.held == m.winner.element }

// compete takes the slot's rows in the order of their IDs.
func (m *mismatch) compete(row slotRow) {
	if m.held.FromStream() && row.element.Offset() != m.held.Offset() {
		return // only a row of the same time can dispute the stream's reading
	}
	if !row.element.Beats(m.winner.element) {
		m.loser = row
		return
	}
	if row.element.Displaces(m.winner.element) {
		m.loser = m.winner
	}
	m.winner = row
}

func (v *verifier) addMismatch(bucket string, row slotRow, held format.Element) {
	slot := string(appendPlace([]byte(bucket), v.job.Store.Layout, row.index, row.time))
	m := v.mismatches[slot]
	if m == nil {
		m = &mismatch{bucket: bucket, held: held, winner: slotRow{id: rowid.None}}
		v.mismatches[slot] = m
		v.mismatchBytes += int64(mismatchBytes + 2*len(slot) + len(held))
	}
	m.unmatched = append(m.unmatched, row)
	v.mismatchBytes += int64(rowBytes + 2*len(row.key) + 2*len(row.element))
}

// resolveMismatches is the second pass. It finds each slot's winner, and then counts and repairs.
func (v *verifier) resolveMismatches(ctx context.Context) error {
	if len(v.mismatches) == 0 {
		return nil
	}
	v.job.Logger.Info("reading the table again, to tell superseded rows from differences", "slots", len(v.mismatches))
	var guard []ledger.Move
	if v.options.Repair {
		err := v.job.Retry.Do(ctx, func() (err error) {
			guard, err = v.job.RepairGuard(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	err := v.scanMismatched(ctx, v.job.Input, (*mismatch).compete)
	if err != nil {
		return err
	}
	if err := v.searchOtherJobs(ctx); err != nil {
		return err
	}
	var wrong []*mismatch
	for _, slot := range slices.Sorted(maps.Keys(v.mismatches)) {
		m := v.mismatches[slot]
		if m.held.FromStream() {
			if err := v.countDispute(ctx, m); err != nil {
				return err
			}
			continue
		}
		v.countMismatch(m)
		if len(m.unmatched) > 0 && m.winner.id != rowid.None {
			wrong = append(wrong, m)
		}
	}
	v.mismatches, v.mismatchBytes = map[string]*mismatch{}, 0
	if !v.options.Repair {
		return nil
	}
	return v.repair(ctx, wrong, guard)
}

// scanMismatched visits each row of input that belongs in a mismatched slot.
func (v *verifier) scanMismatched(ctx context.Context, input Input, visit func(m *mismatch, row slotRow)) error {
	slots := locator{layout: v.job.Store.Layout}
	return input.eachReading(ctx, v.job.Now, &slots, func(p *rows.Page, row int, r *schema.Reading) {
		if m := v.mismatches[string(slots.placeKey())]; m != nil {
			visit(m, slots.row(p, row, r))
		}
	})
}

// searchOtherJobs looks in the other jobs' rows for the readings that this job
// cannot account for. Between jobs the later time wins, and at equal times either may.
func (v *verifier) searchOtherJobs(ctx context.Context) error {
	var others []OtherJob
	err := v.job.Retry.Do(ctx, func() (err error) {
		others, err = v.job.Others(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for _, other := range others {
		if !v.anyMayBeFromOtherJob() {
			break
		}
		err := other(ctx, func(input Input) error {
			return v.scanMismatched(ctx, input, func(m *mismatch, row slotRow) {
				m.heldByOtherJob = m.heldByOtherJob || row.element == m.held && m.held.Beats(m.winner.element)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) anyMayBeFromOtherJob() bool {
	for _, m := range v.mismatches {
		if m.held != "" && !m.held.FromStream() && !m.isCorrect() && m.held.Beats(m.winner.element) {
			return true
		}
	}
	return false
}

// countMismatch counts a slot's rows as superseded or different, and drops the
// superseded ones from it. The first pass has already counted the missing ones.
func (v *verifier) countMismatch(m *mismatch) {
	if m.held == "" {
		return
	}
	m.unmatched = slices.DeleteFunc(m.unmatched, func(row slotRow) bool {
		// If an edit between the passes has left the slot with no winner, the row counts as different.
		if m.isCorrect() || row.id != m.winner.id && m.winner.id != rowid.None {
			v.counts.Superseded++
			return true
		}
		v.counts.Different++
		v.logDifference("different", m.bucket, row, m.held)
		return false
	})
}
