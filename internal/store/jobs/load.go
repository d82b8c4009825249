package jobs

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/schema"
)

// Condition says whether Redis holds a job's rows.
type Condition int

// The conditions of a job.
const (
	// Loaded says that every shard has the rows up to the table's end, as a run last saw it.
	Loaded Condition = iota
	// Extending says that the job was Loaded, and a run is adding the rows that are new.
	Extending
	// Unloaded says that Redis holds no sign of the job's rows.
	Unloaded
	// Partial says that some shard has not reached the table's end.
	Partial
	// Lost says that some shard lacks rows which a run has loaded.
	Lost
)

// Load is what Redis holds of one job.
type Load struct {
	Job string
	// Scope is the data to which the job's rows can belong.
	Scope     change.Scope
	Condition Condition
	// Missed is the latest scheduled run that fell short, if none has completed
	// since and the job may have had new rows to load.
	Missed        *Run
	LostRows      *LostRows
	CursorPastEnd *CursorPastEnd
	LateRows      int64

	lowest  Position
	highest rowid.ID
	runs    []Run // newest first
}

// ReleaseMayHaveRejected is false if the job's log of runs is whole, and shows no row that the first release rejected.
func (load Load) ReleaseMayHaveRejected() bool {
	return len(load.runs) >= keptRuns || slices.ContainsFunc(load.runs, func(run Run) bool {
		return run.Details == Details{} && (run.Rejected > 0 || run.State == Started)
	})
}

// ScopeOf returns the data that a job can write. before is the job's cutoff in Unix
// milliseconds, or math.MaxInt64 if it has none.
func ScopeOf(kind, categoryColumn string, before int64) change.Scope {
	scope := change.Scope{Kind: change.Kind(kind)}
	if scope.Kind == change.Usage && categoryColumn == "" {
		scope.Category = schema.DefaultCategory
	}
	if before != math.MaxInt64 {
		scope.Until = before - 1
	}
	return scope
}

// Loads returns the configured jobs and those that have run, by name. It takes
// one round trip if there are none, and otherwise two, or three during a scheduled run.
func (l *Log) Loads(ctx context.Context, configured map[string]change.Scope) ([]Load, error) {
	p := l.client.Pipeline()
	kinds, writers := p.HGetAll(ctx, l.jobsKey()), p.SMembers(ctx, l.writersKey())
	storedOrigins := p.HGetAll(ctx, l.originsKey())
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	origins, err := l.parseOrigins(storedOrigins.Val())
	if err != nil {
		return nil, err
	}
	scopes := map[string]change.Scope{}
	for name, kind := range kinds.Val() {
		scopes[name] = change.Scope{Kind: change.Kind(kind)}
	}
	maps.Copy(scopes, configured)
	if len(scopes) == 0 {
		return nil, nil
	}
	loads, racing, err := l.readLoads(ctx, scopes)
	if racing {
		// A cluster's nodes answer in any order, so the positions may be older than the runs.
		loads, _, err = l.readLoads(ctx, scopes)
	}
	for i := range loads {
		load := &loads[i]
		if _, isConfigured := configured[load.Job]; !isConfigured {
			load.takeScopeFromRuns()
			if load.Scope.Kind == change.Readings && load.highest == rowid.None && load.Condition == Lost && !slices.Contains(writers.Val(), load.Job) {
				load.Condition = Unloaded // a --clear has removed its readings on purpose
				continue
			}
		}
		load.LostRows, load.CursorPastEnd = origins[load.Job].LostRows, origins[load.Job].CursorPastEnd
		load.LateRows = origins[load.Job].LateRows
		if err := l.findMissedRun(ctx, load); err != nil {
			return nil, err
		}
	}
	return loads, err
}

// readLoads also reports whether a job looks Lost just as a run of it is ending.
func (l *Log) readLoads(ctx context.Context, scopes map[string]change.Scope) (loads []Load, racing bool, err error) {
	names := slices.Sorted(maps.Keys(scopes))
	p, sources := l.client.Pipeline(), []string{ClearSource}
	runs, extending := make([]*redis.StringSliceCmd, len(names)), make([]*redis.StringCmd, len(names))
	for i, name := range names {
		sources = append(sources, Source(name))
		runs[i] = p.ZRangeArgs(ctx, redis.ZRangeArgs{Key: l.runsKey(name), Start: 0, Stop: -1, Rev: true})
	}
	results := ledger.New(l.client, l.layout).QueuePositions(ctx, p, sources...)
	for i, name := range names {
		extending[i] = p.Get(ctx, l.extendingKey(name))
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, false, err
	}
	stored := results()
	clearing := slices.ContainsFunc(stored[0], func(mark string) bool { return strings.HasPrefix(mark, MarkClearing) })
	for i, name := range names {
		positions, err := ParsePositions(stored[i+1])
		if err != nil {
			return nil, false, err
		}
		load := Load{Job: name, Scope: scopes[name], lowest: Lowest(positions), highest: Highest(positions)}
		if load.runs, err = l.parseRuns(name, runs[i].Val()); err != nil {
			return nil, false, err
		}
		isExtending := extending[i].Val() != ""
		load.Condition = conditionOf(positions, load.runs, isExtending)
		racing = racing || load.Condition == Lost && isExtending
		if clearing && load.Scope.Kind == change.Readings && load.Condition != Unloaded {
			load.Condition = Lost
		}
		loads = append(loads, load)
	}
	return loads, racing, nil
}

// conditionOf compares the shards' positions with each other and with the log of runs. If
// Redis has lost either the positions or the log, the other still shows how far the job came.
func conditionOf(positions []Position, runs []Run, extending bool) Condition {
	reached, completed := rowid.None, false
	for _, run := range runs {
		if run.Range != "" {
			continue
		}
		reached = rowid.Higher(reached, rowid.FromBig(run.Cursor, rowid.None))
		completed = run.State == Complete
		if completed {
			break
		}
	}
	lowest := Lowest(positions)
	alike := !slices.ContainsFunc(positions, func(p Position) bool {
		return p.Cursor != lowest.Cursor || p.Definition != lowest.Definition || p.Pass != lowest.Pass
	})
	switch {
	case lowest.Cursor.Less(reached):
		return Lost
	case alike && (lowest.Complete || lowest.Cursor == rowid.None && completed):
		return Loaded
	case alike && lowest.Cursor == rowid.None:
		return Unloaded
	case extending && lowest.Cursor != rowid.None:
		return Extending
	}
	return Partial
}

// takeScopeFromRuns sets the scope from the latest run. It skips runs that were refused,
// because their settings loaded nothing.
func (load *Load) takeScopeFromRuns() {
	for _, run := range load.runs {
		if run.Range == "" && (run.State != Failed || run.Cursor != nil) {
			if run.Details.Scope.Kind == load.Scope.Kind {
				load.Scope = run.Details.Scope
			}
			return
		}
	}
}

func (l *Log) findMissedRun(ctx context.Context, load *Load) error {
	since := load.runs
	if last := slices.IndexFunc(since, func(run Run) bool { return run.Range == "" && run.State == Complete }); last >= 0 {
		if until := load.Scope.Until; until != 0 && until < since[last].Started.UnixMilli() {
			return nil // the job's time had passed, so that run found all its rows
		}
		since = since[:last]
	}
	for i := range since {
		if !since[i].Details.Due {
			continue
		}
		if err := l.markKilled(ctx, load.Job, since[i:i+1]); err != nil {
			return err
		}
		if since[i].State != Started {
			load.Missed = &since[i]
			break
		}
	}
	return nil
}
