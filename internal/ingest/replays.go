package ingest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// replayMarks updates the replay marks while a session is opened. A mark in Redis tells every
// reader that Redis lacks records of a partition that it once had, up to some offset.
type replayMarks struct {
	lane *lane
	// marks were read from Redis before Kafka was asked, so what Kafka says is the newer.
	marks map[string]ledger.Replay
	// rolledBack says that some shard is behind the position that this process last saw in it,
	// or behind the group's committed offset.
	rolledBack bool
	// readAt is when the positions had been read, so any rollback that they show is earlier.
	readAt time.Time
}

func (c *consumer) kindOf(topic string) change.Kind {
	if slices.Contains(c.UsageTopics, topic) {
		return change.Usage
	}
	return change.Readings
}

// noticeRollback stores a replay mark for each of the lane's partitions whose position in
// Redis has gone back. It needs no answer from Kafka, which may be down too.
func (l *lane) noticeRollback(ctx context.Context, stored [][]string) (*replayMarks, error) {
	readAt := time.Now()
	marks, err := l.Store.Ledger.Replays().All(ctx)
	if err != nil {
		return nil, err
	}
	r := &replayMarks{lane: l, marks: marks, readAt: readAt}
	remembered, updates := l.owned.positions(), map[string]ledger.Replay{}
	for i, id := range l.ids {
		if had := remembered[id]; had.Log != "" && isBehind(stored[i], had.Log, had.Offset) {
			r.rolledBack = true
			r.extend(updates, id, had.Log, had.Offset)
		}
	}
	maps.Copy(marks, updates)
	if err := r.saveRollback(ctx); err != nil {
		return nil, err
	}
	if err := l.Store.Ledger.Replays().Set(ctx, updates); err != nil {
		return nil, err
	}
	if r.rolledBack {
		l.Logger.Warn("Redis has gone back in time, and answers say so until its records have been read again", "partitions", l.ids)
	}
	return r, nil
}

// saveRollback stores when Redis was seen to have gone back, if it was. A backfill's
// cursor and runs go back with its rows, so nothing else shows that those may be missing.
func (r *replayMarks) saveRollback(ctx context.Context) error {
	if !r.rolledBack {
		return nil
	}
	r.lane.rollback = map[string]int64{r.lane.ids[0].String(): r.readAt.UnixMilli()}
	return r.lane.Store.Ledger.Rollbacks().Set(ctx, r.lane.rollback)
}

// isBehind reports whether some shard has not reached an offset of a log.
func isBehind(stored []string, log string, offset int64) bool {
	// A position that cannot be read is reported when its partition is resumed.
	positions, _ := ledger.ParsePositions(stored)
	return offset > 0 && !(ledger.Replay{Log: log, To: offset}).IsOver(positions)
}

// extend adds a mark to due, unless the partition has one that reaches as far.
func (r *replayMarks) extend(updates map[string]ledger.Replay, id kafka.ID, log string, to int64) {
	if old := r.marks[id.String()]; log != "" && to > 0 && (old.Log != log || old.To < to) {
		updates[id.String()] = ledger.Replay{Kind: r.lane.kindOf(id.Topic), Log: log, To: to}
	}
}

// complete stores the marks that need Kafka's answers, before the session reads anything. all
// has the partitions of every topic, and bounds has those of this lane.
//
// After a rollback it marks every partition up to its end, including those of other lanes and
// members. Their owners may not have noticed yet, and may not remember how far they had come.
func (r *replayMarks) complete(ctx context.Context, all []kafka.Partition, stopped map[string]progress.StopError, bounds map[kafka.ID]*kafka.Bounds, cursors map[kafka.ID]*cursor) error {
	for id, had := range r.lane.owned.positions() {
		// A new owner knows only the group's offset, which is never committed ahead of Redis.
		if c := cursors[id]; c != nil && !c.resumed.Replaced && had.Offset > c.resumed.Applied() && isBehind(c.stored, c.at.Log, had.Offset) {
			r.rolledBack = true
		}
	}
	if err := r.saveRollback(ctx); err != nil {
		return err
	}
	if r.rolledBack {
		bounds = r.lane.Client.Bounds(ctx, all)
	}
	updates, obsolete := map[string]ledger.Replay{}, maps.Clone(r.marks)
	for _, p := range all {
		old, b := r.marks[p.String()], bounds[p.ID]
		if old.Log == p.Log() {
			delete(obsolete, p.String())
		}
		switch c := cursors[p.ID]; {
		case b == nil || b.Err != nil || stopped[p.Topic] != "":
		case old.Log == p.Log() && old.To > b.End: // the log was truncated
			old.To = b.End
			updates[p.String()] = old
		case r.rolledBack:
			r.extend(updates, p.ID, p.Log(), b.End)
		case c != nil && c.highestNext > c.at.Offset:
			r.extend(updates, p.ID, p.Log(), c.highestNext)
		}
	}
	notes := r.lane.Store.Ledger.Replays()
	if err := notes.Set(ctx, updates); err != nil {
		return err
	}
	maps.Copy(r.marks, updates)
	r.lane.replaying = map[string]ledger.Replay{}
	for id, c := range cursors {
		if mark := r.marks[id.String()]; mark.Log == c.at.Log && mark.To > c.at.Offset {
			r.lane.replaying[id.String()] = mark
		}
	}
	// The marks of deleted logs are removed, since their unread records are reported as a
	// loss.
	maps.DeleteFunc(obsolete, func(source string, _ ledger.Replay) bool {
		topic := ledger.TopicOf(source)
		return updates[source].Log != "" || stopped[topic] != "" || !slices.Contains(r.lane.topics, topic)
	})
	return notes.Delete(ctx, slices.Collect(maps.Keys(obsolete))...)
}

// renewMarks stores the lane's replay marks again before a flush. If Redis is emptied a second
// time before the first flush, the marks are gone, and no position would show it.
func (l *lane) renewMarks(ctx context.Context, partitions []partitionFlush) error {
	if len(l.replaying) == 0 {
		l.rollback = nil
	}
	if err := l.Store.Ledger.Rollbacks().Set(ctx, l.rollback); err != nil {
		return err
	}
	err := l.Store.Ledger.Replays().Set(ctx, l.replaying)
	for _, s := range partitions {
		if s.to.Offset >= l.replaying[s.move.Source].To {
			delete(l.replaying, s.move.Source)
		}
	}
	return err
}
