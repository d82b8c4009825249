package progress

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// EpochTracker keeps a partition's histories up to date while it is read. They change when the
// epoch does, and are stored in the same atomic step as the position.
type EpochTracker struct {
	partition kafka.Partition
	// resumed is where each shard resumed.
	resumed []*resumePoint
	// stored is what the ledgers will hold once the flushes so far have succeeded.
	stored []string
	// read has the epochs that have been read since then.
	read []epochSpan
}

// Observe must be called for every step through the partition, in order.
func (t *EpochTracker) Observe(r *kafka.Record) {
	if n := len(t.read); n == 0 || t.read[n-1].epoch != r.Epoch {
		t.read = append(t.read, epochSpan{epoch: r.Epoch, first: r.Offset})
	}
	s := &t.read[len(t.read)-1]
	s.end = r.Offset + 1
	if s.sampleTime == 0 && r.Count == 1 && r.Unreadable == nil {
		s.sampleOffset, s.sampleTime = r.Offset, r.Timestamp
	}
}

// Move returns the change of histories that goes with a flush up to at, if there is one.
func (t *EpochTracker) Move(at Position) (move ledger.Move, changed bool) {
	move = ledger.Move{Source: HistorySource(t.partition.ID), From: t.stored, To: slices.Clone(t.stored)}
	texts := map[*resumePoint]string{}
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
func (t *EpochTracker) extend(from *resumePoint, at Position) history {
	h := slices.Clone(from.history)
	if at.Offset > from.Offset {
		// New records have come from a leader with an older epoch than some in the history. A
		// leader that was merely out of date would have none, so this one was restored from a
		// backup, and the later epochs will never return.
		h = slices.DeleteFunc(h, func(s epochSpan) bool { return s.epoch > t.partition.LeaderEpoch })
	}
	for _, read := range t.read {
		if read.epoch < max(from.Epoch, 0) {
			continue
		}
		if read.epoch == at.Epoch {
			read.end = 0 // The position says it, so the history need not change with every flush.
		}
		s := h.spanOf(read.epoch)
		if read.epoch > from.Epoch {
			*s = read
		}
		s.end = max(s.end, read.end)
		if s.sampleTime == 0 {
			s.sampleOffset, s.sampleTime = read.sampleOffset, read.sampleTime
		}
	}
	return h
}
