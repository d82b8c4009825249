// Package aggregator holds the in-memory batch that the consumer and backfill
// fill. It merges repeats and sorts them into shards, and does no I/O.
//
// It serves Tallymeter's own commands: a Batch cannot be made from outside
// this module.
package aggregator

import (
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/layout"
)

// writeBudget bounds the usage writes of one shard in one batch. They must be
// one script call to be atomic with the position, and this many keep Redis
// for about 10 ms.
const writeBudget = 2000

// What things cost in memory beside their text, with their map entries.
const (
	useBytes    = 96
	dayBytes    = 128
	gaugeBytes  = 192
	bucketBytes = 176
)

// Batch is records on their way to Redis. It is not safe for concurrent use.
type Batch struct {
	layout *layout.Layout
	shards []change.Shard
	writes []int // by shard
	spent  bool  // some shard has used up its write budget
	size   int64
	limit  int64

	usage    usageIndex
	readings readingIndex
	run      tallyRun
}

// New returns an empty batch that is Full at about limit bytes.
func New(l *layout.Layout, limit int64) *Batch {
	return &Batch{
		layout: l,
		shards: make([]change.Shard, l.Shards),
		writes: make([]int, l.Shards),
		limit:  limit,
	}
}

// Full reports whether the batch should be flushed before it gets another
// record.
func (b *Batch) Full() bool { return b.spent || b.size >= b.limit }

// Reserve counts memory that the caller holds until the batch is flushed.
func (b *Batch) Reserve(bytes int) { b.size += int64(bytes) }

// Shards returns what the batch changes, by shard.
func (b *Batch) Shards() []change.Shard {
	b.endRun()
	return b.shards
}

func (b *Batch) spend(shard, writes, bytes int) {
	b.size += int64(bytes)
	b.writes[shard] += writes
	b.spent = b.spent || b.writes[shard] >= writeBudget
}
