package backfill_test

import (
	"context"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func TestB7ARivalThatStopsInTheOverlapLeavesNoLowerRow(t *testing.T) {
	r := sqliteRig(t)
	r.config.Memory, r.job.PageSize, r.job.OverlapRows = 64<<10, 20, 900
	rows, want := grid(1900, 1)
	rows[401], want[0], want[401] = "402, 's0', '2024-01-01', 402", "s0 2024-01-01T00:00:00Z 402", want[1899]
	r.create(rows[:900]...)
	r.run(plain, "900 0 900 true")
	r.insert(rows[900:]...)

	raced := false
	r.run(backfill.RunOptions{Progress: func(_ string, rows int64, _ float64) {
		if rows < 860 || raced {
			return
		}
		raced = true
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		_, err := r.loader().Run(ctx, backfill.RunOptions{Progress: func(_ string, rows int64, _ float64) {
			if rows >= 260 {
				stop()
			}
		}})
		r.must(err)
	}}, "1900 0 1900 true")
	r.holds(want[:1899]...)
}

func TestAShardLostAfterAClearIsLoadedAgain(t *testing.T) {
	r := sqliteRig(t)
	rows, want := grid(40, 1)
	r.create(rows...)
	r.run(backfill.RunOptions{Clear: true}, "40 0 40 true")
	r.dropShard(1)
	r.run(plain, "40 0 40 true")
	r.run(plain, "40 0 40 true")
	r.holds(want...)
}

func TestAShardFromBeforeAClearBarsEveryJob(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(40, 1)
	r.create(rows...)
	r.run(plain, "40 0 40 true")
	const key = "tallymeter:{1}:#ledger"
	old := r.client.HGetAll(t.Context(), key).Val()
	r.run(backfill.RunOptions{Clear: true}, "40 0 40 true")
	r.dropShard(1)
	r.must(r.client.HSet(t.Context(), key, old).Err())
	r.config.Jobs["k"] = r.job
	for _, job := range []string{"k", "j"} {
		_, err := r.loader().Run(t.Context(), backfill.RunOptions{Jobs: []string{job}})
		if !strings.Contains(fmt.Sprint(err), "--clear again") {
			t.Errorf("job %s: %v", job, err)
		}
	}
}

func TestBeforeMayMoveWhileNoRowChangesSides(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-05', 10", "3, 'a', '2024-01-09', 100", "4, 'a', '2024-01-20', 1000")
	r.asUsage()
	r.run(backfill.RunOptions{MaxRows: 2}, "2 0 2 false")
	r.stream(`{"key":"a","time":"2024-01-20","count":1000}`)
	r.refused(plain, "set before to that time")
	r.job.Before = "2024-01-05"
	r.refused(plain, "j.before: has changed")
	r.job.Before = "2024-01-20"
	r.run(plain, "2 0 4 true")
	r.run(plain, "0 0 4 true")
	for _, r.job.Before = range []string{"2024-01-09", "2024-01-20 00:00:01"} {
		r.refused(backfill.RunOptions{Force: true}, "j.before: has changed")
	}
	r.uses(1111)
}

func TestAUsageJobThatCountedNothingMayChange(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'b', '2024-01-02', 10")
	r.asUsage()
	r.job.Columns.Time, r.job.StartID = "site", big.NewInt(2)
	r.run(plain, "1 1 2 true")
	r.job.Columns.Time, r.job.StartID = "at", nil
	r.run(plain, "2 0 2 true")

	first := r.job
	first.EndID = big.NewInt(1)
	r.config.Jobs["first"] = first
	r.refused(backfill.RunOptions{Jobs: []string{"first"}}, `the job "j" has counted`)
	r.uses(11)
}

func TestVerifyTellsOfRowsThatItCannotCheck(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(1500, 1)
	r.create(rows...)
	r.job.Columns.Time = "site"
	r.verify(all, "0 0 0 0 0")
	r.logged(`are not checked" job=j rows=1500 first_id=1 reason=bad_time`)
	r.verify(backfill.VerifyOptions{Sample: 2}, "0 0 0 0 0")
	r.logged("the sample is short")
}
