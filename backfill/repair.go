package backfill

import (
	"context"
	"errors"
	"slices"

	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/lists"
)

const replacesPerWrite = 200

// repair gives each slot its winner, never the row that was doubted, so a lower
// ID cannot end up over a higher one. An empty slot is filled by a flush, which
// gives way to the stream and to a run that has written since the table was
// read. Any other is replaced only if it still holds what was judged.
func (v *verification) repair(ctx context.Context, wrong []*doubt, before *start) error {
	s := v.loader.store
	shards := make([]change.Shard, s.Layout.Shards)
	var (
		last    *change.Bucket
		filled  int64
		changed []*doubt
	)
	for _, d := range wrong {
		if d.held != "" {
			changed = append(changed, d)
			continue
		}
		id := bucketOf(d.bucket)
		shard := &shards[s.Layout.ShardOf([]byte(id.Series))]
		if last == nil || last.Series != id.Series || last.Number != id.Number {
			last = &change.Bucket{Series: id.Series, Number: id.Number}
			shard.Buckets = append(shard.Buckets, last)
		}
		last.Add(d.winner.index, []byte(d.winner.element))
		if shape, needed := d.winner.element.Shape(); needed {
			if shard.Shapes == nil {
				shard.Shapes = map[element.ShapeID]string{}
			}
			shard.Shapes[shape] = d.shape
		}
		filled += int64(len(d.rows))
	}
	if filled > 0 {
		if err := v.fill(ctx, shards, before); err != nil {
			return err
		}
		v.verdict.Repaired += filled
	}
	for part := range slices.Chunk(changed, replacesPerWrite) {
		if err := v.replace(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (v *verification) fill(ctx context.Context, shards []change.Shard, before *start) error {
	s := v.loader.store
	// The move leaves the cursor where it is, and has the calls chained.
	moves := []ledger.Move{{Source: before.source, From: before.stored, To: before.stored}, before.guard}
	return v.retry(ctx, func() error {
		if err := errors.Join(s.Ledger.SaveSettings(ctx), v.loader.store.Jobs.AddWriter(ctx, v.name)); err != nil {
			return err
		}
		err := s.Flush(ctx, shards, moves)
		if errors.Is(err, ledger.ErrMoved) {
			return givenUp{errors.New("a run has written, or Redis has lost data, while the rows were compared: verify again")}
		}
		return err
	})
}

func (v *verification) replace(ctx context.Context, wrong []*doubt) error {
	s := v.loader.store
	replacements := make([]lists.Replacement, len(wrong))
	for i, d := range wrong {
		replacements[i] = lists.Replacement{BucketID: bucketOf(d.bucket), Index: d.winner.index, Old: d.held, New: d.winner.element, Shape: d.shape}
	}
	return v.retry(ctx, func() error {
		done, err := s.ReplaceReadings(ctx, replacements)
		for i, mended := range done {
			if mended {
				v.verdict.Repaired += int64(len(wrong[i].rows))
			}
		}
		return err
	})
}
