package progress

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Position is a shard's place in a partition.
type Position = ledger.Position

// Resumption says where to start reading a partition, so that every shard gets the records
// that it lacks.
type Resumption struct {
	// Position is that of the shard which is furthest behind.
	Position
	// Next is the offset that each shard needs next.
	Next []int64
	// Losses are what each shard lacks and Kafka no longer has. Until is unset.
	Losses map[int][]change.Loss
	// Replaced says that some shard was reading a topic that has been deleted.
	Replaced bool
	// Guessed says that the log has diverged from what was read, and that the place at which
	// some shard resumes is only a guess.
	Guessed bool
	// Truncated says that the log has lost records which some shard had applied, and so perhaps unread ones too.
	Truncated bool
	// Epochs keeps the histories up to date from here on.
	Epochs *EpochTracker
}

// Leader answers the questions that show where a log differs from what was read. kafka.Client
// implements it.
type Leader interface {
	EpochEnd(ctx context.Context, p kafka.Partition, epoch int32) (latest int32, end int64, err error)
	RecordDiffers(ctx context.Context, at kafka.PartitionOffset, epoch int32, timestamp int64) (bool, error)
}

// Resume works out a partition's Resumption from its stored positions. The caller must read
// those before it asks Kafka for p and bounds, so that what Kafka says is the newer of the
// two.
func Resume(ctx context.Context, leader Leader, p kafka.Partition, bounds kafka.Bounds, stored []string, prior PriorState) (Resumption, error) {
	if bounds.Err != nil {
		return Resumption{}, bounds.Err
	}
	positions, err := ledger.ParsePositions(stored)
	if err != nil {
		return Resumption{}, err
	}
	log, known := p.Log(), knownLogs(positions, prior)
	begin := Position{Log: log, Epoch: -1, Origin: origin(log, bounds.Start, known, prior.Committed)}
	begin.Offset = begin.Origin
	gone := lossesInDeletedLogs(log, known, positions)

	r := Resumption{Next: make([]int64, len(stored)), Losses: map[int][]change.Loss{}}
	r.Epochs = &EpochTracker{partition: p, resumed: make([]*resumePoint, len(stored)), stored: make([]string, len(stored))}
	copy(r.Epochs.stored, prior.Histories)
	located, fresh := map[[2]string]*resumePoint{}, startingAt(begin)
	for shard, held := range positions {
		var losses []change.Loss
		state := [2]string{stored[shard], r.Epochs.stored[shard]}
		at := located[state]
		if held.Log != log {
			// Every shard that leaves an old log records the losses of all shards, because the
			// first one to move may overwrite the only position that shows them.
			at, losses = fresh, slices.Clone(gone)
			r.Replaced = r.Replaced || held.Log != ""
		} else if at == nil {
			h, err := parseHistory(r.Epochs.stored[shard], held)
			if err == nil {
				at, err = findResumePoint(ctx, leader, p, bounds, held, h)
			}
			if err != nil {
				return Resumption{}, err
			}
			located[state], r.Guessed = at, r.Guessed || at.guessed
			r.Truncated = r.Truncated || at.Offset < held.Offset
		}
		if at.Offset < bounds.Start {
			losses = append(losses, change.Loss{Log: log, From: at.Offset, To: bounds.Start})
			at = startingAt(Position{Log: log, Epoch: -1, Offset: bounds.Start})
		}
		for _, loss := range losses {
			loss.Topic, loss.Partition = p.Topic, p.Number
			r.Losses[shard] = append(r.Losses[shard], loss)
		}
		r.Next[shard], r.Epochs.resumed[shard] = at.Offset, at
		if shard == 0 || at.Offset < r.Offset {
			r.Position = at.Position
		}
	}
	r.Origin = begin.Origin
	return r, nil
}

// Applied returns the offset of the shard that is furthest behind. Lost offsets of the present
// log count as unapplied until the loss has been stored.
func (r *Resumption) Applied() int64 {
	applied := r.Offset
	for _, losses := range r.Losses {
		if last := losses[len(losses)-1]; last.Log == r.Log {
			applied = min(applied, last.From)
		}
	}
	return applied
}

// Advance returns the positions to store once every record before at has been
// added for each shard that needed it. A shard that is further on stays there.
func (r *Resumption) Advance(stored []string, at Position) []string {
	text := at.String()
	moved := slices.Clone(stored)
	for shard, next := range r.Next {
		if next <= at.Offset {
			moved[shard] = text
		}
	}
	return moved
}
