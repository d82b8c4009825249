package store

import (
	"context"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// PruneReadings removes some of the readings that backfills wrote to a shard, as Rewriter.Prune describes.
func (s *Store) PruneReadings(ctx context.Context, shard int, extra []readings.Lookup, guard ledger.Move) error {
	return s.rewriter.Prune(ctx, shard, extra, guard)
}
