package backfill

import (
	"context"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Forget drops the cursor, claims, runs and caveats of each named job, and keeps
// its data. The jobs need not be configured. If one is unknown, none is forgotten.
// A Forget that was cut short can be repeated.
func (l *Loader) Forget(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return setting.Errorf("--job", "is required: name each job to forget; backfill status lists them")
	}
	if err := l.store.Ledger.CheckSettings(ctx); err != nil {
		return err
	}
	sources, err := l.store.Ledger.Sources(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		hasRun, err := l.store.Jobs.HasRun(ctx, name)
		if err != nil {
			return err
		}
		if !hasRun && !slices.Contains(sources, jobs.Source(name)) {
			return setting.Errorf("--job", "Redis knows no job %q, so there is nothing to forget; backfill status lists the jobs", name)
		}
	}
	claimSources := slices.DeleteFunc(sources, func(source string) bool { return !strings.HasPrefix(source, claimsPrefix) })
	for _, name := range names {
		// The job may not be configured, so it gets the default retries.
		j := &job{name: name, logger: l.logger.With("job", name)}
		j.retry = retry.Policy{Retries: DefaultJob().Retries, Logger: j.logger}
		if err := j.retry.Do(ctx, func() error { return l.forget(ctx, name, claimSources) }); err != nil {
			return j.wrapError(err)
		}
		if configured := l.jobs[name]; configured != nil && configured.settings.Enabled {
			j.logger.Warn("the job is still configured and enabled, so answers say that it has never completed: remove or disable it, and restart the consumers")
		}
	}
	return nil
}

func (l *Loader) forget(ctx context.Context, name string, claimSources []string) error {
	stored, err := l.store.Ledger.Positions(ctx, append([]string{jobs.Source(name)}, claimSources...)...)
	if err != nil {
		return err
	}
	moves := []ledger.Move{removal(jobs.Source(name), stored[0])}
	hasClaims := false
	for i, source := range claimSources {
		move := ledger.Move{Source: source, From: stored[i+1]}
		for shard, text := range move.From {
			claims, err := parseClaims(shard, text)
			if err != nil {
				return err
			}
			others := slices.DeleteFunc(claims, func(c claim) bool { return c.Job == name })
			hasClaims = hasClaims || len(others) < len(claims)
			move.To = append(move.To, formatClaims(others))
		}
		moves = append(moves, move)
	}
	hasFiles, err := l.retireFiles(ctx, name, stored[0])
	if err != nil {
		return err
	}
	if hasClaims && !hasFiles {
		if err := l.markForgotten(ctx, name, stored[0]); err != nil {
			return err
		}
	}
	if err := l.keepTables(ctx, name, stored[0]); err != nil {
		return err
	}
	if err := l.move(ctx, moves...); err != nil {
		return err
	}
	if err := l.dropRejections(ctx, name); err != nil {
		return err
	}
	return l.store.Jobs.Forget(ctx, name)
}

// dropRejections ends the caveats about the rows that some jobs have rejected.
func (l *Loader) dropRejections(ctx context.Context, names ...string) error {
	omissions, err := l.store.Ledger.Omissions(ctx)
	for _, o := range omissions {
		if err == nil && slices.ContainsFunc(names, func(name string) bool { return o.Source == jobs.Source(name) }) {
			err = l.store.Ledger.RemoveOmission(ctx, o)
		}
	}
	return err
}

// markForgotten keeps a usage job that stays in a configuration from counting its rows again.
func (l *Loader) markForgotten(ctx context.Context, name string, stored []string) error {
	positions, err := jobs.ParsePositions(stored)
	counted := slices.IndexFunc(positions, hasCounted)
	if err != nil || counted < 0 {
		return err
	}
	origins, err := l.store.Jobs.Origins(ctx)
	if err != nil {
		return err
	}
	origin := origins[name]
	origin.Forgotten = definingPart(positions[counted].Definition, "table")
	return l.store.Jobs.SetOrigin(ctx, name, origin)
}
