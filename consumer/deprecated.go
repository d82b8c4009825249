package consumer

import (
	"context"

	"github.com/tallymeter/tallymeter/internal/ingest"
)

// Options are what Run works with.
//
// Deprecated: No other module can fill them in. Use [Config].
type Options = ingest.Options

// Run consumes until ctx ends.
//
// Deprecated: Use [Serve].
func Run(ctx context.Context, o Options) error { return ingest.Run(ctx, o) }
