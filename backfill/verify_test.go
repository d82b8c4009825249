package backfill_test

import (
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func TestVerifyTellsEditsFromSupersededRows(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.create(
			"1, 'tie', '2024-01-01', 1", "2, 'tie', '2024-01-01', 2",
			"3, 'late', '2024-01-01 18:00:00', 3", "4, 'late', '2024-01-01 10:00:00', 4",
			"5, 'moved', '2024-01-01 18:00:00', 5", "6, 'edited', '2024-01-01', 6",
		)
		r.run(everyJob, result{Rows: 6, Cursor: 6, Complete: true})
		r.verify(everyRow, backfill.Verdict{Checked: 6, Superseded: 2})

		r.exec("UPDATE t SET v = v * 10 WHERE id IN (1, 6)")
		r.exec("UPDATE t SET at = '2024-01-01 09:00:00' WHERE id = 5")
		r.insert("7, 'new', '2024-01-01', 7", "8, 'new', '2024-01-01', 8")
		r.verify(everyRow, backfill.Verdict{Checked: 8, Missing: 2, Different: 2, Superseded: 2})
		r.wantLog(`msg="a row is different" job=j id=6 site=edited meter="" address="" table="60 at 2024-01-01T00:00:00Z" redis="6 at 2024-01-01T00:00:00Z"`)
		r.verify(repair, backfill.Verdict{Checked: 8, Missing: 2, Different: 2, Superseded: 2, Repaired: 4})
		r.verify(everyRow, backfill.Verdict{Checked: 8, Superseded: 3})
		r.wantReadings("tie 2024-01-01T00:00:00Z 2", "late 2024-01-01T18:00:00Z 3", "moved 2024-01-01T09:00:00Z 5",
			"edited 2024-01-01T00:00:00Z 60", "new 2024-01-01T00:00:00Z 8")
	})
}

func TestRepairOfASampleWritesTheSlotsWinner(t *testing.T) {
	r := sqliteRig(t)
	r.create()
	for id := range 9 {
		r.exec("INSERT INTO t VALUES (" + string(rune('1'+id)) + ", 'a', '2024-01-01', " + string(rune('1'+id)) + ")")
	}
	r.job.Columns.Attributes = []string{"site"}
	for range 5 {
		r.must(r.client.FlushAll(t.Context()).Err())
		r.verify(backfill.VerifyOptions{Sample: 1, Repair: true}, backfill.Verdict{Checked: 1, Missing: 1, Repaired: 1})
		r.wantReadings("a 2024-01-01T00:00:00Z 9 [] [{site a}]")
	}
	r.job.Columns.Attributes = []string{"id"}
	r.verify(repair, backfill.Verdict{Checked: 9, Different: 1, Superseded: 8, Repaired: 1})
	r.wantReadings("a 2024-01-01T00:00:00Z 9 [] [{id 9}]")
}

func TestVerifyWithMoreDifferencesThanMemory(t *testing.T) {
	r := sqliteRig(t)
	rows, want := grid(40, 20)
	r.create(rows...)
	r.config.Memory, r.job.PageSize = 64<<10, 50
	r.exec("UPDATE t SET v = -v")
	r.run(backfill.RunOptions{MaxRows: 500}, result{Rows: 500, Cursor: 500, Complete: false})
	r.exec("UPDATE t SET v = -v")
	r.verify(repair, backfill.Verdict{Checked: 800, Missing: 300, Different: 500, Repaired: 800})
	r.wantReadings(want...)
	r.verify(backfill.VerifyOptions{Sample: 70}, backfill.Verdict{Checked: 70})
}

func TestAnotherJobsRowSupersedes(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-01', 2")
	other := r.job
	r.job.Where, other.Where = "id = 1", "id = 2"
	r.config.Jobs["k"] = other
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.verify(repair, backfill.Verdict{Checked: 1, Superseded: 1})
	r.wantReadings("a 2024-01-01T00:00:00Z 2")
}
