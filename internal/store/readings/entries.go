package readings

import (
	"context"
	"fmt"
	"sync"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// entryBuffers holds the slices into which lists and blocks are decoded.
var entryBuffers = sync.Pool{New: func() any { return new([]format.Entry) }}

// listEntries decodes a view's list into buffer, and returns the winner of each time.
func (r *Reader) listEntries(ctx context.Context, v *view, buffer *[]format.Entry) ([]format.Entry, error) {
	if len(v.elements) != 0 && len(v.elements) != v.count {
		return nil, fmt.Errorf("the Redis list %q is shorter than a bucket: %w", v.listKey(), format.ErrDamaged)
	}
	entries, first := (*buffer)[:0], v.firstSlot(r.layout)+int64(v.index)
	var members []format.Element
	for i, element := range v.elements {
		if element == "" {
			continue
		}
		var err error
		if members, err = format.Element(element).Members(members[:0]); err == nil {
			entries, err = r.appendSlot(ctx, entries, v.keys, first+int64(i), members)
		}
		if err != nil {
			return nil, fmt.Errorf("element %d of the Redis list %q: %w", v.index+i, v.listKey(), err)
		}
	}
	*buffer = entries
	return format.Winners(entries), nil
}

func (r *Reader) appendSlot(ctx context.Context, entries []format.Entry, k keys, slot int64, members []format.Element) ([]format.Entry, error) {
	start := r.layout.SlotStart(slot)
	latest := start
	for _, e := range members {
		var shape *format.Shape
		if id, needed := e.Shape(); needed {
			var err error
			if shape, err = r.shape(ctx, k, id); err != nil {
				return nil, err
			}
		}
		entry, err := e.Entry(start, shape)
		if err != nil {
			return nil, err
		}
		entries, latest = append(entries, entry), max(latest, entry.Time)
	}
	if latest != start && latest >= r.layout.SlotStart(slot+1) {
		return nil, format.ErrDamaged
	}
	return entries, nil
}

// between returns the entries from one time to another, both included.
func between(entries []format.Entry, from, to int64) []format.Entry {
	entries = entries[format.Search(entries, from):]
	return entries[:format.Search(entries, to+1)]
}

// merged returns the winners of the view's block and of listed, which is its listEntries, from
// one time to another. The result may lie in buffer or in listed.
func (v *view) merged(buffer *[]format.Entry, listed []format.Entry, from, to int64) (_ []format.Entry, err error) {
	listed = between(listed, from, to)
	if v.block == "" {
		return listed, nil
	}
	if *buffer, err = format.DecodeBlock((*buffer)[:0], v.block, from, to); err != nil {
		return nil, damaged(v.keys.bucket(v.BucketID), err)
	}
	return format.Merge(*buffer, listed), nil
}

// firstStretch is about how many entries of a large block are decoded at first. Many scans
// want only a few.
const firstStretch = 256

// visit hands a view's entries from one time to another to take, in stretches, which it may not
// keep. If backward is true, the latest stretch comes first, but each is still oldest first.
// It leaves out the times that the view's block does not cover.
func (r *Reader) visit(ctx context.Context, v *view, from, to int64, backward bool, take func([]format.Entry) (bool, error)) (more bool, err error) {
	block, err := v.open(r.layout)
	if err != nil {
		return false, err
	}
	first, last, count := block.Span()
	listBuffer, blockBuffer := entryBuffers.Get().(*[]format.Entry), entryBuffers.Get().(*[]format.Entry)
	defer entryBuffers.Put(listBuffer)
	defer entryBuffers.Put(blockBuffer)
	listed, err := r.listEntries(ctx, v, listBuffer)
	if err != nil {
		return false, err
	}
	from, to = max(from, v.low), min(to, v.high)
	usual := int64(2 * noLimit)
	if count > 2*firstStretch {
		usual = (last - first + 1) / int64(count) * firstStretch
	}
	length := usual
	if backward && count > 0 && to >= last {
		length = 0 // most such scans want only the last entry
	}
	for ; from <= to; length = min(max(8*length, usual), 2*noLimit) {
		low, high := from, to
		if backward {
			low = max(from, min(to, last)-length)
			to = low - 1
		} else {
			high = min(to, max(from, first)+length)
			from = high + 1
		}
		entries, err := v.merged(blockBuffer, listed, low, high)
		if err != nil {
			return false, err
		}
		if more, err := take(entries); !more || err != nil {
			return false, err
		}
	}
	return true, nil
}

// slotFinder gives the slots of times that mostly come in order.
type slotFinder struct {
	layout           *format.Layout
	slot, start, end int64
}

func (f *slotFinder) find(time int64) (slot, start int64) {
	if time < f.start || time >= f.end {
		f.slot = f.layout.SlotOf(time)
		f.start, f.end = f.layout.SlotStart(f.slot), f.layout.SlotStart(f.slot+1)
	}
	return f.slot, f.start
}
