package backfill_test

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// caveats returns what a consumer would use, with or without the job "j" in its configuration.
func (r *rig) caveats(configured bool) *caveat.Source {
	source := &caveat.Source{Store: r.store(), Now: time.Now}
	if configured {
		source.Jobs = map[string]caveat.Scope{"j": jobs.ScopeOf(r.job.Kind, "", math.MaxInt64)}
	}
	return source
}

// wantCaveat checks that there is one cause about a backfill, and that it holds the
// text. For "", it checks that there is none.
func (r *rig) wantCaveat(configured bool, want string) {
	r.Helper()
	causes, err := r.caveats(configured).All(r.Context())
	r.must(err)
	var got []string
	for _, c := range causes {
		if c.Code == caveat.ShortHistory || c.Code == caveat.BackfillIncomplete {
			got = append(got, c.Code+": "+c.Message)
		}
	}
	if len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
		r.Fatalf("the causes are %q, want %q\n%s", got, want, r.logs)
	}
}

// saveLedger returns a function that takes a shard's ledger back to its present state.
func (r *rig) saveLedger(shard int) (restore func()) {
	key := r.store().Layout.Prefix(shard) + "#ledger"
	old := r.client.HGetAll(r.Context(), key).Val()
	return func() { r.must(r.client.HSet(r.Context(), key, old).Err()) }
}

// runOnSchedule makes one scheduled run. It calls before once the schedule has checked the job.
func (r *rig) runOnSchedule(before func()) {
	r.Helper()
	r.job.Cron, r.job.Repeat, r.logs.text = "* * * * *", 0, strings.Builder{}
	var calls atomic.Int64
	l := r.loader()
	l.SetClock(func() time.Time {
		if calls.Add(1) == 1 {
			before()
			return time.Now().Add(-time.Hour)
		}
		return time.Now()
	})
	ctx, stop := context.WithCancel(r.Context())
	done := make(chan error)
	go func() { done <- l.Schedule(ctx, prometheus.NewRegistry()) }()
	testenv.Eventually(r, func() error {
		if !strings.Contains(r.logs.String(), "all its scheduled runs") {
			return fmt.Errorf("the log is %s", r.logs)
		}
		return nil
	})
	stop()
	r.must(<-done)
}

func TestAJobIsFlaggedUntilItCompletesAndWhenRedisLosesItsRows(t *testing.T) {
	t.Parallel()
	for kind, code := range map[string]string{"readings": "backfill_incomplete", "usage": "short_history"} {
		r := sqliteRig(t)
		if kind == "usage" {
			r.asUsage()
		}
		rows, _ := grid(40, 1)
		r.create()
		r.wantCaveat(false, "")
		r.wantCaveat(true, code+": The backfill j is configured, but it has never completed")
		r.run(everyJob, result{Cursor: nil, Complete: true})
		r.wantCaveat(true, "")

		r.job.OverlapRows = 0
		r.insert(rows[:20]...)
		r.run(backfill.RunOptions{MaxRows: 5}, result{Rows: 5, Cursor: 5, Complete: false})
		r.wantCaveat(true, "has not reached its last row")
		r.run(everyJob, result{Rows: 15, Cursor: 20, Complete: true})
		r.wantCaveat(true, "")

		var restore [4]func()
		for shard := range restore {
			restore[shard] = r.saveLedger(shard)
		}
		r.insert(rows[20:]...)
		r.run(everyJob, result{Rows: 20, Cursor: 40, Complete: true})
		for _, fault := range []struct {
			happen        func()
			cause         string
			rowsReadAgain int
		}{
			{restore[2], "Redis lacks rows", 20},
			{func() { restore[0](); restore[1](); restore[2](); restore[3]() }, "Redis lacks rows", 20},
			{func() {
				restore[1]()
				r.client.Del(t.Context(), "tallymeter:#backfill-runs:j", "tallymeter:#backfill-extending:j")
			}, "has not reached", 20},
			{func() { r.dropShard(3) }, "Redis lacks rows", 40},
			{func() { r.client.FlushAll(t.Context()) }, "or Redis has lost its rows", 40},
		} {
			fault.happen()
			r.wantCaveat(true, fault.cause)
			if r.client.DBSize(t.Context()).Val() > 0 && r.status().Complete {
				t.Errorf("%s: the status says complete", fault.cause)
			}
			r.run(backfill.RunOptions{Progress: func(string, int64, float64) { r.wantCaveat(true, fault.cause) }}, result{Rows: fault.rowsReadAgain, Cursor: 40, Complete: true})
			r.wantCaveat(true, "")
		}
	}
}

func TestLoadingNewRowsRaisesNoCaveatUnlessItStopsShort(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.config.Memory, r.job.PageSize, r.job.OverlapRows = 64<<10, 100, 0
	rows, _ := grid(1500, 1)
	r.create(rows[:10]...)
	r.run(everyJob, result{Rows: 10, Cursor: 10, Complete: true})
	r.insert(rows[10:1000]...)
	sawPartial := false
	r.run(backfill.RunOptions{Progress: func(string, int64, float64) {
		sawPartial = sawPartial || !r.status().Complete
		r.wantCaveat(true, "")
	}}, result{Rows: 990, Cursor: 1000, Complete: true})
	if !sawPartial {
		t.Error("the run wrote nothing before its end, so the test shows nothing")
	}
	r.insert(rows[1000:]...)
	r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 1, Cursor: 1001, Complete: false})
	r.wantCaveat(true, "has not reached")
	r.run(backfill.RunOptions{Progress: func(string, int64, float64) { r.wantCaveat(true, "has not reached") }}, result{Rows: 499, Cursor: 1500, Complete: true})
	r.wantCaveat(true, "")
}

