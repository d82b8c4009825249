package backfill

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// A table's identity is its name and its database's name, so that a job survives a
// new host. Two tables can share that, as 2025/log.db and 2026/log.db do, or a
// log before and after it is rotated. Their origins tell them apart.

// origin returns the origin of the run's source, as it is now.
func (r *run) origin() jobs.Origin {
	s := r.source
	return jobs.Origin{File: s.File, FirstID: s.FirstID, FirstTime: s.FirstTime, TimeColumn: s.TimeColumn, FirstRow: s.FirstRow}
}

// sameFirstID reports whether two origins describe the same cell of a first row.
func sameFirstID(a, b jobs.Origin) bool {
	return a.FirstID != nil && b.FirstID != nil && a.FirstID.Cmp(b.FirstID) == 0 && a.TimeColumn == b.TimeColumn
}

// areDifferentTables reports whether two origins are certainly different tables, and
// not one table that has moved.
func areDifferentTables(a, b jobs.Origin) bool {
	if sameFirstID(a, b) && a.FirstTime != b.FirstTime {
		return true
	}
	if a.File == b.File || a.File == "" || b.File == "" {
		return false
	}
	first, errA := os.Stat(a.File)
	second, errB := os.Stat(b.File)
	return errA == nil && errB == nil && !os.SameFile(first, second)
}

// mayBeCopies reports whether two tables begin with the same row.
func mayBeCopies(a, b jobs.Origin) bool { return a.FirstRow != 0 && a.FirstRow == b.FirstRow }

// changeOfOrigin says why the table may not be the one that the job has read, or returns "".
func (j *job) changeOfOrigin(was, is jobs.Origin) string {
	switch {
	case was.File != is.File:
		return fmt.Sprintf("it read the file %s, and now reads %s", was.File, is.File)
	case sameFirstID(was, is) && was.FirstTime != is.FirstTime:
		return fmt.Sprintf("the row with the ID %v had the time %q, and now has %q", is.FirstID, was.FirstTime, is.FirstTime)
	case was.FirstID != nil && is.FirstID != nil && is.FirstID.Cmp(was.FirstID) < 0 && j.ids.First.Less(rowid.FromBig(was.FirstID, rowid.Min)):
		return fmt.Sprintf("the table began at the ID %v, and now begins at %v", was.FirstID, is.FirstID)
	}
	return ""
}

// checkOrigin keeps a cursor from being used on another table. It refuses a usage
// job, and has a readings job start again. It returns the origins of all jobs.
func (r *run) checkOrigin(ctx context.Context, s *ledgerState) (map[string]jobs.Origin, error) {
	j, is := r.job, r.origin()
	origins, err := j.loader.store.Jobs.Origins(ctx)
	if err != nil {
		return nil, err
	}
	was, known := origins[j.name]
	counted := j.isUsage() && slices.ContainsFunc(s.positions, hasCounted)
	switch change := j.changeOfOrigin(was, is); {
	case was.Forgotten != "":
		// A job that is forgotten during a run must not start again on that run's --force.
		if j.isUsage() && was.Forgotten == definingPart(j.definition(r.source), "table") && !areDifferentTables(was, is) && (!r.options.Force || r.passedChecks) {
			return nil, j.refuse("table", "the job was forgotten after it had counted uses from %s, so it would count them again from the first row: "+
				"remove it from the configuration, or use --force if its start_id leaves out what it counted", r.source.Identity)
		}
	case !known || change == "" || s.highest() == rowid.None:
	case counted && !r.options.Force:
		return nil, j.refuse("dsn", "may not lead to the table whose rows the job has counted up to ID %v: %s. Another table's rows up to that ID would be skipped, "+
			"so give it a job of its own. If this is the same table and it has only moved, say so once with --force", s.highest(), change)
	case counted:
		j.logger.Warn("--force takes this for the same table, so the job goes on from its cursor", "change", change)
	default:
		j.logger.Info("this may be another table, so the job loads every row again; what it loaded before stays until --clear", "change", change)
		// Drop the cursor first. Once the new origin is stored, nothing would show that the cursor is another table's.
		reset := removal(s.name, s.stored)
		if err := j.loader.move(ctx, reset); err != nil {
			return nil, err
		}
		s.stored, s.positions = reset.To, slices.Repeat([]jobs.Position{{Cursor: rowid.None}}, len(s.stored))
	}
	is.EarliestID = is.FirstID
	if known && s.highest() != rowid.None {
		if is.FirstID == nil {
			// A table that has been emptied is compared with its old first row when it has rows again.
			is.FirstID, is.FirstTime, is.FirstRow = was.FirstID, was.FirstTime, was.FirstRow
		}
		is.EarliestID, is.LostRows = cmp.Or(was.EarliestID, is.FirstID), cmp.Or(r.goneRows(s, was), was.LostRows)
		is.CursorPastEnd, is.LateRows = was.CursorPastEnd, was.LateRows
	}
	origins[j.name] = is
	return origins, j.loader.store.Jobs.SetOrigin(ctx, j.name, is)
}

// goneRows returns the IDs that one shard has and another lacks, and that have
// since left the start of the table. It returns nil if there are none.
func (r *run) goneRows(s *ledgerState, was jobs.Origin) *jobs.LostRows {
	lacking := rowid.Range{First: jobs.Lowest(s.positions).Cursor.Plus(1), Last: s.highest()}
	archived := rowid.Range{First: rowid.FromBig(was.EarliestID, rowid.Max), Last: rowid.FromBig(r.source.FirstID, rowid.Max).Minus(1)}
	gone := lacking.Within(archived).Within(r.job.ids)
	if gone.Empty() {
		return nil
	}
	return &jobs.LostRows{First: gone.First.Big(), Last: gone.Last.Big(), Found: r.job.loader.now().UnixMilli()}
}

// noteOverrun stores that the table ends before the cursor, which flags the job's answers.
// The note outlasts the condition, since rows that were skipped stay skipped.
func (r *run) noteOverrun(ctx context.Context, cursor, lastID rowid.ID) error {
	j := r.job
	j.logger.Warn("the cursor is past the last row; if IDs have started again, new rows are being missed", "cursor", cursor.String())
	return j.editOrigin(ctx, func(o *jobs.Origin) {
		o.CursorPastEnd = &jobs.CursorPastEnd{Cursor: cursor.Big(), LastID: lastID.Big()}
	})
}

func (j *job) editOrigin(ctx context.Context, edit func(*jobs.Origin)) error {
	origins, err := j.loader.store.Jobs.Origins(ctx)
	if err != nil {
		return err
	}
	origin := origins[j.name]
	edit(&origin)
	return j.loader.store.Jobs.SetOrigin(ctx, j.name, origin)
}
