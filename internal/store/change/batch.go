package change

import (
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// writeBudget limits the usage writes of one shard in one batch. They must go in one script
// call, to be atomic with the position, and this many keep Redis busy for about 10 ms.
const writeBudget = 2000

// These are the bytes that each item takes in memory beside its text, including its map entry.
const (
	useBytes    = 96
	dayBytes    = 128
	gaugeBytes  = 192
	bucketBytes = 176
	// A key's first named use takes evidenceBytes, and each further origin or env readBytes.
	evidenceBytes = 112
	readBytes     = 64
)

// Batch gathers the changes that some records make, until they are flushed to Redis. It is not
// safe for concurrent use.
type Batch struct {
	layout     *format.Layout
	shards     []Shard
	writes     []int // by shard
	overBudget bool  // some shard has used up its write budget
	size       int64
	limit      int64

	usage    usageIndex
	readings readingIndex
	run      tallyRun
}

// NewBatch returns an empty batch that is Full at about limit bytes.
func NewBatch(l *format.Layout, limit int64) *Batch {
	return &Batch{
		layout: l,
		shards: make([]Shard, l.Shards),
		writes: make([]int, l.Shards),
		limit:  limit,
	}
}

// Full reports whether the batch should be flushed before it gets another
// record.
func (b *Batch) Full() bool { return b.overBudget || b.size >= b.limit }

// Bytes returns about how much memory the batch takes.
func (b *Batch) Bytes() int64 { return b.size }

// Reserve counts memory that the caller holds until the batch is flushed.
func (b *Batch) Reserve(bytes int) { b.size += int64(bytes) }

// Shards returns what the batch changes, by shard.
func (b *Batch) Shards() []Shard {
	b.endRun()
	return b.shards
}

// charge counts writes against a shard's write budget, and bytes against the batch's limit.
func (b *Batch) charge(shard, writes, bytes int) {
	b.size += int64(bytes)
	b.writes[shard] += writes
	b.overBudget = b.overBudget || b.writes[shard] >= writeBudget
}