func TestAClearIsFlaggedFromItsFirstStep(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.config.Jobs["given-up"] = r.job
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	delete(r.config.Jobs, "given-up")
	ctx, stop := context.WithCancel(t.Context())
	r.onScripts(func(send func() error) error {
		defer stop()
		return send()
	})
	afresh := backfill.RunOptions{Clear: true, Force: true}
	_, err := r.loader().Run(ctx, afresh)
	r.must(err)
	if causes, err := r.caveats(true).All(t.Context()); err != nil || len(causes) != 2 {
		t.Errorf("a clear that was cut short gave %+v, %v; want a cause for each job", causes, err)
	}
	r.run(afresh, result{Rows: 1, Cursor: 1, Complete: true})
	r.wantCaveat(true, "")
}

func TestLostRowsThatTheTableNoLongerHasStayFlagged(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	rows, _ := grid(40, 1)
	r.create(rows...)
	r.run(everyJob, result{Rows: 40, Cursor: 40, Complete: true})
	r.exec("DELETE FROM t WHERE id <= 30")
	r.run(everyJob, result{Rows: 10, Cursor: 40, Complete: true})
	r.wantCaveat(true, "")
	r.dropShard(1)
	r.run(everyJob, result{Rows: 10, Cursor: 40, Complete: true})
	r.run(everyJob, result{Rows: 10, Cursor: 40, Complete: true})
	r.wantCaveat(true, "IDs 1 to 30")
	_, err := r.caveats(true).Acknowledge(t.Context(), []string{caveat.BackfillIncomplete})
	r.must(err)
	r.wantCaveat(true, "")
}

func TestAScheduledRunThatFailsToBeginIsShownAndFlagged(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.runOnSchedule(func() { r.exec("ALTER TABLE t RENAME COLUMN v TO kwh") })
	if run := r.status().Runs[0]; run.State != "failed" || !strings.Contains(run.Error, `no column "v"`) {
		t.Errorf("the latest run is %+v", run)
	}
	r.wantCaveat(true, "did not complete")
	r.exec("ALTER TABLE t RENAME COLUMN kwh TO v")
	r.runOnSchedule(func() {})
	r.wantCaveat(true, "")

	// A run by hand, or by the system's cron, is shown too. It does not say that rows were due.
	r.job.DSN += ".gone"
	r.wantRefusal(everyJob, "j.dsn")
	if run := r.status().Runs[0]; run.State != "failed" || !strings.Contains(run.Error, "no such file") {
		t.Errorf("the latest run is %+v", run)
	}
	r.wantCaveat(true, "")
}

func TestAScheduledRunThatIsKilledBeforeItWritesIsFlagged(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.insert("2, 'a', '2024-01-02', 2")
	const runs = "tallymeter:#backfill-runs:j"
	var underWay []redis.Z
	r.onScripts(func(send func() error) error {
		r.wantCaveat(true, "")
		underWay = r.client.ZRangeWithScores(t.Context(), runs, 0, -1).Val()
		return send()
	})
	r.runOnSchedule(func() {})

	// A kill leaves the log as it was during the run, and the heartbeat's keys expire.
	r.client.Del(t.Context(), append(r.client.Keys(t.Context(), "tallymeter:#backfill-alive:*").Val(), runs)...)
	r.must(r.client.ZAdd(t.Context(), runs, underWay...).Err())
	r.wantCaveat(true, "did not complete")
}

func TestAFailedScheduleRaisesNoCaveatOnceTheJobsTimeHasPassed(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.asUsage()
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.runOnSchedule(func() { r.exec("DROP TABLE t") })
	r.wantCaveat(false, "")
}

func TestForgetEndsTheCaveatAndKeepsTheData(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-01', 10")
	r.asUsage()
	r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 1, Cursor: 1, Complete: false})
	r.wantCaveat(false, "backfill forget --job j")

	withoutJob, err := backfill.New(r.client, r.settings, r.config)
	r.must(err)
	if err := withoutJob.Forget(t.Context(), "j", "typo"); err == nil || !strings.Contains(err.Error(), `no job "typo"`) {
		t.Errorf("an unknown job gave %v", err)
	}
	r.wantCaveat(false, "has not reached")
	r.must(withoutJob.Forget(t.Context(), "j"))
	r.wantCaveat(false, "")
	r.wantUses(1)
	r.wantRefusal(everyJob, "was forgotten", "--force")

	rest := r.job
	rest.Where = "id > 1"
	r.config.Jobs["k"] = rest
	r.run(backfill.RunOptions{Jobs: []string{"k"}}, result{Rows: 1, Cursor: 2, Complete: true})
	r.wantUses(11)
}

func TestTheCaveatOfRejectedRowsEndsWithAClearOrAForget(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	rejected := func(want string) {
		t.Helper()
		causes, err := r.caveats(false).All(t.Context())
		r.must(err)
		if len(causes) != min(len(want), 1) || want != "" && !strings.Contains(causes[0].Message, want) {
			t.Fatalf("the causes are %+v, want %q", causes, want)
		}
	}
	r.create("1, 'a', '2024-01-01', NULL", "2, 'b', '2024-01-01', NULL")
	r.run(backfill.RunOptions{EndID: big.NewInt(1)}, result{Rows: 1, Rejected: 1, Cursor: nil, Complete: true})
	rejected("The backfill j rejected 1 row")
	r.exec("UPDATE t SET v = 1 WHERE id = 1")
	r.run(backfill.RunOptions{Clear: true}, result{Rows: 2, Rejected: 1, Cursor: 2, Complete: true})
	rejected(`site "b"`)
	r.must(r.loader().Forget(t.Context(), "j"))
	rejected("")
}
