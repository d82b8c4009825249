package store

import (
	"context"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/usage"
)

func (s *Store) purger() usage.Purger { return usage.Purger{Reader: s.Usage, Ledger: s.Ledger} }

// PurgeKeys removes all that is stored of some usage keys, as usage.Purger.Keys describes.
func (s *Store) PurgeKeys(ctx context.Context, category string, match func(key string) bool) (int, error) {
	return s.purger().Keys(ctx, category, match)
}

// PurgeServices frees the places of some services and envs, as usage.Purger.Origins describes.
func (s *Store) PurgeServices(ctx context.Context, category string, match func(usage.Origin) bool) (int, error) {
	return s.purger().Origins(ctx, category, match)
}

// PurgeIDs forgets the records' IDs, if no consumer with a window has run since a time.
func (s *Store) PurgeIDs(ctx context.Context, since time.Time) error {
	return s.purger().IDs(ctx, since)
}
