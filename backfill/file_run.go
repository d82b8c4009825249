package backfill

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// fileSource returns the run's source if it is files, or else nil.
func (r *run) fileSource() *fileSource {
	if r.reader == nil {
		return nil
	}
	s, _ := r.reader.Source.(*fileSource)
	return s
}

// checkFiles refuses a run's new files before anything is written, and readies its source for loading.
func (r *run) checkFiles(ctx context.Context) error {
	s := r.fileSource()
	if s == nil {
		return nil
	}
	s.loading, s.force = true, r.options.Force
	if report := r.options.Progress; report != nil {
		r.options.Progress = func(job string, rows int64, _ float64) {
			report(job, rows, min(1, float64(s.bytesDone.Load())/float64(max(1, s.bytesToDo.Load()))))
		}
	}
	return r.job.retry.Do(ctx, func() error { return s.makePlan(ctx) })
}

// finishFiles follows a run, however it has ended.
func (r *run) finishFiles(ctx context.Context, complete bool) error {
	s := r.fileSource()
	if s == nil || r.cursor == rowid.None || !complete && ctx.Err() == nil && !r.madeProgress {
		return nil
	}
	j, ctx := r.job, context.WithoutCancel(ctx)
	return j.retry.Do(ctx, func() error {
		// If Redis went back in time just before the run's first write, it has the rows and not their files.
		stored, err := j.loader.store.Jobs.Files(ctx, j.settings.Kind)
		if err != nil {
			return err
		}
		lost := slices.DeleteFunc(slices.Clone(s.plan.list), func(f jobs.File) bool {
			return !s.plan.isStored || f.Job != j.name || f.Number <= len(stored) && stored[f.Number-1].Job != ""
		})
		if err := j.loader.store.Jobs.AddFiles(ctx, j.settings.Kind, lost); err != nil {
			return err
		}
		if complete && r.result.Rows > 0 && !j.isUsage() && !slices.ContainsFunc(s.plan.list, s.plan.hasOpenRejections) {
			return j.loader.dropRejections(ctx, j.name)
		}
		return nil
	})
}

// hasOpenRejections reports whether a file of the job may have rejected rows that no correction has
// mended. A correction mends them if it has no rejected row, and lacks no more rows than those.
func (p *filePlan) hasOpenRejections(old jobs.File) bool {
	if old.Job != p.job.name || old.State == jobs.Dropped || old.Ended && old.Rejected == 0 {
		return false
	}
	return !p.isCorrected(old, func(f jobs.File) bool { return f.Ended && f.Rejected == 0 && f.Rows >= old.Rows-old.Rejected })
}

// findClearedFiles returns the files that a --clear will not load again, marked as dropped. A job
// that is being run loads the files that match its pattern, or if it has none, those that it had.
func (l *Loader) findClearedFiles(ctx context.Context, runs []*run, force bool) (dropped []jobs.File, err error) {
	list, err := l.store.Jobs.Files(ctx, "readings")
	for _, listed := range list {
		if listed.Job == "" || listed.State == jobs.Dropped {
			continue
		}
		if i := slices.IndexFunc(runs, func(r *run) bool { return r.job.name == listed.Job && r.fileSource() != nil }); i >= 0 {
			s := runs[i].fileSource()
			isKept := func(f jobs.File) bool {
				if s.job.files.pattern == "" {
					return s.plan.isActive(f) && findListed(ctx, f) != nil
				}
				return s.plan.isActive(f) && slices.Contains(s.found, s.plan.holders[f.Number])
			}
			if isKept(listed) {
				continue
			}
			if !force && !listed.IDs().Empty() && !s.plan.isCorrected(listed, isKept) {
				return nil, setting.Errorf("--clear", "would also wipe the readings of %s, which this run would not load again: "+
					"put the file back, or give them up with --force", listed.Path)
			}
		}
		listed.State = jobs.Dropped
		dropped = append(dropped, listed)
	}
	return dropped, err
}

// retireFiles notes how much Redis holds of each file of a job that is about to lose its cursor.
// Files of uses stay known, so that they are never counted again. It reports whether the job has files.
func (l *Loader) retireFiles(ctx context.Context, name string, stored []string) (hasFiles bool, err error) {
	positions, err := jobs.ParsePositions(stored)
	if err != nil {
		return false, err
	}
	for _, kind := range []string{"readings", "usage"} {
		list, err := l.store.Jobs.Files(ctx, kind)
		if err != nil {
			return false, err
		}
		hasFiles = hasFiles || slices.ContainsFunc(list, func(f jobs.File) bool { return f.Job == name })
		list = slices.DeleteFunc(list, func(f jobs.File) bool { return f.Job != name || f.State != "" })
		for i, f := range list {
			switch {
			case kind == "readings":
				list[i].State = jobs.Retired
			case jobs.Highest(positions).Less(f.IDs().First):
				list[i].State = jobs.Dropped
			case jobs.Lowest(positions).Cursor.Less(f.IDs().Last):
				list[i].State = jobs.Retired
			default:
				list[i].State = jobs.Counted
			}
		}
		if err := l.store.Jobs.UpdateFiles(ctx, kind, list); err != nil {
			return false, err
		}
	}
	return hasFiles, nil
}
