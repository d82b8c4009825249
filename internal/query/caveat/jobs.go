package caveat

import (
	"context"
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// jobs returns the causes for backfills whose rows are not all in Redis.
func (s *Source) jobs(ctx context.Context, _ Kind) ([]Cause, error) {
	loads, err := s.Store.Jobs.Loads(ctx, s.Jobs)
	if err != nil {
		return nil, err
	}
	causes, err := s.rolledBackJobs(ctx, loads)
	for _, load := range loads {
		c := jobCause(load)
		if gone := load.LostRows; gone != nil {
			lost := c
			lost.ID = NewID("backfill", load.Job, gone.Found)
			lost.Message = fmt.Sprintf("Redis lacks some rows of the backfill %s with the IDs %v to %v, and its table no longer has them.", load.Job, gone.First, gone.Last)
			if gone.First == nil {
				lost.Message = fmt.Sprintf("Redis lacks some rows of the backfill %s, and its table no longer has them.", load.Job)
			}
			causes = append(causes, lost)
		}
		if load.LateRows > 0 {
			late := c
			late.ID = NewID("late", load.Job, load.LateRows)
			late.Message = fmt.Sprintf("The table of the backfill %s has gained rows among those that the job had already read, at least %d, "+
				"and their uses are not counted. To count them, load the table into a new app.", load.Job, load.LateRows)
			causes = append(causes, late)
		}
		if overrun := load.CursorPastEnd; overrun != nil {
			skipped := c
			skipped.ID = NewID("overrun", load.Job, overrun.Cursor, overrun.LastID)
			skipped.Message = fmt.Sprintf("The table of the backfill %s ended at the ID %v when the job had already reached %v. If its last rows were only deleted, "+
				"nothing is missing. If its IDs have started again, the job skips the new rows, so load them with a new job.", load.Job, overrun.LastID, overrun.Cursor)
			causes = append(causes, skipped)
		}
		_, configured := s.Jobs[load.Job]
		wayOut := fmt.Sprintf("Run backfill --job %s to the end. If the job is no longer wanted, remove it from the configuration and run backfill forget --job %[1]s.", load.Job)
		switch {
		case load.Condition == jobs.Lost:
			c.Message = fmt.Sprintf("Redis lacks rows that the backfill %s has loaded, because it lost data or the rows are being loaded afresh. %s", load.Job, wayOut)
		case load.Condition == jobs.Partial:
			c.Message = fmt.Sprintf("The backfill %s has not reached its last row. %s", load.Job, wayOut)
		case load.Condition == jobs.Unloaded && configured:
			c.Message = fmt.Sprintf("The backfill %s is configured, but it has never completed, or Redis has lost its rows. "+
				"Run backfill --job %[1]s to the end, or set backfill.jobs.%[1]s.enabled to false and restart the consumer.", load.Job)
		case load.Missed != nil:
			c.ID = NewID("backfill", load.Job, load.Missed.Started.UnixMicro())
			c.Message = fmt.Sprintf("The scheduled run of the backfill %s at %s did not complete, so the table's new rows may be missing. "+
				"backfill status says why, and the next complete run ends this.", load.Job, s.Store.Layout.Calendar.Time(load.Missed.Started.UnixMilli()).Format(time.RFC3339))
		default:
			continue
		}
		causes = append(causes, c)
	}
	return causes, err
}

// jobCause returns a cause, without a message, that touches what a job can write.
func jobCause(load jobs.Load) Cause {
	c := Cause{Code: BackfillIncomplete, Scope: load.Scope, touchesLastUses: true}
	if c.Scope.Kind == Usage {
		c.Code = ShortHistory
	}
	return c
}
