package backfill

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// ledgerState is what a job expects each shard's ledger to hold. A flush
// succeeds only in the shards where that is still true.
type ledgerState struct {
	// name is the name under which the ledgers keep the position.
	name string
	// stored is each shard's position as the ledger spells it. It follows the flushes.
	stored []string
	// positions is each shard's position when it was read. One that was reached
	// under other settings, or in another table, is left empty.
	positions []jobs.Position
	// guard is the mark of --clear for a readings job, and the table's claims for a usage job.
	guard ledger.Move
	// noPrune is for a readings job. It fails a flush in a shard where a prune is under way.
	noPrune []ledger.Move
	// unmoved are other jobs' positions, on which the first flush relies.
	unmoved []ledger.Move
}

// readLedgers reads the position of the given name, and refuses a run that the
// ledgers show to be unsafe. It writes nothing.
func (j *job) readLedgers(ctx context.Context, name string, about rows.Description) (*ledgerState, error) {
	guard := jobs.ClearSource
	if j.isUsage() {
		guard = claimsPrefix + about.Identity
	}
	stored, err := j.loader.store.Ledger.Positions(ctx, name, guard)
	if err != nil {
		return nil, err
	}
	s := &ledgerState{name: name, stored: stored[0], guard: ledger.Move{Source: guard, From: stored[1]}}
	if s.positions, err = jobs.ParsePositions(s.stored); err != nil {
		return nil, retry.GiveUp(err)
	}
	definition := j.definition(about)
	for shard, p := range s.positions {
		switch key := j.changedKey(p, definition); {
		case p.Cursor == rowid.None || key == "":
		case key == "kind":
			return nil, j.refuse(key, "has changed since the job loaded rows up to ID %v: give the new job a new name", p.Cursor)
		case j.isUsage() && hasCounted(p):
			return nil, j.refuse(key, "has changed since the job counted rows up to ID %v, so uses would be missed or counted twice: "+
				"change it back, or load into a new app", p.Cursor)
		default:
			s.positions[shard] = jobs.Position{Cursor: rowid.None}
		}
	}
	if !j.isUsage() {
		s.noPrune = []ledger.Move{{Source: jobs.PruneSource, From: make([]string, len(s.stored))}}
		s.guard.To, err = j.loader.checkClearMarks(ctx, s.guard.From)
	}
	return s, err
}

// highest returns the cursor of the shard that is furthest on.
func (s *ledgerState) highest() rowid.ID { return jobs.Highest(s.positions) }

// hasStored reports whether any shard has a position, even one that no longer applies.
func (s *ledgerState) hasStored() bool { return slices.Max(s.stored) != "" }

// advance returns the moves that take each shard to a position, unless it is to stay
// where it is. From then on, s expects those moves to have been made.
func (s *ledgerState) advance(to jobs.Position, stays func(shard int) bool) []ledger.Move {
	move := ledger.Move{Source: s.name, From: s.stored, To: slices.Clone(s.stored)}
	text := to.String()
	for shard := range s.positions {
		if !stays(shard) {
			move.To[shard] = text
		}
	}
	moves := slices.Concat([]ledger.Move{move, s.guard}, s.noPrune, s.unmoved)
	s.stored, s.unmoved = move.To, nil
	if s.guard.To != nil {
		s.guard = ledger.Move{Source: s.guard.Source, From: s.guard.To}
	}
	return moves
}

// readPositions returns each shard's position of the given name.
func (l *Loader) readPositions(ctx context.Context, name string) ([]jobs.Position, error) {
	stored, err := l.store.Ledger.Positions(ctx, name)
	if err != nil {
		return nil, err
	}
	return jobs.ParsePositions(stored[0])
}

// move changes positions in every shard, and writes no data.
func (l *Loader) move(ctx context.Context, moves ...ledger.Move) error {
	return l.store.Flush(ctx, make([]change.Shard, l.store.Layout.Shards), moves)
}

// removal is the move that deletes a position from every shard.
func removal(name string, stored []string) ledger.Move {
	return ledger.Move{Source: name, From: stored, To: make([]string, len(stored))}
}
