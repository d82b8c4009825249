package readings

import (
	"cmp"
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Lookup asks what holds the places of some times in one bucket. A time's place is its slot,
// or that very millisecond in an app that keeps all readings.
type Lookup struct {
	BucketID
	Times []int64 // in rising order; at least one
}

// placeOf returns the first and last millisecond of a time's place, and the start of its slot.
func (f *slotFinder) placeOf(time int64) (from, to, slotStart int64) {
	f.find(time)
	if f.layout.KeepAll {
		return time, time, f.start
	}
	return f.start, f.end - 1, f.start
}

// Held returns, for each time of each lookup, the element that holds its place, or "".
func (r *Reader) Held(ctx context.Context, lookups []Lookup) ([][]format.Element, error) {
	l, finder := r.layout, slotFinder{layout: r.layout}
	views := make([]*view, len(lookups))
	for i, q := range lookups {
		first, last := l.SlotOf(q.Times[0]), l.SlotOf(q.Times[len(q.Times)-1])
		views[i] = &view{BucketID: q.BucketID, keys: r.keysOf(q.Series), index: l.PlaceOf(first).Index, count: int(last - first + 1)}
		views[i].at, _, _ = finder.placeOf(q.Times[0])
	}
	if err := r.fetch(ctx, views); err != nil {
		return nil, err
	}
	held := make([][]format.Element, len(lookups))
	for i, q := range lookups {
		held[i] = make([]format.Element, len(q.Times))
		if err := r.lookUp(ctx, views[i], q.Times, held[i]); err != nil {
			return nil, err
		}
	}
	return held, nil
}

// lookUp fills held from a fetched view, and fetches those further blocks that cover a place.
func (r *Reader) lookUp(ctx context.Context, v *view, times []int64, held []format.Element) error {
	finder, next := slotFinder{layout: r.layout}, 0
	_, last, _ := finder.placeOf(times[len(times)-1])
	for {
		_, err := r.visit(ctx, v, v.at, last, false, func(entries []format.Entry) (bool, error) {
			for len(entries) > 0 && next < len(times) {
				switch from, to, slotStart := finder.placeOf(times[next]); {
				case entries[0].Time < from:
					entries = entries[1:]
				case entries[0].Time <= to:
					held[next] = entries[0].Element(slotStart)
					next++
				default:
					next++
				}
			}
			return next < len(times), nil
		})
		for ; err == nil && next < len(times); next++ {
			if from, to, _ := finder.placeOf(times[next]); to > v.high {
				v.at = max(from, v.high+1)
				break
			}
		}
		if err != nil || next == len(times) {
			return err
		}
		if err := r.fetch(ctx, []*view{v}); err != nil {
			return err
		}
	}
}

// Replacement puts New in a place that holds Old, whichever has the later time.
type Replacement struct {
	BucketID
	Index    int
	Old, New format.Element
	Shape    string // New's, in its stored form, if it has one
}

// Replace makes replacements. It reports for each whether the place now holds New, which it
// does not if another writer came between.
func (w Rewriter) Replace(ctx context.Context, replacements []Replacement) ([]bool, error) {
	l, replaced := w.Reader.layout, make([]bool, len(replacements))
	byBucket := map[BucketID]*replacer{}
	for i, r := range replacements {
		s := swap{Replacement: r, slotStart: l.SlotStart(r.firstSlot(l) + int64(r.Index)), replaced: &replaced[i]}
		if byBucket[r.BucketID] == nil {
			byBucket[r.BucketID] = &replacer{shapes: map[format.ShapeID]string{}}
		}
		if err := byBucket[r.BucketID].add(s); err != nil {
			return nil, err
		}
	}
	var rewrites []*rewrite
	for b, replacer := range byBucket {
		slices.SortFunc(replacer.swaps, func(a, b swap) int { return cmp.Compare(a.oldTime(), b.oldTime()) })
		r := w.newRewrite(b, replacer.swaps[0].oldTime(), replacer.edit)
		r.shapes = replacer.shapes
		rewrites = append(rewrites, r)
	}
	if err := cmp.Or(w.run(ctx, rewrites, nil), firstError(rewrites)); err != nil {
		return nil, err
	}
	return replaced, nil
}

// swap is a replacement that is under way.
type swap struct {
	Replacement
	slotStart int64
	entry     format.Entry // of New
	replaced  *bool
}

func (s *swap) oldTime() int64 { return s.slotStart + s.Old.Offset() }

// replacer makes the replacements of one bucket.
type replacer struct {
	swaps  []swap
	shapes map[format.ShapeID]string
}

func (r *replacer) add(s swap) (err error) {
	var shape *format.Shape
	if id, needed := s.New.Shape(); needed {
		r.shapes[id] = s.Shape
		if shape, err = format.ParseShape(s.Shape); err != nil {
			return err
		}
	}
	s.entry, err = s.New.Entry(s.slotStart, shape)
	r.swaps = append(r.swaps, s)
	return err
}

func (r *replacer) edit(c *contents) (store bool, next int64) {
	holds := func(slotStart int64, e format.Element) (int, bool) {
		i := format.Search(c.entries, slotStart+e.Offset())
		return i, i < len(c.entries) && c.entries[i].Time == slotStart+e.Offset() && c.entries[i].Element(slotStart) == e
	}
	for _, s := range r.swaps {
		if s.oldTime() < c.low {
			continue
		}
		if s.oldTime() > c.high {
			return store, s.oldTime()
		}
		if i, found := holds(s.slotStart, s.Old); found {
			c.entries[i], store = s.entry, true
			// A list can take a time that the block does not cover.
			c.asList = c.asList || s.entry.Time < c.low || s.entry.Time > c.high
		}
		_, *s.replaced = holds(s.slotStart, s.New)
	}
	return store, done
}
