package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

const (
	// maxStampLead bounds how long a timestamp in the future can keep IDs in Redis.
	maxStampLead = time.Hour
	// unusedIDsWait is how long IDs stay in Redis after the last consumer with a window has gone.
	unusedIDsWait = 10 * time.Minute
)

// stampOf returns the time by which a record's ID is judged. That is its Kafka timestamp, so
// that a replay reaches the same verdict.
func stampOf(r *kafka.Record, now int64) int64 {
	if r.Timestamp <= 0 {
		return now
	}
	return min(r.Timestamp, now+maxStampLead.Milliseconds())
}

// reach works out a time before which a partition has no unapplied record.
type reach struct {
	// end is where the partition ended for the latest fetch, which was sent at the time asked.
	end, asked int64
	// oldest is the earliest timestamp in the present batch, or 0. The records that follow
	// are taken to be later.
	oldest int64
}

func (r *reach) observe(stamp int64) {
	if r.oldest == 0 || stamp < r.oldest {
		r.oldest = stamp
	}
}

// endBatch returns that time for a batch that ends before the offset next, or 0 if it is not known.
func (r *reach) endBatch(next int64) int64 {
	oldest := r.oldest
	if r.oldest = 0; next >= r.end {
		return r.asked
	}
	return min(oldest, r.asked)
}

// usageSources returns the names of the partitions that may bring IDs.
func (c *consumer) usageSources(partitions []kafka.Partition) (sources []string) {
	for _, p := range partitions {
		if slices.Contains(c.UsageTopics, p.Topic) {
			sources = append(sources, p.String())
		}
	}
	return sources
}

// setWindow tells a flush how far its partitions have got, so that Redis can forget old IDs.
func (s *session) setWindow(f *flush) {
	if !s.usage || s.Rules.DedupeWindow == 0 {
		return
	}
	w := &change.Window{Length: s.Rules.DedupeWindow, Sources: s.usageSources, Reached: map[string]int64{}}
	for _, p := range f.partitions {
		if p.reached > 0 {
			w.Reached[p.move.Source] = p.reached
		}
	}
	f.batch.SetWindow(w)
}

// noteOutcomes gives each partition what the shards made of its records with IDs.
func (f *flush) noteOutcomes() {
	for shard, changes := range f.batch.Shards() {
		if changes.Identified == nil {
			continue
		}
		outcomes := changes.Identified.Outcomes()
		for i := range f.partitions {
			p := &f.partitions[i]
			if o := outcomes[&p.cursor.source]; o != nil {
				p.outcomes = append(p.outcomes, shardOutcome{shard, *o})
			}
		}
	}
}

// shardOutcome counts a partition's records with IDs that one shard has tallied.
type shardOutcome struct {
	shard int
	change.Outcome
}

// purgeUnusedIDs frees the memory of IDs after usage.dedupe_window has been turned off. It
// returns when ctx ends.
func (c *consumer) purgeUnusedIDs(ctx context.Context) {
	for waiting.Sleep(ctx, unusedIDsWait) {
		if err := c.Store.PurgeIDs(ctx, time.Now().Add(-unusedIDsWait)); err != nil && ctx.Err() == nil {
			c.Logger.Warn("could not remove the IDs of an earlier usage.dedupe_window", "cause", err)
		}
	}
}
