package caveat

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// listedMarks is how many marks of displaced readings the list of all causes spells out.
const listedMarks = 100

// displaced returns the causes for readings that lost their slot to another. There can be marks
// for every series, which are too many to read for each query. So one cause stands for them all,
// and TouchingReadings looks up those of an answer.
func (s *Source) displaced(ctx context.Context, kind Kind) (causes []Cause, err error) {
	if kind != Readings {
		return nil, nil
	}
	unmarked, everMarked, err := s.Store.Ledger.Displaced(ctx)
	if err != nil || unmarked <= 0 && !everMarked {
		return nil, err
	}
	advice, isWanted, err := s.displacedAdvice(ctx)
	if err != nil || isWanted {
		return nil, err
	}
	if unmarked > 0 {
		causes = append(causes, Cause{
			Code: ReadingsDisplaced, ID: NewID(ReadingsDisplaced, unmarked), Scope: Scope{Kind: Readings},
			Message: fmt.Sprintf("An older release dropped %s for another in the same slot, and did not note the series or the times. %s",
				plural(unmarked, "reading"), advice),
		})
	}
	counts, err := s.Store.Readings.CountMarks(ctx)
	if slices.Max(counts) > 0 {
		causes = append(causes, Cause{Code: ReadingsDisplaced, Scope: Scope{Kind: Readings}, marks: &marks{s, counts, advice}})
	}
	return causes, err
}

// displacedAdvice says what to do about displaced readings, or that the operator wants them displaced.
func (s *Source) displacedAdvice(ctx context.Context) (advice string, isWanted bool, err error) {
	keepsAll, err := s.Store.Ledger.KeepsAll(ctx)
	if keepsAll || err != nil {
		return "That was before readings.keep was set to all. Send those readings again, or load them again with backfill --clear.", false, err
	}
	isWanted, err = s.Store.WantsOnlyLatest(ctx)
	return fmt.Sprintf("This app keeps one reading for each slot of %s. To keep every reading from now on, set readings.keep to all "+
		"and run consumer --upgrade. If you want only one for each slot, set it to latest.", s.Store.Layout.Slot), isWanted, err
}

// marks stands for all the marks of displaced readings.
type marks struct {
	source *Source
	counts []int64 // by shard
	advice string
}

// cutMarks takes the cause that stands for the marks out of causes. It returns nil if there is none.
func (causes Causes) cutMarks() (others Causes, m *marks) {
	i := slices.IndexFunc(causes, func(c Cause) bool { return c.marks != nil })
	if i < 0 {
		return causes, nil
	}
	return slices.Concat(causes[:i], causes[i+1:]), causes[i].marks
}

func markID(mark readings.Mark) string {
	return NewID(ReadingsDisplaced, mark.BucketID, mark.FromStream, mark.Slots)
}

// cause returns a mark's cause, whose message lacks the advice.
func (m *marks) cause(mark readings.Mark) Cause {
	s := m.source
	l, first, last := s.Store.Layout, mark.Slots[0], mark.Slots[len(mark.Slots)-1]
	scope := Scope{Kind: Readings, From: l.SlotStart(first), Until: l.SlotStart(last+1) - 1}
	scope.Site, scope.Meter, scope.Address = format.SplitName(mark.Series)
	start := func(slot int64) string {
		if l.Slot.IsCalendar() {
			return s.date(l.SlotStart(slot))
		}
		return l.Calendar.Time(l.SlotStart(slot)).Format(time.RFC3339)
	}
	lost, slots := "a reading, correction or erase", "the slot of "+start(first)
	if !mark.FromStream {
		lost = "a backfill's row"
	}
	if first != last {
		slots = fmt.Sprintf("each of %d slots from %s to %s", len(mark.Slots), start(first), start(last))
	}
	return Cause{
		Code: ReadingsDisplaced, ID: markID(mark), Scope: scope,
		Message: fmt.Sprintf("For %s, %s lost to another of a different time in %s.", names(scope), lost, slots),
		remove:  func(ctx context.Context) error { return s.Store.Readings.RemoveMark(ctx, mark) },
	}
}

// summary returns one cause for the marks that touch an answer, so that it gives the advice once.
func (m *marks) summary(found []readings.Mark) Cause {
	var sentences, ids []string
	for _, mark := range found[:min(len(found), describedCauses)] {
		c := m.cause(mark)
		sentences, ids = append(sentences, c.Message), append(ids, c.ID)
	}
	if len(found) > describedCauses {
		sentences = append(sentences, "More series or times of this answer have lost readings. /v1/caveats has a list.")
	}
	return Cause{
		Code: ReadingsDisplaced, ID: strings.Join(ids, ","), Scope: Scope{Kind: Readings},
		Message: strings.Join(append(sentences, m.advice), " "),
	}
}

// list returns the causes of the first listedMarks marks, and of those whose IDs are given. If
// there are more, a last cause stands for all of them.
func (m *marks) list(ctx context.Context, ids []string) (causes Causes, err error) {
	reader, total := m.source.Store.Readings, int64(0)
	isWanted := func() bool { return len(causes) < listedMarks || len(ids) > 0 }
	for shard, count := range m.counts {
		if total += count; count == 0 || !isWanted() {
			continue
		}
		err := reader.EachMark(ctx, shard, func(page []readings.Mark) (bool, error) {
			for _, mark := range page {
				if len(causes) < listedMarks || slices.Contains(ids, markID(mark)) {
					c := m.cause(mark)
					c.Message += " " + m.advice
					causes = append(causes, c)
				}
			}
			return isWanted(), nil
		})
		if err != nil {
			return nil, err
		}
	}
	if total <= listedMarks {
		return causes, nil
	}
	return append(causes, Cause{
		Code: ReadingsDisplaced, ID: NewID(ReadingsDisplaced, m.counts), Scope: Scope{Kind: Readings}, remove: m.removeAll,
		Message: fmt.Sprintf("There are %d such causes of displaced readings, which are too many to list. Each flags only its own series and slots. "+
			"This one stands for them all. %s", total, m.advice),
	}), nil
}

func (m *marks) removeAll(ctx context.Context) error {
	for shard := range m.counts {
		if err := m.source.Store.Readings.RemoveMarks(ctx, shard, func(readings.Mark) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}
