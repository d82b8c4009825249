package progress

import (
	"context"
	"fmt"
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
}

// Epochs finds truncations, like kafka.Client.
type Epochs interface {
	EpochEnd(ctx context.Context, p kafka.Partition, epoch int32) (latest int32, end int64, err error)
}

// Resume works out a partition's Resumption from its stored positions. They must
// have been read before p and its bounds, so that Kafka's side is the newer.
func Resume(ctx context.Context, epochs Epochs, p kafka.Partition, bounds kafka.Bounds, stored []string, past Past) (Resumption, error) {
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
	resolved := map[Position]Position{}
	for shard, held := range positions {
		var losses []change.Loss
		at, done := resolved[held]
		if held.Log != log {
			// Every shard that leaves an old log notes all its losses, since the
			// first to leave may take the evidence with it.
			at, losses = begin, slices.Clone(gone)
			r.Replaced = r.Replaced || held.Log != ""
		} else if !done {
			if at, err = surviving(ctx, epochs, p, bounds, held); err != nil {
				return Resumption{}, err
			}
			resolved[held] = at
		}
		if at.Offset < bounds.Start {
			losses = append(losses, change.Loss{Log: log, From: at.Offset, To: bounds.Start})
			at.Offset, at.Epoch = bounds.Start, -1
		}
		for _, loss := range losses {
			loss.Topic, loss.Partition = p.Topic, p.Number
			r.Losses[shard] = append(r.Losses[shard], loss)
		}
		r.Next[shard] = at.Offset
		if shard == 0 || at.Offset < r.Offset {
			r.Position = at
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

// surviving takes a position back to where the log was truncated, if it was.
func surviving(ctx context.Context, epochs Epochs, p kafka.Partition, bounds kafka.Bounds, held Position) (Position, error) {
	switch {
	case held.Epoch > p.LeaderEpoch:
		return held, fmt.Errorf("the leader's epoch is %d, but Redis has records of epoch %d: "+
			"the broker is out of date, or Kafka was restored from a backup", p.LeaderEpoch, held.Epoch)
	case held.Epoch < 0, held.Epoch == p.LeaderEpoch && held.Offset <= bounds.End:
		return held, nil
	}
	epoch, end, err := epochs.EpochEnd(ctx, p, held.Epoch)
	if err == nil && end >= 0 && end < held.Offset {
		held.Epoch, held.Offset = epoch, end
	}
	return held, err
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
