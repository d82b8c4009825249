package backfill_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

// createChanging makes a table of 20 rows that were changed a minute apart. It returns their readings.
func (r *rig) createChanging() (want []string) {
	timeType := r.dialect("DATETIME", "DATETIME(6)", "TIMESTAMPTZ")
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, site VARCHAR(9), at DATE, v VARCHAR(9), updated_at " + timeType + ")")
	rows, want := grid(20, 1)
	for i := range rows {
		rows[i] += fmt.Sprintf(", '2024-05-01 10:%02d:00'", i)
	}
	r.insert(rows...)
	r.job.Columns.Updated, r.job.OverlapRows, r.job.PageSize = "updated_at", 2, 3
	return want
}

func TestTheNextRunLoadsAnOldRowThatHasChanged(t *testing.T) {
	t.Parallel()
	for name, key := range map[string][]string{"integer": {"id"}, "composite": {"id", "site"}} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, func(r *rig) {
				want := r.createChanging()
				r.pageBy(key...)
				r.runToEnd(everyJob)

				r.exec("UPDATE t SET v = 100, updated_at = '2024-05-02 00:00:00' WHERE id = 1")
				// This change was stamped before the first run, and committed after it.
				r.exec("UPDATE t SET v = 200, updated_at = '2024-05-01 10:18:30' WHERE id = 2")
				r.insert("21, 'new', '2024-01-01', 21, NULL")
				want[0], want[1] = "s0 2024-01-01T00:00:00Z 100", "s1 2024-01-01T00:00:00Z 200"
				// The other three are the overlap: the rows that had changed last.
				if read := r.runToEnd(everyJob); read != 6 {
					r.Errorf("%d rows were read, want 6", read)
				}
				r.wantReadings(append(want, "new 2024-01-01T00:00:00Z 21")...)
				r.wantCaveat(true, "")
			})
		})
	}
}

func TestAChangeIsLoadedDespiteLimitsAFutureStampAndAShardThatGoesBack(t *testing.T) {
	t.Parallel()
	for _, key := range [][]string{{"id"}, {"id", "site"}} {
		r := sqliteRig(t)
		want := r.createChanging()
		r.pageBy(key...)
		r.settings.Shards, r.settings.Format = 2, 1 // so that readings stay in lists
		change := func(id, day int) {
			r.exec(fmt.Sprintf("UPDATE t SET v = %d, updated_at = '2024-06-%02d' WHERE id = %d", 100*day, day, id))
			want[id-1] = fmt.Sprintf("s%d 2024-01-01T00:00:00Z %d", id-1, 100*day)
		}
		r.run(backfill.RunOptions{MaxRows: 10}, result{Rows: 10, Cursor: 10})
		change(1, 1)
		r.runToEnd(everyJob)
		r.wantReadings(want...)

		goBack := r.saveShard(1)
		for id := 1; id <= 8; id++ {
			change(id, 1+id)
		}
		r.runToEnd(backfill.RunOptions{MaxRows: 2})
		r.wantReadings(want...)
		goBack()
		if r.status().Complete {
			t.Errorf("%v: a shard lacks changes, and the status says complete", key)
		}
		r.runToEnd(everyJob)
		r.wantReadings(want...)

		r.exec("UPDATE t SET updated_at = '2999-01-01' WHERE id > 15")
		r.runToEnd(everyJob)
		change(9, 20)
		r.runToEnd(everyJob)
		r.wantReadings(want...)
	}
}

// saveShard returns a function that takes a shard's readings and its ledger back to their present state.
func (r *rig) saveShard(shard int) (restore func()) {
	ctx, prefix := r.Context(), r.store().Layout.Prefix(shard)
	restoreLedger, lists := r.saveLedger(shard), map[string][]string{}
	for _, key := range r.client.Keys(ctx, "*").Val() {
		if strings.HasPrefix(key, prefix) && r.client.Type(ctx, key).Val() == "list" {
			lists[key] = r.client.LRange(ctx, key, 0, -1).Val()
		}
	}
	return func() {
		restoreLedger()
		for key, elements := range lists {
			r.must(r.client.Del(ctx, key).Err())
			r.must(r.client.RPush(ctx, key, elements).Err())
		}
	}
}
