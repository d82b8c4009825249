package store

import (
	"context"
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// lateFlushMargin is how long after a change of retention a flush may still arrive that was
// built with the old retention.
const lateFlushMargin = 30 * time.Second

// Retention is how many days of each kind of data a program is configured to keep. 0 keeps all.
type Retention struct {
	UsageDays, ReadingDays int
	// OnlyLatest says that readings.keep is set to latest, and does not just default to it.
	OnlyLatest bool
}

// WantsOnlyLatest reports whether the operator has chosen that readings displace each other. A
// consumer goes by its own configuration, and any other program also by the consumers'.
func (s *Store) WantsOnlyLatest(ctx context.Context) (bool, error) {
	if s.Retention.OnlyLatest || s.SetsRetention {
		return s.Retention.OnlyLatest, nil
	}
	stored, err := s.Ledger.Retention(ctx)
	return stored.OnlyLatest, err
}

// retentionToApply returns the retention that is stored for the app. A consumer first stores
// its own, once when it starts and again if Redis has lost it. So if consumers are configured
// differently, the one that started last decides.
func (s *Store) retentionToApply(ctx context.Context) (ledger.Retention, error) {
	stored, err := s.Ledger.Retention(ctx)
	if started := s.started.Load(); err != nil || !s.SetsRetention || started != 0 && stored.Started >= started {
		return stored, err
	}
	s.retentionMutex.Lock()
	defer s.retentionMutex.Unlock()
	if stored, err = s.Ledger.Retention(ctx); err != nil {
		return stored, err
	}
	s.started.CompareAndSwap(0, max(time.Now().UnixMilli(), stored.Started+1))
	if stored.Started >= s.started.Load() {
		return stored, nil
	}
	return s.replaceRetention(ctx, stored)
}

func (s *Store) replaceRetention(ctx context.Context, old ledger.Retention) (ledger.Retention, error) {
	now, next := time.Now(), old
	next.UsageDays, next.ReadingDays, next.Started = s.Retention.UsageDays, s.Retention.ReadingDays, s.started.Load()
	next.OnlyLatest = s.Retention.OnlyLatest
	if !old.Known() {
		next.ApplyAfter = now.UnixMilli()
	} else if old.UsageDays != next.UsageDays || old.ReadingDays != next.ReadingDays {
		next.ApplyAfter = now.Add(lateFlushMargin).UnixMilli()
	}
	if old.ReadingDays != next.ReadingDays {
		oldest, err := s.Readings.OldestBucket(ctx)
		if err != nil {
			return old, err
		}
		next.EarlierEdge = readings.KeptFrom(s.Layout, old, now)
		// The oldest bucket of the first release's data is known only after a sweep.
		if edge := readings.FirstKept(s.Layout, old.ReadingDays, now); oldest < edge || !old.Known() {
			next.EarlierCut = max(old.EarlierCut, edge)
		}
	}
	return next, s.Ledger.SaveRetention(ctx, next)
}

// Sweep applies a changed retention to the stored data, and takes expired
// readings out of the indexes. It reports whether to sweep again soon, because
// a flush that was under way during the change may yet set an old expiry.
func (s *Store) Sweep(ctx context.Context) (again bool, err error) {
	first, err := s.retentionToApply(ctx)
	if err != nil {
		return false, err
	}
	again = time.Now().UnixMilli() < first.ApplyAfter
	for shard := range s.Layout.Shards {
		// Another consumer may change the retention during a long sweep.
		stored, err := s.Ledger.Retention(ctx)
		if err != nil || !stored.Known() {
			return true, err
		}
		if stored.Pending() {
			err = usage.ApplyRetention(ctx, s.client, s.Layout, shard, stored.UsageDays)
		}
		if err == nil {
			err = s.rewriter.Sweep(ctx, shard, stored, time.Now())
		}
		if err != nil {
			return false, fmt.Errorf("sweeping shard %d: %w", shard, err)
		}
	}
	if again || !first.Pending() {
		return again, nil
	}
	return false, s.Ledger.MarkRetentionApplied(ctx, first)
}
