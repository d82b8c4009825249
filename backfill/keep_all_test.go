package backfill_test

import (
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func (r *rig) wantOnlyBlocks() {
	r.Helper()
	for _, key := range r.client.Keys(r.Context(), "*:#[rw]:*").Val() {
		if kind := r.client.Type(r.Context(), key).Val(); kind != "string" {
			r.Fatalf("%q is a %s", key, kind)
		}
	}
}

func TestANewBucketIsWrittenAsABlock(t *testing.T) {
	r := sqliteRig(t)
	r.settings.Keep = "all"
	rows, want := grid(5, 30)
	r.create(rows...)
	r.onScripts(func(send func() error) error {
		err := send()
		if r.client.Exists(t.Context(), r.store().Layout.Prefix(0)+"#unsealed").Val() != 0 {
			t.Error("a bucket was written as a list")
		}
		return err
	})
	r.run(everyJob, result{Rows: 150, Cursor: 150, Complete: true})
	r.wantOnlyBlocks()
	r.wantReadings(want...)
}

func TestVerifyRepairAndClearTakeEachTimeOnItsOwnWhenAllAreKept(t *testing.T) {
	r := sqliteRig(t)
	r.settings.Keep = "all"
	r.create("1, 'a', '2024-01-01 18:00:00', 1", "2, 'a', '2024-01-01 10:00:00', 2", "3, 'a', '2024-01-01 10:00:00', 3", "4, 'a', '2024-01-01', 4")
	r.run(everyJob, result{Rows: 4, Cursor: 4, Complete: true})
	r.stream(`{"site": "a", "time": "2024-01-01T00:00:00Z", "value": 40}`, `{"site": "a", "time": "2024-01-01T11:00:00Z", "value": 5}`)
	r.run(everyJob, result{Rows: 4, Cursor: 4, Complete: true})
	r.wantOnlyBlocks()
	r.verify(everyRow, backfill.Verdict{Checked: 4, Superseded: 2, Disputed: 1})

	r.exec("UPDATE t SET v = 10 WHERE id = 1")
	r.insert("5, 'a', '2024-01-01 12:00:00', 6")
	r.verify(repair, backfill.Verdict{Checked: 5, Missing: 1, Different: 1, Superseded: 2, Disputed: 1, Repaired: 2})
	r.verify(everyRow, backfill.Verdict{Checked: 5, Superseded: 2, Disputed: 1})
	streamed := []string{"a 2024-01-01T00:00:00Z 40", "a 2024-01-01T11:00:00Z 5"}
	r.wantReadings(append(streamed, "a 2024-01-01T10:00:00Z 3", "a 2024-01-01T12:00:00Z 6", "a 2024-01-01T18:00:00Z 10")...)

	r.exec("DELETE FROM t WHERE id <> 2")
	r.run(backfill.RunOptions{Clear: true}, result{Rows: 1, Cursor: 2, Complete: true})
	r.wantReadings(append(streamed, "a 2024-01-01T10:00:00Z 2")...)
}
