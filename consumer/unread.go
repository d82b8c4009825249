package consumer

import (
	"slices"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/kafka"
)

// unread gathers the losses that a cursor learns of from the records themselves:
// the holes that compaction has left, and how far back a trimmed partition reaches.
type unread struct {
	// holes has one loss for each offset at which some shard resumed. That is nearly
	// always a single one, so a hole costs the same however many shards there are.
	// It is empty for a topic that is compacted on purpose.
	holes  []shardHoles
	logged bool

	// beforeStart is set from the app's first look at a trimmed partition until the
	// next cut. It is undated until the first record has come.
	beforeStart *change.Loss
	undated     bool
}

// shardHoles are the holes since the last cut, for the shards that resumed at next.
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

func (c *cursor) beginUnread(b *aggregator.Batch, now int64) {
	if slices.Contains(c.lane.Kafka.CompactedTopics, c.Topic) {
		// The empty range deletes what was stored before the user said so.
		for shard := range c.resumed.Next {
			b.Lose(shard, c.newLoss(change.Compacted))
		}
	} else {
		for _, next := range slices.Compact(slices.Sorted(slices.Values(c.resumed.Next))) {
			c.unread.holes = append(c.unread.holes, shardHoles{next, c.newLoss(change.Compacted)})
		}
	}
	if c.at.Origin > 0 && c.stored[c.source.Home] == "" {
		loss := c.newLoss(change.BeforeStart)
		loss.To, loss.Until = c.at.Origin, now
		c.unread.beforeStart, c.unread.undated = &loss, true
	}
}

// noteUnread must see a step before the cursor moves over it.
func (c *cursor) noteUnread(r *kafka.Record, now int64) {
	u := &c.unread
	if u.undated && r.Count > 0 {
		if u.undated = false; r.Timestamp > 0 {
			u.beforeStart.Until = min(r.Timestamp, now)
		}
	}
	to := c.at.Offset + r.Removed
	for i := range u.holes {
		h := &u.holes[i]
		if from := max(c.at.Offset, h.next); from < to {
			if h.Removed == 0 {
				h.From = from
			}
			h.To, h.Until, h.Removed = to, now, h.Removed+to-from
		}
	}
}

// cutUnread adds what was gathered to the batch, so that it is stored in the same
// step as the position which passes it.
func (c *cursor) cutUnread(b *aggregator.Batch) {
	u := &c.unread
	if u.beforeStart != nil {
		b.Lose(c.source.Home, *u.beforeStart)
		u.beforeStart, u.undated = nil, false
	}
	for i := range u.holes {
		h := &u.holes[i]
		if h.Removed == 0 {
			continue
		}
		for shard, next := range c.resumed.Next {
			if next == h.next {
				b.Lose(shard, h.Loss)
			}
		}
		if !u.logged {
			u.logged = true
			c.lane.Logger.Error("compaction removed records before they were applied; if that is wanted, name the topic in kafka.compacted_topics",
				"topic", c.Topic, "partition", c.Number, "from", h.From)
		}
		c.counts.compacted, h.Removed = max(c.counts.compacted, h.Removed), 0
	}
}
