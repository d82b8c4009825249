// Package aggregator keeps the names under which the first release exported its
// in-memory batch.
//
// Deprecated: No other module can fill or store a batch. To apply records from
// Kafka, use consumer.Serve. To load your own, give a backfill.Loader a Source.
package aggregator

import (
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Batch is records on their way to Redis.
type Batch = change.Batch

// New returns an empty batch that is full at about limit bytes.
func New(l *format.Layout, limit int64) *Batch { return change.NewBatch(l, limit) }
