package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

const replacesPerWrite = 200

// repair writes each slot's winner, which may not be the row that was checked. So a
// lower ID cannot end up over a higher one. An empty slot is filled by a flush, which
// gives way to the stream and to a run that has written since the rows were read.
// Any other slot is replaced only if it still holds what was compared.
//
// The flush is also sent a row that loses each slot, if there is one. It then marks the slot as
// displaced, as it would in a run.
func (v *verifier) repair(ctx context.Context, wrong []*mismatch, guard []ledger.Move) error {
	s := v.job.Store
	shards := make([]change.Shard, s.Layout.Shards)
	var (
		last    *change.Bucket
		filled  int64
		changed []*mismatch
	)
	add := func(bucket string, row slotRow) {
		id := bucketOf(bucket)
		shard := &shards[s.Layout.ShardOf([]byte(id.Series))]
		if last == nil || last.Series != id.Series || last.Number != id.Number {
			last = &change.Bucket{Series: id.Series, Number: id.Number}
			shard.Buckets = append(shard.Buckets, last)
		}
		last.Add(row.index, []byte(row.element))
		if shapeID, needed := row.element.Shape(); needed {
			if shard.Shapes == nil {
				shard.Shapes = map[format.ShapeID]string{}
			}
			shard.Shapes[shapeID] = row.shape
		}
	}
	for _, m := range wrong {
		if m.loser.element != "" {
			add(m.bucket, m.loser)
		}
		if m.held != "" {
			changed = append(changed, m)
			continue
		}
		add(m.bucket, m.winner)
		filled += int64(len(m.unmatched))
	}
	// These come first, because a loser could take the place of what was compared.
	for part := range slices.Chunk(changed, replacesPerWrite) {
		if err := v.replace(ctx, part); err != nil {
			return err
		}
	}
	if last == nil {
		return nil
	}
	if err := v.fill(ctx, shards, guard); err != nil {
		return err
	}
	v.counts.Repaired += filled
	return nil
}

func (v *verifier) fill(ctx context.Context, shards []change.Shard, guard []ledger.Move) error {
	s := v.job.Store
	return v.job.Retry.Do(ctx, func() error {
		if err := s.Ledger.SaveSettings(ctx); err != nil {
			return err
		}
		err := s.Flush(ctx, shards, guard)
		if errors.Is(err, ledger.ErrMoved) {
			return retry.GiveUp(errors.New("a run has written, or Redis has lost data, while the rows were compared: verify again"))
		}
		return err
	})
}

func (v *verifier) replace(ctx context.Context, wrong []*mismatch) error {
	s := v.job.Store
	replacements := make([]readings.Replacement, len(wrong))
	for i, m := range wrong {
		replacements[i] = readings.Replacement{BucketID: bucketOf(m.bucket), Index: m.winner.index, Old: m.held, New: m.winner.element, Shape: m.winner.shape}
	}
	return v.job.Retry.Do(ctx, func() error {
		done, err := s.ReplaceReadings(ctx, replacements)
		for i, replaced := range done {
			if replaced {
				v.counts.Repaired += int64(len(wrong[i].unmatched))
			}
		}
		return err
	})
}
