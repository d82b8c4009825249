package readings

// Sealing, unsealing, --clear and repair all rewrite buckets in the same way. A rewrite reads
// a view of a bucket, merges the list and the block in Go, edits the result, and stores it with
// a script. The script writes only if the view is still the same, byte for byte. So a rewrite
// cannot lose a write that came between, whoever else is rewriting and however Redis has gone
// back in time. A crash before the script leaves nothing behind.

import (
	"context"
	"errors"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Rewriter seals buckets, and makes the changes that a flush cannot make.
type Rewriter struct {
	Reader *Reader
	Ledger *ledger.Ledger
}

// contents are the entries of a bucket over the times that one block covers, or over all times
// if it has no more than one block.
type contents struct {
	entries   []format.Entry // of the block and the list together, oldest first
	low, high int64
	fromList  int            // how many entries of the list lie in these times
	rest      []format.Entry // the list's entries of other times, which stay in it
	asList    bool           // store the entries in the list, and not in blocks
}

// done is the next time of an edit that has finished its bucket.
const done = noLimit + 1

// rewrite is the work on one bucket.
type rewrite struct {
	view
	// edit changes c, and says whether to store it and with which time to go on. It is called
	// again if the bucket has changed before c could be stored.
	edit   func(c *contents) (store bool, next int64)
	shapes map[format.ShapeID]string // that the edit needs
	// yields makes the rewrite give up, with no error, as soon as another writer comes between.
	yields bool

	next      int64
	blocks    []block
	list      []string
	conflicts int
	stored    bool  // at least once
	err       error // that concerns this bucket alone
}

func (w Rewriter) newRewrite(b BucketID, at int64, edit func(*contents) (bool, int64)) *rewrite {
	l := w.Reader.layout
	return &rewrite{view: view{BucketID: b, keys: keysOf(l, b.shard(l)), at: at, count: l.BucketSlots}, edit: edit}
}

// run carries out rewrites. If step is not nil, they are all in one shard, and each call of the
// script makes the move that step returns. A bucket that is damaged or busy gets its err, and
// does not stop the others.
func (w Rewriter) run(ctx context.Context, rewrites []*rewrite, step func() ledger.Move) error {
	for pending := slices.Clone(rewrites); len(pending) > 0; {
		views := make([]*view, len(pending))
		for i, r := range pending {
			views[i] = &r.view
		}
		if err := w.Reader.fetch(ctx, views); err != nil {
			return err
		}
		var ready []*rewrite
		for _, r := range pending {
			store, err := w.prepare(ctx, r)
			switch {
			case errors.Is(err, format.ErrDamaged):
				r.err = err
			case err != nil:
				return err
			case store:
				ready = append(ready, r)
			default:
				r.at = r.next
			}
		}
		if err := w.store(ctx, ready, step); err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(r *rewrite) bool { return r.at == done || r.err != nil })
	}
	return nil
}

// firstError returns the first error of a bucket, for a caller that needs all of them rewritten.
func firstError(rewrites []*rewrite) error {
	for _, r := range rewrites {
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

// prepare decodes and edits a bucket, and encodes what is to be stored.
func (w Rewriter) prepare(ctx context.Context, r *rewrite) (store bool, err error) {
	l := w.Reader.layout
	if _, _, _, err := r.span(l); err != nil {
		return false, err
	}
	listBuffer, blockBuffer := entryBuffers.Get().(*[]format.Entry), entryBuffers.Get().(*[]format.Entry)
	defer entryBuffers.Put(listBuffer)
	defer entryBuffers.Put(blockBuffer)
	listed, err := w.Reader.listEntries(ctx, &r.view, listBuffer)
	if err != nil {
		return false, err
	}
	first, end := format.Search(listed, r.low), format.Search(listed, r.high+1)
	c := contents{
		low: r.low, high: r.high, fromList: end - first, rest: slices.Concat(listed[:first], listed[end:]),
		asList: r.kind == kindList && !l.KeepAll,
	}
	if c.entries, err = r.merged(blockBuffer, listed, r.low, r.high); err != nil {
		return false, err
	}
	if store, r.next = r.edit(&c); !store {
		return false, nil
	}
	if c.asList {
		c.entries, c.rest = nil, format.Merge(c.entries, c.rest)
	}
	r.blocks, r.list = appendBlocks(nil, c.entries, r.high), elementsOf(l, c.rest)
	return true, nil
}

// elementsOf returns the list that holds entries of one bucket, or nil if there are none.
func elementsOf(l *format.Layout, entries []format.Entry) []string {
	if len(entries) == 0 {
		return nil
	}
	list, finder := sharedSlots{slots: make([]string, l.BucketSlots)}, slotFinder{layout: l}
	for i := range entries {
		slot, start := finder.find(entries[i].Time)
		list.add(l.PlaceOf(slot).Index, entries[i].Element(start))
	}
	list.close()
	return list.slots
}
