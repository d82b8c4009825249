package backfill

import (
	"cmp"
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// Redis does not store where a reading came from. It stores which jobs and tables have
// loaded any, so that a search for extra readings can be sure that it has read them all.

// beginWriting is called before a job writes readings. It ends any prune that is under way.
func (j *job) beginWriting(ctx context.Context, s *ledgerState, about rows.Description) error {
	l := j.loader
	if err := l.store.Erases.Ready(ctx); err != nil {
		return err
	}
	if err := l.store.Jobs.AddWriter(ctx, j.name); err != nil {
		return err
	}
	// The stored positions may be the only sign of a table that the first release has read.
	own := j.table(about)
	tables, err := tablesOf(j.name, s.stored)
	for _, t := range append(slices.DeleteFunc(tables, func(t jobs.Table) bool { return t.Hash == own.Hash }), own) {
		err = cmp.Or(err, l.store.Jobs.AddTable(ctx, t))
	}
	if err != nil {
		return err
	}
	tokens, err := l.store.Ledger.Positions(ctx, jobs.PruneSource)
	if err != nil || slices.Max(tokens[0]) == "" {
		return err
	}
	return l.move(ctx, removal(jobs.PruneSource, tokens[0]))
}

// keepTables is called before a job's positions are dropped while its readings stay.
func (l *Loader) keepTables(ctx context.Context, job string, stored []string) error {
	writers, err := l.store.Jobs.Writers(ctx)
	if err != nil || !slices.Contains(writers, job) {
		return err
	}
	tables, err := tablesOf(job, stored)
	for _, t := range tables {
		err = cmp.Or(err, l.store.Jobs.AddTable(ctx, t))
	}
	return err
}

func (j *job) table(about rows.Description) jobs.Table {
	return jobs.Table{Job: j.name, Hash: definingPart(j.definition(about), "table"), Name: about.Identity, File: about.File}
}

// tablesOf returns the tables in which a job's stored positions were reached.
func tablesOf(job string, stored []string) (tables []jobs.Table, err error) {
	positions, err := jobs.ParsePositions(stored)
	for _, p := range positions {
		if t := (jobs.Table{Job: job, Hash: definingPart(p.Definition, "table")}); p.Cursor != rowid.None && !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables, err
}

// checkAllAreRead refuses, in the name of a flag, unless the tables that were read are those
// of every job that may have readings in Redis. It returns those jobs' stored positions.
func (l *Loader) checkAllAreRead(ctx context.Context, flag string, read []jobs.Table) (stored [][]string, err error) {
	const why = "must read everything that has ever loaded readings, since Redis does not know where a reading came from. "
	writers, err := l.jobsWithReadings(ctx)
	if err != nil {
		return nil, err
	}
	sources := []string{jobs.ClearSource}
	for _, name := range writers {
		sources = append(sources, jobs.Source(name))
		switch {
		case slices.ContainsFunc(read, func(t jobs.Table) bool { return t.Job == name }):
		case l.jobs[name] != nil:
			return nil, setting.Errorf(flag, why+"The job %q is disabled or not named: name each readings job with --job", name)
		default:
			return nil, setting.Errorf(flag, why+"The job %q is not in this configuration: add it, or give up its readings with backfill --clear --force", name)
		}
	}
	if stored, err = l.store.Ledger.Positions(ctx, sources...); err != nil {
		return nil, err
	}
	tables, err := l.store.Jobs.Tables(ctx)
	slices.SortStableFunc(tables, func(a, b jobs.Table) int { return cmp.Compare(b.Name, a.Name) }) // those without a name come last
	for i, name := range writers {
		more, parseErr := tablesOf(name, stored[i+1])
		tables, err = append(tables, more...), cmp.Or(err, parseErr)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		if !slices.ContainsFunc(read, func(r jobs.Table) bool { return r.Hash == t.Hash && (t.File == "" || r.File == t.File) }) {
			what := cmp.Or(t.Name, "another table")
			if t.File != "" {
				what += " in " + t.File
			}
			return nil, setting.Errorf(flag, why+"The job %q once read %s, which no job reads now: add a job for it, or give up its readings with backfill --clear", t.Job, what)
		}
	}
	return stored, nil
}
