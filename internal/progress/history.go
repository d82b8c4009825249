package progress

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
)

// keptEpochs is the most epochs in a history. If a log has diverged before the oldest of them,
// the place to resume is a guess, and answers get a caveat.
const keptEpochs = 8

// epochSpan is the range of offsets that a shard has applied from one leader epoch.
type epochSpan struct {
	// epoch is -1 in the span that marks where reading began. Its end is that offset.
	epoch int32
	// first is the first offset, or -1 if that is not known. end is excluded.
	first, end int64
	// sampleOffset and sampleTime are the offset and timestamp of one applied record, unless
	// sampleTime is 0. A restored broker uses the same epochs and offsets again, so only a
	// record's content shows that the log differs.
	sampleOffset, sampleTime int64
}

// history lists what a shard has applied of one log, in order of epoch. A position alone is
// not enough when an earlier leader returns, and brings back records that the log had lost in
// between.
type history []epochSpan

const spanFormat = "%d:%d:%d:%d:%d"

// HistorySource returns the name under which the ledgers store a partition's history.
func HistorySource(id kafka.ID) string { return "epochs:" + id.String() }

// historyPrefix starts a stored history, and names the position for which it was written. The
// first release moves positions without updating histories, so a history with another prefix
// is incomplete and is ignored.
func historyPrefix(p Position) string { return fmt.Sprintf("%s %d;", p.Log, p.Epoch) }

func (h history) text(at Position) string {
	text := []byte(historyPrefix(at))
	for _, s := range h[max(0, len(h)-keptEpochs):] {
		text = fmt.Appendf(text, " "+spanFormat, s.epoch, s.first, s.end, s.sampleOffset, s.sampleTime)
	}
	return string(text)
}

// parseHistory reads the history that is stored with a position. The end of the position's own
// epoch is taken from the position.
func parseHistory(text string, held Position) (history, error) {
	var h history
	if spans, current := strings.CutPrefix(text, historyPrefix(held)); current {
		for field := range strings.FieldsSeq(spans) {
			var s epochSpan
			if _, err := fmt.Sscanf(field, spanFormat, &s.epoch, &s.first, &s.end, &s.sampleOffset, &s.sampleTime); err != nil {
				return nil, fmt.Errorf("a ledger holds %q, which is no list of epochs: %w", text, err)
			}
			h = append(h, s)
		}
	}
	own := h.spanOf(held.Epoch)
	own.end = max(own.end, held.Offset)
	return h, nil
}

// spanOf returns an epoch's span, and adds one if there is none.
func (h *history) spanOf(epoch int32) *epochSpan {
	i, found := slices.BinarySearchFunc(*h, epoch, func(s epochSpan, epoch int32) int { return int(s.epoch - epoch) })
	if !found {
		*h = slices.Insert(*h, i, epochSpan{epoch: epoch, first: -1})
	}
	return &(*h)[i]
}

// resumePoint is where a shard resumes in the present log, with the history of what it has
// applied.
type resumePoint struct {
	Position
	history history
	// guessed says that the log has diverged from what was read, at an offset that is not
	// known.
	guessed bool
}

// startingAt returns a resumePoint with no history before p.
func startingAt(p Position) *resumePoint {
	return &resumePoint{Position: p, history: history{{epoch: p.Epoch, first: -1, end: p.Offset}}}
}

// findResumePoint finds the last record that both a shard and the present log have. A shard
// that has a record also has all that came before it in that record's log, so the
// answer lies in the latest epoch that they share.
func findResumePoint(ctx context.Context, leader Leader, p kafka.Partition, bounds kafka.Bounds, held Position, h history) (*resumePoint, error) {
	for i := len(h) - 1; i >= 0; i-- {
		s := &h[i]
		end, shared, err := sharedEnd(ctx, leader, p, bounds, *s, held)
		if err != nil {
			return nil, err
		}
		if !shared {
			continue
		}
		if s.sampleTime != 0 && s.sampleOffset >= bounds.Start && s.sampleOffset < min(end, bounds.End) {
			differs, err := leader.RecordDiffers(ctx, kafka.PartitionOffset{Partition: p, Offset: s.sampleOffset}, s.epoch, s.sampleTime)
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
			if s.sampleOffset >= end {
				s.sampleOffset, s.sampleTime = 0, 0
			}
		}
		held.Epoch, held.Offset = s.epoch, end
		return &resumePoint{Position: held, history: h}, nil
	}
	return guessResumePoint(ctx, leader, p, bounds, held)
}

// sharedEnd returns the offset up to which the present log has a span's epoch. shared is false
// if it has nothing of that span.
func sharedEnd(ctx context.Context, leader Leader, p kafka.Partition, bounds kafka.Bounds, s epochSpan, held Position) (end int64, shared bool, err error) {
	switch {
	case s.epoch < 0:
		return s.end, s.end <= max(bounds.End, bounds.Written), nil
	case s.epoch > p.LeaderEpoch:
		return 0, false, nil
	case s.epoch == p.LeaderEpoch && s.end <= bounds.End:
		return s.end, true, nil
	}
	epoch, end, err := leader.EpochEnd(ctx, p, s.epoch)
	if err != nil || end < 0 {
		return s.end, true, err
	}
	// For any epoch before its first, Kafka answers with the start of the log.
	abandoned := s.epoch > held.Epoch && end <= bounds.Start
	return min(end, s.end), epoch == s.epoch && end > s.first && !abandoned, nil
}

// guessResumePoint returns the best resumePoint for a shard that shares no known epoch with
// the log.
func guessResumePoint(ctx context.Context, leader Leader, p kafka.Partition, bounds kafka.Bounds, held Position) (*resumePoint, error) {
	if held.Epoch > p.LeaderEpoch {
		return nil, StopError(fmt.Sprintf("Partition %s is not being read: its leader's epoch is %d, but Redis has records of epoch %d. "+
			"The broker is out of date, or Kafka was restored from a backup. After a restore, run: consumer --continue-from=committed",
			p.ID, p.LeaderEpoch, held.Epoch))
	}
	end := bounds.End
	if held.Epoch >= 0 {
		var err error
		if held.Epoch, end, err = leader.EpochEnd(ctx, p, held.Epoch); err != nil {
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
