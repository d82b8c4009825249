package app

import (
	"context"
	"log/slog"
	"time"

	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	recheckEvery = 5 * time.Second
	auditEvery   = time.Second
	sweepEvery   = time.Hour
	sweepRetry   = time.Minute
)

// NewStore returns the store that cfg describes, without connecting. Close it
// when done. It leaves the app's retention alone, which only a running consumer sets.
func NewStore(cfg config.Config) (*store.Store, error) {
	l, err := format.NewLayout(cfg.App, format.Settings{
		Shards: cfg.Redis.Shards, Timezone: cfg.Timezone, Slot: cfg.Readings.Slot, BucketSlots: cfg.Readings.SlotsInBucket(),
		Format: cfg.Redis.Format, KeepAll: cfg.Readings.KeepsAll(),
	})
	if err != nil {
		return nil, err
	}
	s, err := store.Open(cfg.Redis, l, store.Retention{
		UsageDays: cfg.Usage.RetentionDays, ReadingDays: cfg.Readings.RetentionDays, OnlyLatest: cfg.Readings.Keep == "latest",
	})
	if err != nil {
		return nil, err
	}
	s.Erases.Required = cfg.Readings.EraseTopic != ""
	return s, nil
}

// OpenStore returns a store for backfill.
// It waits until Redis answers, and fails if Redis refuses us, is unsafe, or holds
// the app under other settings. It stores nothing: a writer calls Ledger.SaveSettings.
func OpenStore(ctx context.Context, cfg config.Config, log *slog.Logger) (*store.Store, error) {
	s, err := NewStore(cfg)
	if err != nil {
		return nil, err
	}
	if err := awaitStore(ctx, s, log); err != nil {
		_ = s.Close() // err says more
		return nil, err
	}
	return s, nil
}

func checkStore(ctx context.Context, s *store.Store) error {
	if err := s.CheckServers(ctx); err != nil {
		return err
	}
	return s.Ledger.CheckSettings(ctx)
}

// isPermanent reports whether an error of checkStore is one that waiting cannot mend.
func isPermanent(err error) bool {
	return err != nil && (isWrongSetting(err) || redisconn.Refused(err))
}

func awaitStore(ctx context.Context, s *store.Store, log *slog.Logger) error {
	wait := waiting.For(log, "Redis")
	for {
		err := checkStore(ctx, s)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			wait.Succeed()
			return nil
		case isPermanent(err):
			return err
		}
		wait.Fail(err)
		wait.Pause(ctx)
	}
}

// watchStore fails if the app comes to be stored under other settings, because this instance
// would then look for the data in the wrong places. If Redis becomes unfit, for example by
// being allowed to evict keys, it only logs a warning: stopping would not prevent the
// evictions.
func watchStore(ctx context.Context, s *store.Store, log *slog.Logger) error {
	unfit := waiting.For(log, "Redis to be fit for exact counts")
	for waiting.Sleep(ctx, recheckEvery) {
		if err := s.Ledger.CheckSettings(ctx); isWrongSetting(err) {
			return err
		}
		if err := s.CheckServers(ctx); isPermanent(err) {
			unfit.Fail(err)
		} else if err == nil {
			unfit.Succeed()
		}
	}
	return nil
}

// sweep applies the retention to the stored data until ctx ends.
func sweep(ctx context.Context, s *store.Store, log *slog.Logger) {
	for pause := time.Duration(0); waiting.Sleep(ctx, pause); {
		again, err := s.Sweep(ctx)
		if err != nil && ctx.Err() == nil {
			log.Warn("the sweep of expired data failed", "cause", err, "retry", sweepRetry)
		}
		if pause = sweepEvery; again || err != nil {
			pause = sweepRetry
		}
	}
}

// audit looks for signs of lost keys until ctx ends, and stores them in Redis,
// where every instance finds them.
func audit(ctx context.Context, s *store.Store, log *slog.Logger) {
	wait := waiting.For(log, "a check for lost keys")
	var stamp ledger.ClusterState
	for waiting.Sleep(ctx, auditEvery) {
		// The settings are saved first, because they tell a new app from one whose keys were
		// evicted.
		err := s.Ledger.SaveSettings(ctx)
		if err == nil {
			err = s.Ledger.SaveEvictions(ctx)
		}
		if err == nil {
			stamp, err = s.Audit(ctx, stamp)
		}
		if err == nil {
			wait.Succeed()
		} else if ctx.Err() == nil {
			wait.Fail(err)
			wait.Pause(ctx)
		}
	}
}
