package backfill

import (
	"context"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// startSealing seals buckets while a readings job runs, so that Redis stays small also where no
// consumer is running. If finish is told that the run is complete, it seals the run's last
// buckets too, for as long as max_time allows. What it leaves is sealed by the next consumer or run.
func (r *run) startSealing(ctx context.Context) (finish func(complete bool)) {
	if r.job.isUsage() {
		return func(bool) {}
	}
	s := r.job.loader.store
	var sealer sync.WaitGroup
	whileLoading, stop := context.WithCancel(ctx)
	sealer.Go(func() { s.KeepSealing(whileLoading, r.job.logger) })
	return func(complete bool) {
		stop()
		sealer.Wait()
		if !complete {
			return
		}
		if r.maxTime > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, r.began.Add(r.maxTime))
			defer cancel()
		}
		if err := s.Seal(ctx, time.Now().Add(readings.Quiet)); err != nil && ctx.Err() == nil {
			r.job.logger.Warn("every row is loaded, but some buckets are not yet sealed", "cause", err)
		}
	}
}
