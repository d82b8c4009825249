package backfill

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/rowid"
)

// A table's identity is its name and its database's, so that a job survives a
// new host. Two tables can share that, as 2025/log.db and 2026/log.db do, or a
// log before and after it is rotated. Their origins tell them apart.

// sameFirstID reports whether two origins describe the same cell of a first row.
func sameFirstID(a, b joblog.Origin) bool {
	return a.FirstID != nil && b.FirstID != nil && a.FirstID.Cmp(b.FirstID) == 0 && a.TimeColumn == b.TimeColumn
}

// areDifferentTables is true only if neither origin can be the other after a move.
func areDifferentTables(a, b joblog.Origin) bool {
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
func mayBeCopies(a, b joblog.Origin) bool { return a.FirstRow != 0 && a.FirstRow == b.FirstRow }

// changeOfOrigin says why the table may not be the one that the job has read, or returns "".
func (j *openJob) changeOfOrigin(was joblog.Origin) string {
	is := j.origin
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
func (r *run) checkOrigin(ctx context.Context, s *start) (map[string]joblog.Origin, error) {
	origins, err := r.loader.store.Jobs.Origins(ctx)
	if err != nil {
		return nil, err
	}
	was, known := origins[r.name]
	counted := r.isUsage() && slices.ContainsFunc(s.positions, hasCounted)
	switch change := r.changeOfOrigin(was); {
	case was.Forgotten != "":
		// A job that is forgotten during a run must not start again on that run's --force.
		if r.isUsage() && was.Forgotten == definingPart(r.definition(), "table") && !areDifferentTables(was, r.origin) && (!r.options.Force || r.hasBegun) {
			return nil, r.refuse("table", "the job was forgotten after it had counted uses from %s, so it would count them again from the first row: "+
				"remove it from the configuration, or use --force if its start_id leaves out what it counted", r.identity)
		}
	case !known || change == "" || s.highest() == rowid.None:
	case counted && !r.options.Force:
		return nil, r.refuse("dsn", "may not lead to the table whose rows the job has counted up to ID %v: %s. Another table's rows up to that ID would be skipped, "+
			"so give it a job of its own. If this is the same table and it has only moved, say so once with --force", s.highest(), change)
	case counted:
		r.logger.Warn("--force takes this for the same table, so the job goes on from its cursor", "change", change)
	default:
		r.logger.Info("this may be another table, so the job loads every row again; what it loaded before stays until --clear", "change", change)
		// The cursor goes first. With the new origin stored, nothing would show that it is another table's.
		reset := ledger.Move{Source: s.source, From: s.stored, To: make([]string, len(s.stored))}
		if err := r.loader.move(ctx, reset); err != nil {
			return nil, err
		}
		s.stored, s.positions = reset.To, slices.Repeat([]joblog.Position{{Cursor: rowid.None}}, len(s.stored))
	}
	is := r.origin
	is.EarliestID = is.FirstID
	if known && s.highest() != rowid.None {
		if is.FirstID == nil {
			// A table that has been emptied is compared with its old first row when it has rows again.
			is.FirstID, is.FirstTime, is.FirstRow = was.FirstID, was.FirstTime, was.FirstRow
		}
		is.EarliestID, is.Gone = cmp.Or(was.EarliestID, is.FirstID), cmp.Or(r.goneRows(s, was), was.Gone)
	}
	origins[r.name] = is
	return origins, r.loader.store.Jobs.SetOrigin(ctx, r.name, is)
}

// goneRows returns the IDs that one shard has and another lacks, and that have
// since left the start of the table. It returns nil if there are none.
func (r *run) goneRows(s *start, was joblog.Origin) *joblog.Gone {
	lacking := rowid.Range{First: joblog.Lowest(s.positions).Cursor.Plus(1), Last: s.highest()}
	archived := rowid.Range{First: rowid.FromBig(was.EarliestID, rowid.Max), Last: rowid.FromBig(r.origin.FirstID, rowid.Max).Minus(1)}
	gone := lacking.Within(archived).Within(r.ids)
	if gone.Empty() {
		return nil
	}
	return &joblog.Gone{First: gone.First.Big(), Last: gone.Last.Big(), Found: r.loader.now().UnixMilli()}
}

func hasCounted(p joblog.Position) bool {
	return p.Cursor != rowid.None && !parseDivide(p.Detail).countedNothing()
}
