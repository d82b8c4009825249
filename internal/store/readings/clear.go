package readings

import (
	"cmp"
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Clear removes from a shard every reading that a backfill wrote, and no other. Each script
// call also makes a move in the ledger, which step supplies. So if another writer interferes
// or Redis goes back in time, Clear ends with ledger.ErrMoved.
func (w Rewriter) Clear(ctx context.Context, shard int, step func() ledger.Move) error {
	k := keysOf(w.Reader.layout, shard)
	err := w.Reader.EachBucket(ctx, shard, func(buckets []BucketID) error {
		for part := range slices.Chunk(buckets, sweepPage) {
			rewrites, numbers := make([]*rewrite, len(part)), map[string][]int64{}
			for i, b := range part {
				rewrites[i] = w.newRewrite(b, -noLimit, removeBackfilled)
				numbers[b.Series] = append(numbers[b.Series], b.Number)
			}
			if err := cmp.Or(w.run(ctx, rewrites, step), firstError(rewrites)); err != nil {
				return err
			}
			p := w.Reader.client.Pipeline()
			for series, numbers := range numbers {
				k.unlist(ctx, p, series, numbers)
			}
			if err := ledger.Exec(ctx, p); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The load that follows marks again the slots in which its rows still lose.
	return w.Reader.RemoveMarks(ctx, shard, func(m Mark) bool { return !m.FromStream })
}

func removeBackfilled(c *contents) (store bool, next int64) {
	before := len(c.entries)
	c.entries = slices.DeleteFunc(c.entries, func(e format.Entry) bool { return !e.FromStream })
	return len(c.entries) < before, c.high + 1
}
