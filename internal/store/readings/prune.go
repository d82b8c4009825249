package readings

import (
	"cmp"
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// EachBackfilled visits the times of a shard's readings that a backfill wrote, from one time to
// another, both included. A bucket may take several calls, with later times in each. visit may
// not keep the slice.
func (r *Reader) EachBackfilled(ctx context.Context, shard int, from, to int64, visit func(b BucketID, times []int64) error) error {
	l, from, to := r.layout, max(from, -noLimit), min(to, noLimit)
	var times []int64
	read := func(v *view) error {
		_, err := r.visit(ctx, v, v.at, to, false, func(entries []format.Entry) (bool, error) {
			times = times[:0]
			for i := range entries {
				if !entries[i].FromStream && !entries[i].Erased {
					times = append(times, entries[i].Time)
				}
			}
			if len(times) == 0 {
				return true, nil
			}
			return true, visit(v.BucketID, times)
		})
		v.at = v.high + 1
		return err
	}
	return r.EachBucket(ctx, shard, func(buckets []BucketID) error {
		buckets = slices.DeleteFunc(buckets, func(b BucketID) bool { return b.end(l) <= from || l.SlotStart(b.firstSlot(l)) > to })
		for part := range slices.Chunk(buckets, sweepPage) {
			views := make([]*view, len(part))
			for i, b := range part {
				views[i] = &view{BucketID: b, keys: keysOf(l, shard), at: from, count: l.BucketSlots}
			}
			for len(views) > 0 {
				if err := r.fetch(ctx, views); err != nil {
					return err
				}
				for _, v := range views {
					if err := read(v); err != nil {
						return err
					}
				}
				views = slices.DeleteFunc(views, func(v *view) bool { return v.at > to })
			}
		}
		return nil
	})
}

// Prune removes the readings at some times of one shard's buckets, unless the stream wrote
// them. Each script call first compares guard, and Prune ends with ledger.ErrMoved if that differs.
func (w Rewriter) Prune(ctx context.Context, shard int, extra []Lookup, guard ledger.Move) error {
	l := w.Reader.layout
	for part := range slices.Chunk(extra, sweepPage) {
		rewrites := make([]*rewrite, len(part))
		for i, q := range part {
			rewrites[i] = w.newRewrite(q.BucketID, q.Times[0], q.removeBackfilled)
		}
		if err := cmp.Or(w.run(ctx, rewrites, func() ledger.Move { return guard }), firstError(rewrites)); err != nil {
			return err
		}
		p := w.Reader.client.Pipeline()
		for _, q := range part {
			keysOf(l, shard).unlist(ctx, p, q.Series, []int64{q.Number})
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return err
		}
	}
	if l.KeepAll || len(extra) == 0 {
		return nil
	}
	// The caller loads the rows that are left for these slots, which marks again those in which one still loses.
	emptied := map[BucketID][]int64{}
	for _, q := range extra {
		for _, time := range q.Times {
			emptied[q.BucketID] = append(emptied[q.BucketID], l.SlotOf(time))
		}
	}
	return w.Reader.RemoveMarks(ctx, shard, func(m Mark) bool {
		return !m.FromStream && !slices.ContainsFunc(m.Slots, func(slot int64) bool { return !slices.Contains(emptied[m.BucketID], slot) })
	})
}

func (q Lookup) removeBackfilled(c *contents) (store bool, next int64) {
	before := len(c.entries)
	c.entries = slices.DeleteFunc(c.entries, func(e format.Entry) bool {
		_, listed := slices.BinarySearch(q.Times, e.Time)
		return listed && !e.FromStream
	})
	next = done
	if i, _ := slices.BinarySearch(q.Times, c.high+1); i < len(q.Times) {
		next = q.Times[i]
	}
	return len(c.entries) < before, next
}

// ContentOf decodes an element that Held returned for a series, and that is a reading.
func (r *Reader) ContentOf(ctx context.Context, series string, e format.Element) (_ format.Content, err error) {
	var shape *format.Shape
	if id, needed := e.Shape(); needed {
		if shape, err = r.shape(ctx, r.keysOf(series), id); err != nil {
			return format.Content{}, err
		}
	}
	return e.Decode(shape)
}
