package caveat

import (
	"context"
	"fmt"

	"github.com/tallymeter/tallymeter/internal/joblog"
)

// jobs are the backfills that have loaded only some of their rows.
func (s *Source) jobs(ctx context.Context, _ Kind) ([]Cause, error) {
	status, err := joblog.New(s.Store.Client, s.Store.Layout).Status(ctx)
	var causes []Cause
	for _, job := range status.Jobs {
		if job.Cursor == nil || job.Complete {
			continue
		}
		c := Cause{Code: BackfillIncomplete, Scope: Scope{Kind: Kind(job.Kind)}}
		c.Message = fmt.Sprintf("The backfill %s has not reached its last row. Run it to the end.", job.Job)
		if c.Scope.Kind == Usage {
			c.Code = ShortHistory
		}
		causes = append(causes, c)
	}
	return causes, err
}
