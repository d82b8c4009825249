package app

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// Status prints the cursor and recent runs of the named jobs, or else of every
// job that is configured or has run. It asks Redis only.
func (b Backfill) Status(ctx context.Context, names []string) error {
	s, err := OpenStore(ctx, b.Config, b.Logger)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }() // nothing was written
	status, err := s.Jobs.Status(ctx)
	if err != nil {
		return err
	}
	byName := map[string]jobs.Job{}
	for name, job := range b.Config.Backfill.Jobs {
		byName[name] = jobs.Job{Job: name, Kind: job.Kind, Runs: []jobs.Run{}}
	}
	for _, job := range status.Jobs {
		byName[job.Job] = job
	}
	all := slices.Sorted(maps.Keys(byName))
	if len(names) == 0 {
		names = all
	}
	if len(names) == 0 {
		b.Logger.Info("no job is configured or has run", "app", b.Config.App)
	}
	for _, name := range names {
		job, known := byName[name]
		if !known {
			return setting.Errorf("--job", "there is no job %q; the jobs are [%s]", name, strings.Join(all, ", "))
		}
		if err := b.print(job, "%s (%s): %s%s", name, job.Kind, describeCursor(job.Cursor, job.ByKey, job.Complete), describeRuns(job.Runs)); err != nil {
			return err
		}
	}
	return nil
}

func describeCursor(cursor *big.Int, byKey, complete bool) string {
	text := "no cursor"
	if cursor != nil && byKey {
		text = "paged by key, " + cursor.String() + " rows read by all runs"
	} else if cursor != nil {
		text = "cursor at ID " + cursor.String()
	}
	if complete {
		return text + ", complete"
	}
	return text + ", not complete"
}

func describeRuns(runs []jobs.Run) string {
	if len(runs) == 0 {
		return "\n  no run yet"
	}
	var lines []byte
	for _, r := range runs {
		lines = fmt.Appendf(lines, "\n  %s  %-8s  ", r.Started.Format(time.RFC3339), r.State)
		switch {
		case r.State == jobs.Started:
			lines = append(lines, "under way"...)
		case r.Finished.IsZero():
			lines = append(lines, "no end recorded"...)
		default:
			lines = fmt.Appendf(lines, "%d rows, %d rejected, in %s", r.Rows, r.Rejected, r.Finished.Sub(r.Started))
		}
		for _, note := range [][2]string{{"IDs", r.Range}, {"error", r.Error}, {"spot check", r.SpotCheck}} {
			if note[1] != "" {
				lines = fmt.Appendf(lines, "; %s: %s", note[0], note[1])
			}
		}
	}
	return string(lines)
}
