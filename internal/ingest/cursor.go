package ingest

import (
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/schema"
)

// cursor carries one partition's records into a session's batches.
type cursor struct {
	kafka.Partition
	lane    *lane
	reader  *schema.MessageReader
	resumed progress.Resumption
	source  change.Source

	// stored is what the ledgers will hold once the flushes so far have succeeded.
	stored []string
	// at is the position after the last step that was added.
	at progress.Position
	// highestNext is the next offset of the shard that was furthest ahead. From there on,
	// every shard needs every record.
	highestNext int64
	// begun is false until a fetch has proved that the topic's ID is current.
	begun  bool
	behind bool
	broken bool // a chunk could not be decoded, so those after it are of no use
	// copied is how far this lane had sent the partition's dead letters when the session
	// began.
	copied progress.Position
	counts counts // of the present batch
	gaps   gaps
	reach  reach
}

// counts are one partition's figures for one batch. They go to the metrics and the log once
// the batch is in Redis.
type counts struct {
	applied  int64
	filtered int64
	rejected map[schema.Reason]int64
	// firstRejected is the offset of the first rejected record, if there is one.
	firstRejected int64
	losses        []change.Loss
	compacted     int64
}

func newCursor(l *lane, p kafka.Partition, r progress.Resumption, stored []string) *cursor {
	c := &cursor{Partition: p, lane: l, reader: l.readers[p.Topic], resumed: r, stored: stored, at: r.Position, highestNext: slices.Max(r.Next), copied: l.letters.copied[p.ID]}
	c.source = change.Source{
		Stream: true,
		Rank:   int64(crc32.ChecksumIEEE([]byte(p.Topic)))<<20 | int64(p.Number),
		Home:   l.Store.Layout.ShardOf([]byte(p.String())),
		// at.Offset-1 is the offset of the record being added.
		Has: func(shard int) bool { return c.at.Offset <= r.Next[shard] },
	}
	return c
}

// beginChunk must be called before each chunk is decoded. For the session's first chunk, it
// adds the partition's losses to the batch and reports true.
func (c *cursor) beginChunk(b *change.Batch, chunk *kafka.Chunk, now time.Time) bool {
	c.behind = chunk.Next < chunk.End
	c.lane.owned.noteExtent(c.ID, progress.Extent{Log: c.at.Log, Origin: c.at.Origin, End: chunk.End})
	// If the partition's records did not fit in this reply, a later chunk counts as the first.
	if c.begun || c.behind && chunk.Next == chunk.Offset {
		return false
	}
	c.begun = true
	c.beginGaps(b, now.UnixMilli())
	widest := map[string]change.Loss{} // by log
	for shard, losses := range c.resumed.Losses {
		for _, loss := range losses {
			// The loss is dated by the clock. The records that follow it give no earlier
			// bound, since a producer chooses their timestamps.
			loss.Kind, loss.Until = c.kind(), now.UnixMilli()
			b.Lose(shard, loss)
			if other, ok := widest[loss.Log]; !ok || loss.From < other.From {
				widest[loss.Log] = loss
			}
		}
	}
	c.counts.losses = slices.Collect(maps.Values(widest))
	if c.resumed.Replaced {
		c.lane.Logger.Warn("the topic was deleted and created again; any records that the old one still held unread are gone",
			"topic", c.Topic, "partition", c.Number)
	}
	return true
}

// partitionFlush is one partition's part in one flush.
type partitionFlush struct {
	cursor *cursor
	move   ledger.Move
	to     progress.Position
	counts counts
	// reached is the result of reach.endBatch.
	reached int64
	// outcomes count the records with IDs, which counts leaves out.
	outcomes []shardOutcome
}

// endBatch returns the partition's part in the flush of b, and resets the cursor's counts for
// the next batch.
func (c *cursor) endBatch(b *change.Batch) partitionFlush {
	c.addGaps(b)
	s := partitionFlush{cursor: c, to: c.at, counts: c.counts, reached: c.reach.endBatch(c.at.Offset)}
	s.move = ledger.Move{Source: c.String(), From: c.stored, To: c.resumed.Advance(c.stored, c.at)}
	c.stored, c.counts = s.move.To, counts{}
	return s
}
