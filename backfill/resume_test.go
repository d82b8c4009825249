package backfill_test

import (
	"context"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func TestARivalThatStopsInTheOverlapLeavesNoLowerRow(t *testing.T) {
	r := sqliteRig(t)
	r.config.Memory, r.job.PageSize, r.job.OverlapRows = 64<<10, 20, 900
	rows, want := grid(1900, 1)
	rows[401], want[0], want[401] = "402, 's0', '2024-01-01', 402", "s0 2024-01-01T00:00:00Z 402", want[1899]
	r.create(rows[:900]...)
	r.run(everyJob, result{Rows: 900, Cursor: 900, Complete: true})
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
	}}, result{Rows: 1900, Cursor: 1900, Complete: true})
	r.wantReadings(want[:1899]...)
}

func TestAShardLostAfterAClearIsLoadedAgain(t *testing.T) {
	r := sqliteRig(t)
	rows, want := grid(40, 1)
	r.create(rows...)
	r.run(backfill.RunOptions{Clear: true}, result{Rows: 40, Cursor: 40, Complete: true})
	r.dropShard(1)
	r.run(everyJob, result{Rows: 40, Cursor: 40, Complete: true})
	r.run(everyJob, result{Rows: 40, Cursor: 40, Complete: true})
	r.wantReadings(want...)
}

func TestAShardFromBeforeAClearBarsEveryJob(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(40, 1)
	r.create(rows...)
	r.run(everyJob, result{Rows: 40, Cursor: 40, Complete: true})
	const key = "tallymeter:{1}:#ledger"
	old := r.client.HGetAll(t.Context(), key).Val()
	r.run(backfill.RunOptions{Clear: true}, result{Rows: 40, Cursor: 40, Complete: true})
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
	r.run(backfill.RunOptions{MaxRows: 2}, result{Rows: 2, Cursor: 2, Complete: false})
	r.stream(`{"key":"a","time":"2024-01-20","count":1000}`)
	r.wantRefusal(everyJob, "set before to that time")
	r.job.Before = "2024-01-05"
	r.wantRefusal(everyJob, "j.before: has changed")
	r.job.Before = "2024-01-20"
	r.run(everyJob, result{Rows: 2, Cursor: 4, Complete: true})
	r.run(everyJob, result{Cursor: 4, Complete: true})
	for _, r.job.Before = range []string{"2024-01-09", "2024-01-20 00:00:01"} {
		r.wantRefusal(backfill.RunOptions{Force: true}, "j.before: has changed")
	}
	r.wantUses(1111)
}

func TestAUsageJobThatCountedNothingMayChange(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'b', '2024-01-02', 10")
	r.asUsage()
	r.job.Columns.Time, r.job.StartID = "site", big.NewInt(2)
	r.run(everyJob, result{Rows: 1, Rejected: 1, Cursor: 2, Complete: true})
	r.job.Columns.Time, r.job.StartID = "at", nil
	r.run(everyJob, result{Rows: 2, Cursor: 2, Complete: true})

	first := r.job
	first.EndID = big.NewInt(1)
	r.config.Jobs["first"] = first
	r.wantRefusal(backfill.RunOptions{Jobs: []string{"first"}}, `the job "j" has counted`)
	r.wantUses(11)
}

func TestVerifyWarnsOfRowsThatItCannotCheck(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(1500, 1)
	r.create(rows...)
	r.job.Columns.Time = "site"
	r.verify(everyRow, backfill.Verdict{Checked: 0})
	r.wantLog(`are not checked" job=j rows=1500 first_id=1 reason=bad_time`)
	r.verify(backfill.VerifyOptions{Sample: 2}, backfill.Verdict{Checked: 0})
	r.wantLog("the sample is short")
}
