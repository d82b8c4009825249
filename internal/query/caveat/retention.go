package caveat

import (
	"context"
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// expiredReadings gives the time whose readings have passed their retention. It
// begins with the oldest bucket that the app has had, so an app that has not yet
// lost a reading to its retention has no such cause.
func (s *Source) expiredReadings(ctx context.Context, kind Kind) ([]Cause, error) {
	if kind != Readings {
		return nil, nil
	}
	l := s.Store.Layout
	retention, err := s.Store.Ledger.Retention(ctx)
	edge := readings.FirstKept(l, retention.ReadingDays, s.Now())
	cut := max(edge, retention.EarlierCut)
	if err != nil || cut == ledger.NoBucket {
		return nil, err
	}
	oldest, err := s.Store.Readings.OldestBucket(ctx)
	if err != nil || oldest >= cut {
		return nil, err
	}
	startOf := func(bucket int64) int64 { return l.SlotStart(l.SlotAt(format.Place{Bucket: bucket})) }
	c := Cause{Code: RangeCut, isRetention: true, Scope: Scope{Kind: Readings, Until: startOf(cut) - 1}}
	if oldest != readings.UnknownOldest {
		c.Scope.From = startOf(oldest)
	}
	keptFrom := l.Calendar.Time(startOf(cut)).Format(time.RFC3339)
	if cut == edge {
		c.Message = fmt.Sprintf("Readings from before %s have expired, since readings.retention_days is %d. "+
			"Ask from that time on, or raise the retention to keep more from now on.", keptFrom, retention.ReadingDays)
	} else {
		c.ID = NewID(RangeCut, cut)
		c.Message = fmt.Sprintf("Readings from before %s expired while readings.retention_days was shorter. "+
			"Ask from that time on, or load them again with a backfill.", keptFrom)
	}
	return []Cause{c}, nil
}
