package backfill_test

import (
	"testing"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

func TestACursorPastTheLastRowIsFlaggedIfRowsMayBeSkipped(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "9, 'a', '2024-01-02', 1")
	r.run(everyJob, result{Rows: 2, Cursor: 9, Complete: true})
	r.exec("DELETE FROM t")
	r.run(everyJob, result{Cursor: 9, Complete: true})
	r.wantCaveat(true, "")

	// The overlap covers the whole table, so no row is skipped.
	r.insert("2, 'a', '2024-02-02', 100", "3, 'a', '2024-02-03', 100")
	r.run(everyJob, result{Rows: 2, Cursor: 9, Complete: true})
	r.wantCaveat(true, "")

	r.job.OverlapRows = 0
	r.insert("4, 'a', '2024-02-04', 100")
	r.run(everyJob, result{Cursor: 9, Complete: true})
	r.wantCaveat(true, "ended at the ID 4")
	_, err := r.caveats(true).Acknowledge(t.Context(), []string{caveat.BackfillIncomplete})
	r.must(err)
	r.run(everyJob, result{Cursor: 9, Complete: true})
	r.wantCaveat(true, "")

	r.insert("5, 'a', '2024-02-05', 100")
	r.run(everyJob, result{Cursor: 9, Complete: true})
	r.insert("10, 'a', '2024-02-10', 100")
	r.run(everyJob, result{Rows: 1, Cursor: 10, Complete: true})
	r.wantCaveat(true, "ended at the ID 5")
}

func TestABadRowThatIsCommittedLateIsFlaggedOnce(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	acknowledge := func(site string) {
		t.Helper()
		ended, err := r.caveats(true).Acknowledge(t.Context(), []string{caveat.RecordsRejected})
		if err != nil || len(ended) != 1 || ended[0].Scope.Site != site {
			t.Fatalf("acknowledging ended %+v, %v; want one cause for the site %s", ended, err, site)
		}
	}
	r.create("1, 'early', '2024-01-01', NULL", "3, 'good', '2024-01-01', 1")
	r.run(everyJob, result{Rows: 2, Rejected: 1, Cursor: 3, Complete: true})
	acknowledge("early")

	r.insert("2, 'late', '2024-01-01', NULL")
	r.run(everyJob, result{Rows: 3, Rejected: 2, Cursor: 3, Complete: true})
	acknowledge("late")

	r.run(everyJob, result{Rows: 3, Rejected: 2, Cursor: 3, Complete: true})
	if causes, err := r.caveats(true).All(t.Context()); err != nil || len(causes) > 0 {
		t.Errorf("reading the overlap again gave the causes %+v, %v", causes, err)
	}
}
