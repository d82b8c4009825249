// Package retry decides which failures of a backfill are tried again, and after
// how long. A wrong setting is never retried, and neither is a failure that an
// inner step has already given up on.
package retry

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// maxConflicts is how often in a row a step may find that another writer came
// first. That is not a failure, so it does not use up a Policy's Retries.
const maxConflicts = 30

// Policy is how one job retries.
type Policy struct {
	// Retries is how often a failed step is tried again.
	Retries int
	Logger  *slog.Logger
}

// Do runs step until it succeeds, fails permanently, or has used up its retries.
func (p Policy) Do(ctx context.Context, step func() error) error {
	err := p.DoLong(ctx, func() (bool, error) { return false, step() })
	if err != nil && ctx.Err() != nil {
		return ctx.Err() // each driver reports a cancellation with an error of its own
	}
	return err
}

// DoLong is Do for a long step. Whenever the step made progress before it
// failed, it has all its retries again.
func (p Policy) DoLong(ctx context.Context, step func() (madeProgress bool, err error)) error {
	for failures, conflicts := 0, 0; ; {
		madeProgress, err := step()
		if err == nil || ctx.Err() != nil || isPermanent(err) {
			return err
		}
		if madeProgress {
			failures, conflicts = 0, 0
		}
		var pause time.Duration
		switch {
		case errors.Is(err, ledger.ErrMoved) && conflicts < maxConflicts:
			pause = rand.N(20 * time.Millisecond << min(conflicts, 8))
			conflicts++
			p.Logger.Info("another run has written, or Redis has lost data: going on from what it holds")
		case failures < p.Retries:
			pause = 500 * time.Millisecond << min(failures, 6)
			failures++
			p.Logger.Warn("waiting to try again", "error", err, "retry", failures, "of", p.Retries, "pause", pause)
		default:
			return GiveUp(err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

type givenUp struct{ error }

func (g givenUp) Unwrap() error { return g.error }

// GiveUp marks err so that no Policy retries it.
func GiveUp(err error) error { return givenUp{err} }

// GaveUp reports whether err came from GiveUp, or from a step that used up its retries.
func GaveUp(err error) bool {
	_, found := errors.AsType[givenUp](err)
	return found
}

func isPermanent(err error) bool {
	_, badSource := errors.AsType[*rows.Fault](err)
	_, badSetting := errors.AsType[*setting.Error](err)
	return badSource || badSetting || GaveUp(err) || redisconn.Refused(err)
}
