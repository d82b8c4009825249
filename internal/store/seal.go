package store

import (
	"context"
	"log/slog"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const sealEvery = time.Second

// Seal compresses the buckets of readings that are due at a time. It changes no answer, so any
// number of programs may call it at any moment. It does nothing in format 1.
func (s *Store) Seal(ctx context.Context, now time.Time) error {
	if s.Ledger.Format() < 2 {
		return nil
	}
	return s.rewriter.SealDue(ctx, now)
}

// KeepSealing seals buckets as they fall due, until ctx ends.
func (s *Store) KeepSealing(ctx context.Context, log *slog.Logger) {
	wait := waiting.For(log, "buckets to be sealed")
	for waiting.Sleep(ctx, sealEvery) {
		if err := s.Seal(ctx, time.Now()); err == nil {
			wait.Succeed()
		} else if ctx.Err() == nil {
			wait.Fail(err)
			wait.Pause(ctx)
		}
	}
}
