package backfill

import (
	"context"
	"slices"
)

// loadErases learns which series are erased, if any of the jobs is for readings. In an app with
// an erase topic, it fails unless a consumer has copied that topic to Redis.
func (l *Loader) loadErases(ctx context.Context, chosen []*job) error {
	first := slices.IndexFunc(chosen, func(j *job) bool { return !j.isUsage() })
	if first < 0 {
		return nil
	}
	return chosen[first].retry.Do(ctx, func() error {
		if _, err := l.store.Erases.Refresh(ctx); err != nil {
			return err
		}
		return l.store.Erases.Ready(ctx)
	})
}
