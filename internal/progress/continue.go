package progress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// The places from which a stopped partition can go on.
const (
	FromCommitted = "committed"
	FromStart     = "start"
	FromEnd       = "end"
)

// Continuation carries out consumer --continue-from. It gives new positions to the partitions
// that have stopped with a StopError.
type Continuation struct {
	Kafka  *kafka.Client
	Store  *store.Store
	Group  string
	Topics []string
	KindOf func(topic string) change.Kind
	// From is FromCommitted, FromStart or FromEnd.
	From string
}

// Run returns the offset from which each stopped partition goes on. It moves no
// other partition, and none at all unless it has an offset for each. It is safe
// beside running consumers, and can be repeated after an interruption.
func (c Continuation) Run(ctx context.Context) ([]kafka.PartitionOffset, error) {
	topics, err := c.Kafka.Metadata(ctx, c.Topics)
	if err != nil {
		return nil, err
	}
	changes, err := FindLogChanges(ctx, c.Store.Ledger, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics.Missing {
		if stop, stopped := changes.Stopped[topic]; stopped {
			return nil, stop
		}
	}
	replays, err := c.Store.Ledger.Replays().All(ctx)
	if err != nil {
		return nil, err
	}
	var committed map[kafka.ID]int64
	if c.From == FromCommitted {
		if committed, err = c.Kafka.Committed(ctx, c.Group, topics.Partitions); err != nil {
			return nil, err
		}
	}

	var wants []kafka.PartitionOffset
	var moves []ledger.Move
	uncertain := map[string]ledger.UncertainResume{}
	bounds := c.Kafka.Bounds(ctx, topics.Partitions)
	for _, p := range topics.Partitions {
		b, held := *bounds[p.ID], changes.positions[p.String()]
		shards, err := c.stoppedShards(ctx, changes, p, b)
		if err != nil {
			return nil, fmt.Errorf("partition %s: %w", p.ID, err)
		}
		if len(shards) == 0 {
			continue
		}
		untouched := !changes.newlyNamed[p.Topic] && !slices.ContainsFunc(held, func(p Position) bool { return p.Offset > p.Origin })
		offset, err := c.offset(p, b, untouched, committed)
		if err != nil {
			return nil, err
		}
		// Origin is the start of the log, so that a shard which is emptied later reads the
		// whole copy again.
		at := Position{Log: p.Log(), Epoch: -1, Offset: offset, Origin: min(b.Start, offset)}
		if first := held[shards[0]]; first.Log == at.Log {
			at.Origin = min(first.Origin, offset)
		}
		move := ledger.Move{Source: p.String(), From: changes.stored[p.String()], To: slices.Clone(changes.stored[p.String()])}
		for _, shard := range shards {
			move.To[shard] = at.String()
		}
		// The epoch histories are cleared, since they describe the old log.
		forget := ledger.Move{Source: HistorySource(p.ID), From: changes.stored[HistorySource(p.ID)], To: make([]string, len(held))}
		wants, moves = append(wants, kafka.PartitionOffset{Partition: p, Offset: offset}), append(moves, move, forget)

		replay, marked := replays[p.String()]
		uneven := slices.ContainsFunc(shards, func(shard int) bool { return held[shard].Offset != held[shards[0]].Offset })
		if uneven || marked && !replay.IsOver(held) || slices.ContainsFunc(move.To, func(to string) bool { return to != at.String() }) {
			uncertain[ledger.LogKey(p.String(), at.String())] = ledger.UncertainResume{Kind: c.KindOf(p.Topic), Source: p.String()}
		}
	}
	if len(moves) == 0 {
		return nil, nil
	}
	if err := c.saveNotes(ctx, changes, uncertain); err != nil {
		return nil, err
	}
	return wants, c.Store.Flush(ctx, make([]change.Shard, c.Store.Layout.Shards), moves)
}

// stoppedShards returns the shards that need a new position in a partition.
func (c Continuation) stoppedShards(ctx context.Context, changes *LogChanges, p kafka.Partition, bounds kafka.Bounds) (shards []int, err error) {
	_, moved := changes.Stopped[p.Topic]
	var stop StopError
	_, err = changes.resume(ctx, c.Kafka, p, bounds)
	restored := errors.As(err, &stop)
	if err != nil && !restored {
		return nil, err
	}
	for shard, held := range changes.positions[p.String()] {
		if restored || moved && held.Log != p.Log() {
			shards = append(shards, shard)
		}
	}
	return shards, nil
}

// offset returns where a partition goes on. untouched says that none of its records can have been counted.
func (c Continuation) offset(p kafka.Partition, bounds kafka.Bounds, untouched bool, committed map[kafka.ID]int64) (int64, error) {
	offset, known := committed[p.ID]
	switch {
	case c.From == FromEnd:
		return bounds.End, nil
	case c.From == FromStart, !known && (untouched || bounds.Start == bounds.End):
		return bounds.Start, nil
	case !known:
		return 0, fmt.Errorf("the group %s has no offset for partition %s on this cluster, so nothing was changed: "+
			"copy its offsets, set them with kafka-consumer-groups.sh --reset-offsets, or continue from start or end", c.Group, p.ID)
	case offset > bounds.Written:
		return 0, fmt.Errorf("the offset of the group %s for partition %s is %d, but the partition ends at %d, so nothing was changed: "+
			"wait until the copy is complete, or correct the offset", c.Group, p.ID, offset, bounds.Written)
	}
	return offset, nil
}

// saveNotes stores what the caveats must still know after the old positions have been
// replaced.
func (c Continuation) saveNotes(ctx context.Context, changes *LogChanges, uncertain map[string]ledger.UncertainResume) error {
	if c.From == FromStart {
		// The operator says that the topic holds only new records. So it is not a copy, and
		// the old topic's unread records are lost.
		for _, old := range changes.unexplained {
			changes.addDeleted(old)
		}
	} else if err := c.Store.Ledger.DeletedLogs().Delete(ctx, slices.Collect(maps.Keys(changes.unexplained))...); err != nil {
		return err
	}
	if err := changes.Save(ctx, c.KindOf); err != nil {
		return err
	}
	return c.Store.Ledger.UncertainResumes().Set(ctx, uncertain)
}
