package consumer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/progress"
)

// replays keeps the marks by which every reader knows that Redis lacks records
// that it once had. It serves the opening of one session.
type replays struct {
	lane *lane
	// marks were read before Kafka was asked, so Kafka's side is the newer.
	marks map[string]ledger.Replay
	// wentBack says that some shard is behind what this process saw in it, or what the group committed.
	wentBack bool
	// readAt is when the positions had been read, so any rollback that they show is earlier.
	readAt time.Time
}

func (c *consumer) kindOf(topic string) change.Kind {
	if slices.Contains(c.UsageTopics, topic) {
		return change.Usage
	}
	return change.Readings
}

// noticeRollback marks the lane's partitions that have gone back. It needs no
// answer from Kafka, which may be down too.
func (l *lane) noticeRollback(ctx context.Context, stored [][]string) (*replays, error) {
	readAt := time.Now()
	marks, err := l.Store.Ledger.Replays().All(ctx)
	if err != nil {
		return nil, err
	}
	r := &replays{lane: l, marks: marks, readAt: readAt}
	remembered, due := l.owned.positions(), map[string]ledger.Replay{}
	for i, id := range l.ids {
		if had := remembered[id]; had.Log != "" && isBehind(stored[i], had.Log, had.Offset) {
			r.wentBack = true
			r.extend(due, id, had.Log, had.Offset)
		}
	}
	maps.Copy(marks, due)
	if err := r.saveRollback(ctx); err != nil {
		return nil, err
	}
	return r, l.Store.Ledger.Replays().Set(ctx, due)
}

// saveRollback stores when Redis was seen to have gone back, if it was. A backfill's
// cursor and runs go back with its rows, so nothing else shows that those may be missing.
func (r *replays) saveRollback(ctx context.Context) error {
	if !r.wentBack {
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
func (r *replays) extend(due map[string]ledger.Replay, id kafka.ID, log string, to int64) {
	if old := r.marks[id.String()]; log != "" && to > 0 && (old.Log != log || old.To < to) {
		due[id.String()] = ledger.Replay{Kind: r.lane.kindOf(id.Topic), Log: log, To: to}
	}
}

// mark completes the marks before the session reads anything. all has the
// partitions of every topic, and bounds those of the lane's.
//
// After a rollback it marks every partition up to its end. The owners of the
// others may not have noticed yet, and nobody may remember how far they had come.
func (r *replays) mark(ctx context.Context, all []kafka.Partition, stopped map[string]progress.Stop, bounds map[kafka.ID]*kafka.Bounds, cursors map[kafka.ID]*cursor) error {
	for id, had := range r.lane.owned.positions() {
		// A new owner knows only the group's offset, which is never committed ahead of Redis.
		if c := cursors[id]; c != nil && !c.resumed.Replaced && had.Offset > c.resumed.Applied() && isBehind(c.stored, c.at.Log, had.Offset) {
			r.wentBack = true
		}
	}
	if err := r.saveRollback(ctx); err != nil {
		return err
	}
	if r.wentBack {
		bounds = r.lane.Client.Bounds(ctx, all)
	}
	due, unreachable := map[string]ledger.Replay{}, maps.Clone(r.marks)
	for _, p := range all {
		old, b := r.marks[p.String()], bounds[p.ID]
		if old.Log == p.Log() {
			delete(unreachable, p.String())
		}
		switch c := cursors[p.ID]; {
		case b == nil || b.Err != nil || stopped[p.Topic] != "":
		case old.Log == p.Log() && old.To > b.End: // the log was truncated
			old.To = b.End
			due[p.String()] = old
		case r.wentBack:
			r.extend(due, p.ID, p.Log(), b.End)
		case c != nil && c.level > c.at.Offset:
			r.extend(due, p.ID, p.Log(), c.level)
		}
	}
	notes := r.lane.Store.Ledger.Replays()
	if err := notes.Set(ctx, due); err != nil {
		return err
	}
	maps.Copy(r.marks, due)
	r.lane.replaying = map[string]ledger.Replay{}
	for id, c := range cursors {
		if mark := r.marks[id.String()]; mark.Log == c.at.Log && mark.To > c.at.Offset {
			r.lane.replaying[id.String()] = mark
		}
	}
	// What a deleted log still owed is reported as a loss.
	maps.DeleteFunc(unreachable, func(source string, _ ledger.Replay) bool {
		topic := ledger.TopicOf(source)
		return due[source].Log != "" || stopped[topic] != "" || !slices.Contains(r.lane.topics, topic)
	})
	return notes.Delete(ctx, slices.Collect(maps.Keys(unreachable))...)
}

// renewMarks stores the marks of the lane's replays again before a flush. If Redis
// is emptied again before the first flush, no position shows that they are gone.
func (l *lane) renewMarks(ctx context.Context, steps []step) error {
	if len(l.replaying) == 0 {
		l.rollback = nil
	}
	if err := l.Store.Ledger.Rollbacks().Set(ctx, l.rollback); err != nil {
		return err
	}
	err := l.Store.Ledger.Replays().Set(ctx, l.replaying)
	for _, s := range steps {
		if s.to.Offset >= l.replaying[s.move.Source].To {
			delete(l.replaying, s.move.Source)
		}
	}
	return err
}
