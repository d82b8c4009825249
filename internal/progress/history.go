package progress

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/kafka"
)

// keptEpochs bounds a history. Logs that parted before its oldest epoch are flagged.
const keptEpochs = 8

// span is what a shard has applied of one leader epoch.
type span struct {
	// epoch is -1 for the place at which reading began, which is end.
	epoch int32
	// first is the first offset, or -1 if that is not known. end is excluded.
	first, end int64
	// anchor is the offset of a record that had the timestamp stamp, unless stamp is 0.
	// A restored broker uses epochs and offsets again, and only the record tells them apart.
	anchor, stamp int64
}

// history has a shard's spans in one log, by rising epoch. A position alone is not
// enough when a leader returns with records that the log had lost in between.
type history []span

const spanForm = "%d:%d:%d:%d:%d"

// HistorySource names the place in the ledgers of a partition's history.
func HistorySource(id kafka.ID) string { return "epochs:" + id.String() }

// headOf ties a stored history to a position. The first release moves positions
// and leaves histories alone, so a history whose head is out of date has gaps.
func headOf(p Position) string { return fmt.Sprintf("%s %d;", p.Log, p.Epoch) }

func (h history) text(at Position) string {
	text := []byte(headOf(at))
	for _, s := range h[max(0, len(h)-keptEpochs):] {
		text = fmt.Appendf(text, " "+spanForm, s.epoch, s.first, s.end, s.anchor, s.stamp)
	}
	return string(text)
}

// parseHistory returns the history up to a position, which itself says how far its own epoch reaches.
func parseHistory(text string, held Position) (history, error) {
	var h history
	if spans, current := strings.CutPrefix(text, headOf(held)); current {
		for field := range strings.FieldsSeq(spans) {
			var s span
			if _, err := fmt.Sscanf(field, spanForm, &s.epoch, &s.first, &s.end, &s.anchor, &s.stamp); err != nil {
				return nil, fmt.Errorf("a ledger holds %q, which is no list of epochs: %w", text, err)
			}
			h = append(h, s)
		}
	}
	own := h.of(held.Epoch)
	own.end = max(own.end, held.Offset)
	return h, nil
}

// of returns an epoch's span, which it adds if there is none.
func (h *history) of(epoch int32) *span {
	i, found := slices.BinarySearchFunc(*h, epoch, func(s span, epoch int32) int { return int(s.epoch - epoch) })
	if !found {
		*h = slices.Insert(*h, i, span{epoch: epoch, first: -1})
	}
	return &(*h)[i]
}

// place is where a shard goes on in the present log, and what it has applied before.
type place struct {
	Position
	history history
	// guessed says that the log has changed, and that nothing tells where.
	guessed bool
}

// startingAt is the place of a shard for which no earlier epoch matters.
func startingAt(p Position) *place {
	return &place{Position: p, history: history{{epoch: p.Epoch, first: -1, end: p.Offset}}}
}

// locate finds the last record that both a shard and the present log have. A shard
// that has a record also has all that came before it in that record's log, so the
// answer lies in the latest epoch that they share.
func locate(ctx context.Context, log Log, p kafka.Partition, bounds kafka.Bounds, held Position, h history) (*place, error) {
	for i := len(h) - 1; i >= 0; i-- {
		s := &h[i]
		end, shared, err := sharedEnd(ctx, log, p, bounds, *s, held)
		if err != nil {
			return nil, err
		}
		if !shared {
			continue
		}
		if s.stamp != 0 && s.anchor >= bounds.Start && s.anchor < min(end, bounds.End) {
			differs, err := log.RecordDiffers(ctx, kafka.PartitionOffset{Partition: p, Offset: s.anchor}, s.epoch, s.stamp)
			if err != nil {
				return nil, err
			}
			if differs {
				h = slices.Delete(h, i, i+1)
				continue
			}
		}
		if s.epoch == p.LeaderEpoch {
			// If this epoch has lost its tail, other records will take those offsets.
			s.end = end
			if s.anchor >= end {
				s.anchor, s.stamp = 0, 0
			}
		}
		held.Epoch, held.Offset = s.epoch, end
		return &place{Position: held, history: h}, nil
	}
	return guess(ctx, log, p, bounds, held)
}

// sharedEnd returns how far the log's epochs agree with a span, if they do at all.
func sharedEnd(ctx context.Context, log Log, p kafka.Partition, bounds kafka.Bounds, s span, held Position) (end int64, shared bool, err error) {
	switch {
	case s.epoch < 0:
		return s.end, s.end <= max(bounds.End, bounds.Written), nil
	case s.epoch > p.LeaderEpoch:
		return 0, false, nil
	case s.epoch == p.LeaderEpoch && s.end <= bounds.End:
		return s.end, true, nil
	}
	epoch, end, err := log.EpochEnd(ctx, p, s.epoch)
	if err != nil || end < 0 {
		return s.end, true, err
	}
	// For any epoch before its first, Kafka answers with the start of the log.
	abandoned := s.epoch > held.Epoch && end <= bounds.Start
	return min(end, s.end), epoch == s.epoch && end > s.first && !abandoned, nil
}

// guess places a shard that shares no known epoch with the log.
func guess(ctx context.Context, log Log, p kafka.Partition, bounds kafka.Bounds, held Position) (*place, error) {
	if held.Epoch > p.LeaderEpoch {
		return nil, Stop(fmt.Sprintf("Partition %s is not being read: its leader's epoch is %d, but Redis has records of epoch %d. "+
			"The broker is out of date, or Kafka was restored from a backup. After a restore, run: consumer --continue-from=committed",
			p.ID, p.LeaderEpoch, held.Epoch))
	}
	end := bounds.End
	if held.Epoch >= 0 {
		var err error
		if held.Epoch, end, err = log.EpochEnd(ctx, p, held.Epoch); err != nil {
			return nil, err
		}
	}
	if end >= 0 {
		held.Offset = min(held.Offset, end)
	}
	at := startingAt(held)
	at.guessed = true
	return at, nil
}
