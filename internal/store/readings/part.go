package readings

import (
	"slices"
	"strconv"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// One call takes buckets until they could cost Redis callElements elements, or hold callBytes
// bytes. Such a call keeps Redis busy for about 5 ms.
const (
	callElements = 5000
	callBytes    = 512 << 10
	bucketCost   = 24 // of a bucket's keys and indexes, in elements
	// appendBytes is the most that one call appends to one list, which is then sealed.
	appendBytes = 128 << 10
)

// Part is the buckets of one call.
type Part struct {
	// Displaced counts the readings that lost to one of another time.
	Displaced int
	buckets   []partBucket
	marks     []newMark
}

// partBucket is what one call writes to a bucket: blocks if it is new or has a base, and
// otherwise slots.
type partBucket struct {
	*change.Bucket
	slots       []string
	blocks      []block
	base        string // the stored block that blocks replace, or ""
	sharedBytes int
	hasReading  bool // it was sent more than erases
}

func (b *partBucket) id() BucketID { return BucketID{b.Series, b.Number} }

// Cut takes the next call's part off the front of buckets. shapes are those of their readings.
// It takes the bases that it uses out of bases.
func (w Writer) Cut(buckets []*change.Bucket, shapes map[format.ShapeID]string, bases *Bases) (part Part, rest []*change.Bucket) {
	size := w.Layout.BucketSlots
	var spare []string // slots for the next buckets
	cost, bytes := 0, 0
	for i, next := range buckets {
		if bytes >= callBytes || i > 0 && cost+size+bucketCost > callElements {
			return part, buckets[i:]
		}
		// The script plans every write before it makes any, so a call must not name a bucket twice.
		// The pieces of a large one stand side by side once a call with the first has been refused.
		if i > 0 && next.Number == buckets[i-1].Number && next.Series == buckets[i-1].Series {
			return part, buckets[i:]
		}
		if i > 0 && w.lacksBase(next, bases) {
			return part, buckets[i:]
		}
		if len(spare) == 0 {
			spare = make([]string, size*min(len(buckets)-i, 8))
		}
		b := partBucket{Bucket: next, slots: spare[:size]}
		var later *change.Bucket
		if w.Layout.KeepAll {
			b.Bucket, later = next.Split(appendBytes)
		} else {
			part.keepLatest(&b)
		}
		b.base = bases.blocks[b.id()]
		delete(bases.blocks, b.id())
		if w.WritesBlocks && (b.New || b.base != "") {
			b.blocks = w.encode(&b, shapes)
		}
		if w.Layout.KeepAll && b.blocks == nil {
			b.keepAll()
		}
		if cost += bucketCost; b.blocks == nil {
			cost, spare = cost+size, spare[size:]
		} else {
			clear(b.slots)
			b.slots = nil
		}
		part.buckets, bytes = append(part.buckets, b), bytes+b.bytes()
		if later != nil {
			return part, append([]*change.Bucket{later}, buckets[i+1:]...)
		}
	}
	return part, nil
}

// keepLatest reduces a bucket to the winners of its slots, and marks the slots that lose a record.
func (p *Part) keepLatest(b *partBucket) {
	var lostRows, lostRecords []int // the indexes at which a backfill lost, and the stream
	for index, e := range b.All() {
		b.hasReading = b.hasReading || e.IsReading()
		old := format.Element(b.slots[index])
		if e.Displaces(old) {
			p.Displaced++
		}
		switch {
		case old == "" || e.Offset() == old.Offset():
		case e.FromStream() && old.FromStream():
			lostRecords = append(lostRecords, index)
		default:
			lostRows = append(lostRows, index)
		}
		if e.Beats(old) {
			b.slots[index] = string(e)
		}
	}
	p.mark(b.id(), false, lostRows)
	p.mark(b.id(), true, lostRecords)
}

func (p *Part) mark(b BucketID, fromStream bool, indexes []int) {
	if indexes != nil {
		slices.Sort(indexes)
		p.marks = append(p.marks, newMark{b, fromStream, slices.Compact(indexes)})
	}
}

// keepAll gives each slot all its readings. Readers find the winner of each time.
func (b *partBucket) keepAll() {
	list := sharedSlots{slots: b.slots}
	for index, e := range b.All() {
		b.hasReading = b.hasReading || e.IsReading()
		list.add(index, e)
	}
	b.sharedBytes = list.close()
}

// encode returns a bucket's blocks. It returns nil for an element that it cannot read, which
// then goes into a list, where readers will report it.
func (w Writer) encode(b *partBucket, shapes map[format.ShapeID]string) []block {
	elements := b.All()
	if !w.Layout.KeepAll {
		elements = func(yield func(int, format.Element) bool) {
			for index, e := range b.slots {
				if e != "" && !yield(index, format.Element(e)) {
					return
				}
			}
		}
	}
	buffer := entryBuffers.Get().(*[]format.Entry)
	defer entryBuffers.Put(buffer)
	entries, first := (*buffer)[:0], b.id().firstSlot(w.Layout)
	var (
		shape            *format.Shape
		shapeID          format.ShapeID
		lastIndex, start = -1, int64(0)
	)
	for index, e := range elements {
		b.hasReading = b.hasReading || e.IsReading()
		if index != lastIndex {
			lastIndex, start = index, w.Layout.SlotStart(first+int64(index))
		}
		if id, needed := e.Shape(); needed && (shape == nil || id != shapeID) {
			shapeID = id
			shape, _ = format.ParseShape(shapes[id]) // Entry fails without it
		}
		entry, err := e.Entry(start, shape)
		if err != nil {
			return nil
		}
		entries = append(entries, entry)
	}
	*buffer = entries
	if b.base != "" {
		return w.mergeWithBase(b, format.Winners(entries))
	}
	return appendBlocks(nil, format.Winners(entries), noLimit)
}

func (b *partBucket) bytes() (bytes int) {
	bytes = len(b.base)
	for _, block := range b.blocks {
		bytes += len(block.bytes)
	}
	for _, e := range b.slots {
		bytes += len(e)
	}
	return bytes
}

// Named returns the buckets that the flush script named by their places in the call.
func (p Part) Named(reply []string) (buckets []BucketID) {
	for _, at := range places(reply) {
		buckets = append(buckets, p.buckets[at].id())
	}
	return buckets
}

// Refused is for a part that the script did not write, because of the buckets that it named. It
// returns all the part's buckets, to be cut again, and those that must first be unsealed. The
// others were named because they are not new, or their base has changed.
func (p Part) Refused(reply []string) (again []*change.Bucket, sealed []BucketID) {
	named := places(reply)
	for at, b := range p.buckets {
		if slices.Contains(named, at) {
			b.New = false
			if b.blocks == nil {
				sealed = append(sealed, b.id())
			}
		}
		again = append(again, b.Bucket)
	}
	return again, sealed
}

// places parses the numbers by which a script names some buckets of its call.
func places(reply []string) []int {
	numbers := make([]int, len(reply))
	for i, text := range reply {
		numbers[i], _ = strconv.Atoi(text)
	}
	return numbers
}
