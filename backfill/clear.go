package backfill

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/setting"
)

// mendClearMarks refuses shards that are being cleared, or that went back to
// before a clear and so hold readings that it removed. A shard that has lost
// every job's readings along with its mark is as good as cleared: for that, it
// returns the marks that the next flush should leave, and otherwise nil.
func (l *Loader) mendClearMarks(ctx context.Context, marks []string) ([]string, error) {
	barred := givenUp{errors.New("a --clear is under way, was cut short, or was partly undone by Redis: wait for it, or run backfill --clear again")}
	distinct := slices.Compact(slices.Sorted(slices.Values(marks)))
	mark := distinct[len(distinct)-1] // joblog.MarkClearing sorts after joblog.MarkCleared
	switch {
	case strings.HasPrefix(mark, joblog.MarkClearing):
		return nil, barred
	case len(distinct) == 1:
		return nil, nil
	case len(distinct) > 2 || distinct[0] != "":
		return nil, barred
	}
	writers, err := l.writers(ctx)
	if err != nil {
		return nil, err
	}
	// The marks are read again with the positions, since a rival may be mending them.
	sources := []string{joblog.ClearSource}
	for _, name := range writers {
		sources = append(sources, joblog.Source(name))
	}
	stored, err := l.store.Ledger.Positions(ctx, sources...)
	if err != nil {
		return nil, err
	}
	for _, positions := range stored[1:] {
		for shard, position := range positions {
			if position != "" && stored[0][shard] == "" {
				return nil, barred
			}
		}
	}
	return slices.Repeat([]string{mark}, len(marks)), nil
}

// clear removes every reading that a backfill wrote, and forgets the cursors
// of the readings jobs. running is the jobs that will load again.
func (l *Loader) clear(ctx context.Context, running []*openJob, force bool) error {
	j := running[0]
	return j.retry(ctx, func() error {
		writers, err := l.writers(ctx)
		if err != nil {
			return err
		}
		for _, name := range writers {
			switch {
			case slices.ContainsFunc(running, func(j *openJob) bool { return j.name == name }):
			case l.jobs[name] != nil:
				return setting.Errorf("--clear", "would also wipe the readings of the job %q, which is not being run: name each readings job with --job", name)
			case !force:
				return setting.Errorf("--clear", "would also wipe the readings of the job %q, which is not in this configuration: add it, or give them up with --force", name)
			}
		}
		l.logger.Info("removing every reading that a backfill wrote")
		if err := l.wipe(ctx); err != nil {
			if ctx.Err() != nil {
				l.logger.Warn("the clear was cut short: run backfill --clear again, or readings jobs will be refused")
			}
			return err
		}
		for _, name := range writers {
			if l.jobs[name] == nil {
				err = errors.Join(err, l.store.Jobs.RemoveWriter(ctx, name))
			}
		}
		return err
	})
}

// writers returns the jobs that may have readings in Redis. It asks the ledgers
// too, since a cluster can lose the job log alone.
func (l *Loader) writers(ctx context.Context) ([]string, error) {
	names, err := l.store.Jobs.Writers(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(l.jobs)) {
		if l.jobs[name].isUsage() {
			names = slices.DeleteFunc(names, func(n string) bool { return n == name })
			continue
		}
		stored, err := l.store.Ledger.Positions(ctx, joblog.Source(name))
		if err != nil {
			return nil, err
		}
		if slices.Max(stored[0]) != "" {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (l *Loader) wipe(ctx context.Context) error {
	s, token := l.store, rand.Text()[:16]
	everywhere := func(position string) []string { return slices.Repeat([]string{position}, s.Layout.Shards) }

	old, err := s.Ledger.Positions(ctx, joblog.ClearSource)
	if err != nil {
		return err
	}
	marks := everywhere(joblog.MarkClearing + token)
	if err := l.move(ctx, ledger.Move{Source: joblog.ClearSource, From: old[0], To: marks}); err != nil {
		return err
	}
	steps := 0
	for shard := range marks {
		err := s.ClearReadings(ctx, shard, func() ledger.Move {
			from := slices.Clone(marks)
			steps++
			marks[shard] = joblog.MarkClearing + token + " " + strconv.Itoa(steps)
			return ledger.Move{Source: joblog.ClearSource, From: from, To: marks}
		})
		if err != nil {
			return err
		}
	}

	// A job may have made its first write just before the mark was set.
	jobs, err := l.writers(ctx)
	if err != nil {
		return err
	}
	// The load that follows rejects again the rows that are still bad.
	if err := l.dropRejections(ctx, jobs...); err != nil {
		return err
	}
	moves := []ledger.Move{{Source: joblog.ClearSource, From: marks, To: everywhere(joblog.MarkCleared + token)}}
	for _, name := range jobs {
		stored, err := s.Ledger.Positions(ctx, joblog.Source(name))
		if err != nil {
			return err
		}
		moves = append(moves, ledger.Move{Source: joblog.Source(name), From: stored[0], To: everywhere("")})
	}
	return l.move(ctx, moves...)
}
