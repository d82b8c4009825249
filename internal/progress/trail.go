package progress

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

// Trail keeps a partition's histories up to date while a session reads it. They
// change when the epoch does, and are stored in the same step as the position.
type Trail struct {
	partition kafka.Partition
	// resumed is where each shard went on from.
	resumed []*place
	// stored is what the ledgers will hold once the flushes so far have succeeded.
	stored []string
	// read has the epochs that this session has met.
	read []span
}

// Note must see every step through the partition, in order.
func (t *Trail) Note(r *kafka.Record) {
	if n := len(t.read); n == 0 || t.read[n-1].epoch != r.Epoch {
		t.read = append(t.read, span{epoch: r.Epoch, first: r.Offset})
	}
	s := &t.read[len(t.read)-1]
	s.end = r.Offset + 1
	if s.stamp == 0 && r.Count == 1 && r.Unreadable == nil {
		s.anchor, s.stamp = r.Offset, r.Timestamp
	}
}

// Move returns the change of histories that goes with a flush up to at, if there is one.
func (t *Trail) Move(at Position) (move ledger.Move, changed bool) {
	move = ledger.Move{Source: HistorySource(t.partition.ID), From: t.stored, To: slices.Clone(t.stored)}
	texts := map[*place]string{}
	for shard, from := range t.resumed {
		if from.Offset > at.Offset {
			continue
		}
		if texts[from] == "" {
			texts[from] = t.extend(from, at).text(at)
		}
		move.To[shard] = texts[from]
	}
	t.stored = move.To
	return move, !slices.Equal(move.From, move.To)
}

// extend returns the history of a shard that has been brought from one place to a position.
func (t *Trail) extend(from *place, at Position) history {
	h := slices.Clone(from.history)
	if at.Offset > from.Offset {
		// A leader that was only out of date would have had nothing new. This one was
		// restored, so the later epochs will never return.
		h = slices.DeleteFunc(h, func(s span) bool { return s.epoch > t.partition.LeaderEpoch })
	}
	for _, read := range t.read {
		if read.epoch < max(from.Epoch, 0) {
			continue
		}
		if read.epoch == at.Epoch {
			read.end = 0 // The position says it, so the history need not change with every flush.
		}
		s := h.of(read.epoch)
		if read.epoch > from.Epoch {
			*s = read
		}
		s.end = max(s.end, read.end)
		if s.stamp == 0 {
			s.anchor, s.stamp = read.anchor, read.stamp
		}
	}
	return h
}
