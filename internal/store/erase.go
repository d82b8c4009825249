package store

import (
	"context"
	"errors"

	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// ApplyErases removes what is erased from each shard that Erases.Save has left unfinished. Any
// number of programs may call it at once, and a call that is cut short loses nothing.
func (s *Store) ApplyErases(ctx context.Context) error {
	erasures, err := s.Erases.Erasures(ctx)
	if err != nil {
		return err
	}
	var first error // a damaged key in one shard must not hold up the others
	for _, e := range erasures {
		if err := s.Erases.Finish(ctx, e, func(set *erases.Set) error { return s.removeErased(ctx, e.Shard, set) }); first == nil {
			first = err
		}
	}
	return first
}

func (s *Store) removeErased(ctx context.Context, shard int, set *erases.Set) error {
	return errors.Join(
		s.rewriter.Erase(ctx, shard, set.Until),
		// A prune can leave the mark of a bucket that it has emptied.
		s.Readings.RemoveMarks(ctx, shard, func(m readings.Mark) bool {
			return set.Covers(m.Series, s.Layout.SlotStart(m.Slots[len(m.Slots)-1]+1)-1)
		}),
		s.Ledger.RemoveOmissions(ctx, shard, set.Erases),
		s.Ledger.RedactRejects(ctx, shard, set.Redact),
		s.redactDamage(ctx, shard, set),
	)
}

// redactDamage takes an erased series' name out of a shard's note of a lost key. The note stays,
// since other keys may have been lost with that one.
func (s *Store) redactDamage(ctx context.Context, shard int, set *erases.Set) error {
	damages, err := s.Ledger.Damages(ctx)
	for _, d := range damages {
		series, found := readings.SeriesOfKey(s.Layout, shard, d.Key)
		if _, erased := set.Until(series); d.Shard == shard && found && erased {
			d.Key = s.Layout.Prefix(shard) + "(erased)"
			return s.Ledger.NoteDamage(ctx, d)
		}
	}
	return err
}
