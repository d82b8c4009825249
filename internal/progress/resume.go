package progress

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/kafka"
)

// Past is what is known of a partition apart from Redis. It tells a loss from a
// first start when Redis has forgotten everything.
type Past struct {
	// Committed says that the group has committed an offset above 0.
	Committed bool
	// Position is the last that this process saw in Redis, and End the last
	// stable offset that it saw in that log.
	Position
	End int64
}

// Resumption says where reading must start for every shard to become whole.
type Resumption struct {
	// Position is the lowest shard's.
	Position
	// Next is the offset that each shard needs next.
	Next []int64
	// Losses are what each shard lacks and Kafka no longer has. Until is unset.
	Losses map[int][]change.Loss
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
	positions, err := parsePositions(stored)
	if err != nil {
		return Resumption{}, err
	}
	log := p.Log()
	begin := Position{Log: log, Epoch: -1, Origin: origin(log, bounds.Start, positions, past)}
	begin.Offset = begin.Origin

	r := Resumption{Next: make([]int64, len(stored)), Losses: map[int][]change.Loss{}}
	resolved := map[Position]Position{}
	for shard, held := range positions {
		lose := func(log string, from, to int64) {
			r.Losses[shard] = append(r.Losses[shard], change.Loss{Topic: p.Topic, Partition: p.Number, Log: log, From: from, To: to})
		}
		at, known := resolved[held]
		if held.Log != log {
			at = begin
			if held.Log != "" && held.Log == past.Log && held.Offset < past.End {
				lose(held.Log, held.Offset, past.End) // the topic was deleted with records unread
			}
		} else if !known {
			if at, err = surviving(ctx, epochs, p, bounds, held); err != nil {
				return Resumption{}, err
			}
			resolved[held] = at
		}
		if at.Offset < bounds.Start {
			lose(log, at.Offset, bounds.Start)
			at.Offset, at.Epoch = bounds.Start, -1
		}
		r.Next[shard] = at.Offset
		if shard == 0 || at.Offset < r.Offset {
			r.Position = at
		}
	}
	r.Origin = begin.Origin
	return r, nil
}

// origin returns the offset from which a shard with no position in this log
// should have its records.
func origin(log string, start int64, positions []Position, past Past) int64 {
	positions = append(slices.Clip(positions), past.Position)
	if i := slices.IndexFunc(positions, func(p Position) bool { return p.Log == log }); i >= 0 {
		return min(positions[i].Origin, start)
	}
	if past.Committed || slices.ContainsFunc(positions, func(p Position) bool { return p.Log != "" }) {
		return 0
	}
	return start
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
