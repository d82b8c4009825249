package backfill

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// checkClearMarks takes each shard's mark of the last clear. It refuses a run while
// a clear is under way, or if a shard went back to before a clear and so holds
// readings that the clear removed.
//
// A shard that has lost its mark along with every job's readings is as good as
// cleared. In that case it returns the marks that the next flush should store.
// Otherwise it returns nil.
func (l *Loader) checkClearMarks(ctx context.Context, marks []string) ([]string, error) {
	unfinished := retry.GiveUp(errors.New("a --clear is under way, was cut short, or was partly undone by Redis: wait for it, or run backfill --clear again"))
	distinct := slices.Compact(slices.Sorted(slices.Values(marks)))
	mark := distinct[len(distinct)-1] // jobs.MarkClearing sorts after jobs.MarkCleared
	switch {
	case strings.HasPrefix(mark, jobs.MarkClearing):
		return nil, unfinished
	case len(distinct) == 1:
		return nil, nil
	case len(distinct) > 2 || distinct[0] != "":
		return nil, unfinished
	}
	writers, err := l.jobsWithReadings(ctx)
	if err != nil {
		return nil, err
	}
	// The marks are read again with the positions, since another run may be restoring them.
	sources := []string{jobs.ClearSource}
	for _, name := range writers {
		sources = append(sources, jobs.Source(name))
	}
	stored, err := l.store.Ledger.Positions(ctx, sources...)
	if err != nil {
		return nil, err
	}
	for _, positions := range stored[1:] {
		for shard, position := range positions {
			if position != "" && stored[0][shard] == "" {
				return nil, unfinished
			}
		}
	}
	return slices.Repeat([]string{mark}, len(marks)), nil
}

// clear removes every reading that a backfill wrote, and forgets the cursors
// of the readings jobs. The runs are those that will load again.
func (l *Loader) clear(ctx context.Context, runs []*run, force bool) error {
	return runs[0].job.retry.Do(ctx, func() error {
		writers, err := l.jobsWithReadings(ctx)
		if err != nil {
			return err
		}
		for _, name := range writers {
			switch {
			case slices.ContainsFunc(runs, func(r *run) bool { return r.job.name == name }):
			case l.jobs[name] != nil:
				return setting.Errorf("--clear", "would also wipe the readings of the job %q, which is not being run: name each readings job with --job", name)
			case !force:
				return setting.Errorf("--clear", "would also wipe the readings of the job %q, which is not in this configuration: add it, or give them up with --force", name)
			}
		}
		clearedFiles, err := l.findClearedFiles(ctx, runs, force)
		if err != nil {
			return err
		}
		l.logger.Info("removing every reading that a backfill wrote")
		if err := l.removeReadings(ctx); err != nil {
			if ctx.Err() != nil {
				l.logger.Warn("the clear was cut short: run backfill --clear again, or readings jobs will be refused")
			}
			return err
		}
		err = l.store.Jobs.UpdateFiles(ctx, "readings", clearedFiles)
		for _, name := range writers {
			if l.jobs[name] == nil {
				err = errors.Join(err, l.store.Jobs.RemoveWriter(ctx, name))
			}
		}
		return err
	})
}

// jobsWithReadings returns the jobs that may have readings in Redis. It asks the ledgers
// too, since a cluster can lose the job log alone.
func (l *Loader) jobsWithReadings(ctx context.Context) ([]string, error) {
	names, err := l.store.Jobs.Writers(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(l.jobs)) {
		if l.jobs[name].isUsage() {
			names = slices.DeleteFunc(names, func(n string) bool { return n == name })
			continue
		}
		stored, err := l.store.Ledger.Positions(ctx, jobs.Source(name))
		if err != nil {
			return nil, err
		}
		if slices.Max(stored[0]) != "" {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// removeReadings marks every shard as being cleared, which stops all other runs. It
// then removes the readings, and drops the cursors as it marks the shards cleared.
func (l *Loader) removeReadings(ctx context.Context) error {
	s, token := l.store, rand.Text()[:16]
	everywhere := func(position string) []string { return slices.Repeat([]string{position}, s.Layout.Shards) }

	old, err := s.Ledger.Positions(ctx, jobs.ClearSource)
	if err != nil {
		return err
	}
	marks := everywhere(jobs.MarkClearing + token)
	if err := l.move(ctx, ledger.Move{Source: jobs.ClearSource, From: old[0], To: marks}); err != nil {
		return err
	}
	steps := 0
	for shard := range marks {
		err := s.ClearReadings(ctx, shard, func() ledger.Move {
			from := slices.Clone(marks)
			steps++
			marks[shard] = jobs.MarkClearing + token + " " + strconv.Itoa(steps)
			return ledger.Move{Source: jobs.ClearSource, From: from, To: marks}
		})
		if err != nil {
			return err
		}
	}

	// A job may have made its first write just before the mark was set.
	writers, err := l.jobsWithReadings(ctx)
	if err != nil {
		return err
	}
	// The load that follows rejects again the rows that are still bad.
	if err := l.dropRejections(ctx, writers...); err != nil {
		return err
	}
	if err := s.Jobs.DropTables(ctx); err != nil {
		return err
	}
	moves := []ledger.Move{{Source: jobs.ClearSource, From: marks, To: everywhere(jobs.MarkCleared + token)}}
	for _, name := range writers {
		stored, err := s.Ledger.Positions(ctx, jobs.Source(name))
		if err != nil {
			return err
		}
		moves = append(moves, removal(jobs.Source(name), stored[0]))
	}
	return l.move(ctx, moves...)
}
