package progress

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

// Position is a shard's place in a partition.
type Position = ledger.Position

// Resumption says where reading must start for every shard to become whole.
type Resumption struct {
	// Position is the lowest shard's.
	Position
	// Next is the offset that each shard needs next.
	Next []int64
	// Losses are what each shard lacks and Kafka no longer has. Until is unset.
	Losses map[int][]change.Loss
	// Replaced says that some shard was reading a topic that has been deleted.
	Replaced bool
	// Guessed says that the log has changed, and that nothing tells where some shard should go on.
	Guessed bool
	// Truncated says that the log has lost records which some shard had applied, and so perhaps unread ones too.
	Truncated bool
	// Trail follows the reading from here on.
	Trail *Trail
}

// Log shows where a partition differs from what was read, like kafka.Client.
type Log interface {
	EpochEnd(ctx context.Context, p kafka.Partition, epoch int32) (latest int32, end int64, err error)
	RecordDiffers(ctx context.Context, at kafka.PartitionOffset, epoch int32, timestamp int64) (bool, error)
}

// Resume works out a partition's Resumption from its stored positions. They must
// have been read before p and its bounds, so that Kafka's side is the newer.
func Resume(ctx context.Context, leader Log, p kafka.Partition, bounds kafka.Bounds, stored []string, past Past) (Resumption, error) {
	if bounds.Err != nil {
		return Resumption{}, bounds.Err
	}
	positions, err := ledger.ParsePositions(stored)
	if err != nil {
		return Resumption{}, err
	}
	log, known := p.Log(), extents(positions, past)
	begin := Position{Log: log, Epoch: -1, Origin: origin(log, bounds.Start, known, past.Committed)}
	begin.Offset = begin.Origin
	gone := unread(log, known, positions)

	r := Resumption{Next: make([]int64, len(stored)), Losses: map[int][]change.Loss{}}
	r.Trail = &Trail{partition: p, resumed: make([]*place, len(stored)), stored: make([]string, len(stored))}
	copy(r.Trail.stored, past.Histories)
	located, fresh := map[[2]string]*place{}, startingAt(begin)
	for shard, held := range positions {
		var losses []change.Loss
		state := [2]string{stored[shard], r.Trail.stored[shard]}
		at := located[state]
		if held.Log != log {
			// Every shard that leaves an old log notes all its losses, since the
			// first to leave may take the evidence with it.
			at, losses = fresh, slices.Clone(gone)
			r.Replaced = r.Replaced || held.Log != ""
		} else if at == nil {
			h, err := parseHistory(r.Trail.stored[shard], held)
			if err == nil {
				at, err = locate(ctx, leader, p, bounds, held, h)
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
		r.Next[shard], r.Trail.resumed[shard] = at.Offset, at
		if shard == 0 || at.Offset < r.Offset {
			r.Position = at.Position
		}
	}
	r.Origin = begin.Origin
	return r, nil
}

// Applied is the lowest shard's offset. A loss in the present log counts as
// unapplied until it is on record.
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
