package caveat

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// rolledBackJobs are the backfills that look complete, but whose later runs Redis may have lost.
func (s *Source) rolledBackJobs(ctx context.Context, loads []jobs.Load) ([]Cause, error) {
	if len(loads) == 0 {
		return nil, nil
	}
	rollbacks, err := s.Store.Ledger.Rollbacks().All(ctx)
	if err != nil || len(rollbacks) == 0 {
		return nil, err
	}
	latest := slices.Max(slices.Collect(maps.Values(rollbacks)))
	var causes []Cause
	for _, load := range loads {
		if load.MayLackRowsAfter(latest) {
			c := jobCause(load)
			c.ID = NewID("rollback", load.Job, latest)
			c.Message = fmt.Sprintf("A consumer saw at %s that Redis had gone back in time, so it may lack the latest rows that the backfill %s had loaded. "+
				"Run backfill --job %[2]s to the end.", s.Store.Layout.Calendar.Time(latest).Format(time.RFC3339), load.Job)
			causes = append(causes, c)
		}
	}
	return causes, nil
}
