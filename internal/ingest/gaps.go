package ingest

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

// gaps gathers the losses that a cursor learns of while it reads: the offsets that compaction
// has emptied, and those that Kafka had dropped before the app first started.
type gaps struct {
	// holes has one loss for each distinct offset at which some shard resumed. There is nearly
	// always just one, so the cost does not grow with the number of shards. It is empty for a
	// topic in kafka.compacted_topics.
	holes  []shardHoles
	logged bool

	// beforeStart is the range that Kafka had dropped before the app first read the partition.
	// It is set only until the first flush. undated is true until the first record has given
	// it a time.
	beforeStart *change.Loss
	undated     bool
}

// shardHoles are the compacted offsets in the present batch, for the shards that resumed at
// next.
type shardHoles struct {
	next int64
	change.Loss
}

func (c *cursor) kind() change.Kind {
	if c.lane.usage {
		return change.Usage
	}
	return change.Readings
}

func (c *cursor) newLoss(reason change.LossReason) change.Loss {
	return change.Loss{Topic: c.Topic, Partition: c.Number, Log: c.at.Log, Kind: c.kind(), Reason: reason}
}

func (c *cursor) beginGaps(b *change.Batch, now int64) {
	if slices.Contains(c.lane.Kafka.CompactedTopics, c.Topic) {
		// An empty range deletes any loss that was stored before the topic was listed as
		// compacted.
		for shard := range c.resumed.Next {
			b.Lose(shard, c.newLoss(change.Compacted))
		}
	} else {
		for _, next := range slices.Compact(slices.Sorted(slices.Values(c.resumed.Next))) {
			c.gaps.holes = append(c.gaps.holes, shardHoles{next, c.newLoss(change.Compacted)})
		}
	}
	if c.at.Origin > 0 && c.stored[c.source.Home] == "" {
		loss := c.newLoss(change.BeforeStart)
		loss.To, loss.Until = c.at.Origin, now
		c.gaps.beforeStart, c.gaps.undated = &loss, true
	}
}

// noteGaps must be called for a step before the cursor moves past it.
func (c *cursor) noteGaps(r *kafka.Record, now int64) {
	g := &c.gaps
	if g.undated && r.Count > 0 {
		g.undated = false
		if r.Timestamp > 0 {
			g.beforeStart.Until = min(r.Timestamp, now)
		}
	}
	to := c.at.Offset + r.Removed
	for i := range g.holes {
		h := &g.holes[i]
		if from := max(c.at.Offset, h.next); from < to {
			if h.Removed == 0 {
				h.From = from
			}
			h.To, h.Until, h.Removed = to, now, h.Removed+to-from
		}
	}
}

// addGaps adds the gathered losses to the batch, so that they are stored in the same atomic
// step as the position that passes them.
func (c *cursor) addGaps(b *change.Batch) {
	g := &c.gaps
	if g.beforeStart != nil {
		b.Lose(c.source.Home, *g.beforeStart)
		g.beforeStart, g.undated = nil, false
	}
	for i := range g.holes {
		h := &g.holes[i]
		if h.Removed == 0 {
			continue
		}
		for shard, next := range c.resumed.Next {
			if next == h.next {
				b.Lose(shard, h.Loss)
			}
		}
		if !g.logged {
			g.logged = true
			c.lane.Logger.Error("compaction removed records before they were applied; if that is wanted, name the topic in kafka.compacted_topics",
				"topic", c.Topic, "partition", c.Number, "from", h.From)
		}
		c.counts.compacted, h.Removed = max(c.counts.compacted, h.Removed), 0
	}
}
