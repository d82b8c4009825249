package caveat

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// Series names a series.
type Series struct{ Site, Meter, Address string }

// Answer describes an answer about readings. Its sequences are read only if some cause needs them.
type Answer struct {
	Question
	// Series yields the series that the answer is made of.
	Series iter.Seq2[Series, error]
	// Baselines is nil, unless the answer takes differences between readings.
	Baselines iter.Seq2[Baseline, error]
}

// TouchingReadings returns those of the open causes that may have changed an answer about readings.
func (s *Source) TouchingReadings(ctx context.Context, open Causes, a Answer) (Causes, error) {
	open, m := open.cutMarks()
	if len(open) == 0 && m == nil {
		return nil, nil
	}
	touching, from := open.Touching(a.Question), a.From
	if a.Baselines == nil {
		displaced, err := m.touching(ctx, a.To, startingAt(a.Series, from))
		return append(touching, displaced...), err
	}

	keepsAll, err := s.Store.Ledger.KeepsAll(ctx)
	if err != nil {
		return nil, err
	}
	reach := newDeltaReach(a.Question, s.Store.Layout, keepsAll)
	if touching, err = open.touchingDelta(a.Question, reach, a.Baselines); err != nil {
		return nil, err
	}
	// Baselines cost as much as the answer, so they are read only if some series has a mark.
	displaced, err := m.touching(ctx, reach.to, startingAt(a.Series, math.MinInt64))
	if displaced != nil && from != math.MinInt64 {
		displaced, err = m.touching(ctx, reach.to, func(yield func(Baseline, error) bool) {
			for b, err := range a.Baselines {
				if b.Time == math.MinInt64 {
					b.Time = from // without a delta, nothing rests on earlier readings
				} else {
					b.Time = min(reach.restsOn(b), from)
				}
				if !yield(b, err) {
					return
				}
			}
		})
	}
	return append(touching, displaced...), err
}

func startingAt(all iter.Seq2[Series, error], ms int64) iter.Seq2[Baseline, error] {
	return func(yield func(Baseline, error) bool) {
		for series, err := range all {
			if !yield(Baseline{series, ms}, err) {
				return
			}
		}
	}
}

// markBatch is how many series' marks are looked up in one round trip.
const markBatch = 256

// No reading lies outside these times.
var (
	firstReading = time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	lastReading  = time.Date(10001, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
)

// touching returns causes for the first few marks of some series, each from its own time on, and
// up to a time that is excluded. A mark touches its whole slot, since the record that lost may
// have been meant to replace the one that won.
func (m *marks) touching(ctx context.Context, to int64, starts iter.Seq2[Baseline, error]) (Causes, error) {
	if m == nil {
		return nil, nil
	}
	var (
		l     = m.source.Store.Layout
		batch []readings.SlotRange
		found []readings.Mark
	)
	lookUp := func() error {
		more, err := m.source.Store.Readings.MarksIn(ctx, batch, describedCauses+1)
		batch, found = batch[:0], append(found, more...)
		return err
	}
	for start, err := range starts {
		if err != nil {
			return nil, err
		}
		name, from, to := format.AppendName(nil, start.Site, start.Meter, start.Address), max(start.Time, firstReading), min(to, lastReading)
		if from < to && m.counts[l.ShardOf(name)] > 0 {
			batch = append(batch, readings.SlotRange{Series: string(name), Low: l.SlotOf(from), High: l.SlotOf(to - 1)})
		}
		if len(batch) == markBatch {
			if err := lookUp(); err != nil {
				return nil, err
			}
		}
		if len(found) > describedCauses {
			break
		}
	}
	if err := lookUp(); err != nil || found == nil {
		return nil, err
	}
	return Causes{m.summary(found)}, nil
}
