package readings

import (
	_ "embed" // the script
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed displaced.lua
var displacedSource string

//go:embed lists.lua
var listsSource string

//go:embed write.lua
var writeSource string

// Script is this package's part of the flush script.
var Script = putSource + displacedSource + listsSource + writeSource

// Writer turns readings into arguments of the flush script.
type Writer struct {
	Layout *format.Layout
	// WritesBlocks lets a bucket that is new or has a base be written as blocks. It needs format 2.
	WritesBlocks bool
	Retention    ledger.Retention
	Now          time.Time
}

// Write adds a part to a call, and with it the given shapes.
func (w Writer) Write(c *ledger.Call, shard int, part Part, shapes map[format.ShapeID]string) {
	l := w.Layout
	k := keysOf(l, shard)
	c.Key(k.bySite(), k.byMeter(), k.byAddress(), k.shapes(), k.oldest(), k.erasedOnly(), k.unsealed(), k.sharedBytes())
	addShapes(c, shapes)
	c.Arg(KeptFrom(l, w.Retention, w.Now), l.BucketSlots, l.KeepAll, sealBytes, dueAt(0, w.Now), len(part.buckets))
	for i := range part.buckets {
		b := &part.buckets[i]
		c.Key(k.bucket(b.id()), k.buckets(b.Series))
		if l.KeepAll {
			c.Key(k.secondList(b.id()))
		}
		c.Arg(&b.Series, &b.Number, expiryArgument(l, b.Number, w.Retention.ReadingDays), b.hasReading)
		addBlocks(c, b.blocks)
		if b.blocks != nil {
			c.Arg(&b.base)
			continue
		}
		due := dueAt(b.id().end(l), w.Now)
		if b.Finished {
			due = dueAtOnce
		}
		c.Arg(due, b.sharedBytes)
		writeRuns(c, b.slots, b.New)
	}
	addMarks(c, k, part.marks)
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
