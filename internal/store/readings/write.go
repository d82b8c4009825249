package readings

import (
	_ "embed" // the script

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Script is this package's part of the flush script.
//
//go:embed write.lua
var Script string

// One call takes buckets until they could cost Redis callElements elements, or hold callBytes
// bytes. Such a call keeps Redis busy for about 5 ms.
const (
	callElements = 5000
	callBytes    = 1 << 20
	bucketCost   = 24 // of a bucket's keys and indexes, in elements
)

// Writer turns readings into arguments of the flush script.
type Writer struct {
	Layout *format.Layout
	// RetentionDays is how long a reading is kept. 0 is for ever.
	RetentionDays int
	// KeptFrom is the first bucket that cannot have expired.
	KeptFrom int64
}

// Part is the buckets of one call, each reduced to the winners of its slots.
type Part struct {
	// Displaced counts the readings that lost to one of another time.
	Displaced  int
	buckets    []*change.Bucket
	slots      []string // BucketSlots for each bucket
	hasReading []bool   // for each bucket, whether it was sent more than erases
}

// Cut takes the next call's part off the front of buckets.
func (w Writer) Cut(buckets []*change.Bucket) (part Part, rest []*change.Bucket) {
	size := w.Layout.BucketSlots
	n := min(len(buckets), max(1, callElements/(size+bucketCost)))
	part.slots = make([]string, n*size)
	part.hasReading = make([]bool, n)
	bytes := 0
	for i, b := range buckets[:n] {
		if bytes >= callBytes {
			n = i
			break
		}
		slots := part.slots[i*size:]
		for index, e := range b.All() {
			part.hasReading[i] = part.hasReading[i] || e.IsReading()
			old := format.Element(slots[index])
			if e.Displaces(old) {
				part.Displaced++
			}
			if e.Beats(old) {
				slots[index] = string(e)
				bytes += len(e) - len(old)
			}
		}
	}
	part.buckets = buckets[:n]
	return part, buckets[n:]
}

// Write adds a part to a call, and with it the given shapes.
func (w Writer) Write(c *ledger.Call, shard int, part Part, shapes map[format.ShapeID]string) {
	k, size := keysOf(w.Layout, shard), w.Layout.BucketSlots
	c.Key(k.bySite(), k.byMeter(), k.byAddress(), k.shapes(), k.oldest(), k.erasedOnly())
	c.Arg(len(shapes))
	for id, shape := range shapes {
		c.Arg(id[:], shape)
	}
	c.Arg(w.KeptFrom, size, len(part.buckets))
	for i, b := range part.buckets {
		var expires int64
		if w.RetentionDays > 0 {
			expires = max(1, expiry(w.Layout, b.Number, w.RetentionDays).Unix())
		}
		c.Key(k.bucket(b.Series, b.Number), k.buckets(b.Series))
		c.Arg(&b.Series, &b.Number, expires, part.hasReading[i])
		writeRuns(c, part.slots[i*size:(i+1)*size], b.New)
	}
}

// writeRuns adds a bucket's stretches of filled slots: their number, then each
// one's first index, length and elements. A whole bucket is one run, in which
// the empty elements overwrite nothing.
func writeRuns(c *ledger.Call, slots []string, whole bool) {
	runs := new(int)
	c.Arg(runs)
	for start := 0; start < len(slots); start++ {
		if !whole && slots[start] == "" {
			continue
		}
		end := start + 1
		for end < len(slots) && (whole || slots[end] != "") {
			end++
		}
		*runs++
		c.Arg(start, end-start)
		for i := start; i < end; i++ {
			c.Args = append(c.Args, &slots[i]) // a pointer needs no allocation
		}
		start = end
	}
}
