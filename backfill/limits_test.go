package backfill_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestALimitThatWouldCutEveryClearingRunShortIsRefused(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		rows, want := grid(5, 1)
		r.create(rows...)
		r.job.ClearBeforeRun, r.job.MaxRows = true, 5
		r.run(everyJob, result{Rows: 5, Cursor: 5, Complete: true})
		r.job.MaxRows = 4
		r.wantRefusal(everyJob, "j.max_rows", "clear_before_run")
		r.job.MaxRows, r.job.MaxTime, r.job.MaxRowsPerSecond = 0, 4*time.Second, 1
		r.wantRefusal(everyJob, "j.max_time", "clear_before_run")
		r.wantReadings(want...)
		if run := r.status().Runs[0]; run.State != "failed" {
			r.Errorf("the latest run is %+v", run)
		}

		// What max_time allows cannot be known beforehand, so a load that stopped short is finished first.
		r.job.ClearBeforeRun, r.job.MaxTime, r.job.MaxRowsPerSecond = false, time.Hour, 0
		r.run(backfill.RunOptions{Clear: true, MaxRows: 2}, result{Rows: 2, Cursor: 2, Complete: false})
		r.job.ClearBeforeRun = true
		r.run(everyJob, result{Rows: 3, Cursor: 5, Complete: true})
		r.run(everyJob, result{Rows: 5, Cursor: 5, Complete: true})
	})
}

// stuckSource answers only once it is told to stop.
type stuckSource struct{}

func (stuckSource) Rows(ctx context.Context, _ int64, _ int) ([]backfill.Row, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestMaxTimeHoldsBeforeTheFirstPage(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	limited := backfill.RunOptions{MaxTime: 300 * time.Millisecond}
	r.create("1, 'a', '2024-01-01', 1")
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.exec("ALTER TABLE t RENAME TO rows")
	const endless = "(WITH RECURSIVE n(i) AS (SELECT id UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n)"
	r.exec("CREATE VIEW t AS SELECT * FROM rows WHERE " + endless)
	r.run(limited, result{Cursor: 1, Complete: false})
	if job := r.status(); !job.Complete || job.Runs[0].State != "stopped" {
		t.Errorf("the status is %+v", job)
	}

	l, err := backfill.New(r.client, r.settings, r.config)
	r.must(err)
	r.must(l.Add("stuck", r.job, stuckSource{}))
	if results, err := l.Run(t.Context(), limited); err != nil || results[0].Complete {
		t.Errorf("a source that never answers gave %+v, %v", results, err)
	}

	// A database that drops every connection is a failure, even if the time ends the retries.
	server, err := net.Listen("tcp", testenv.FreeAddr(t))
	r.must(err)
	defer func() { _ = server.Close() }()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_ = conn.Close()
		}
	}()
	r.job.DSN, r.job.Retries = "mysql://u@"+server.Addr().String()+"/db", 1000
	if _, err := r.loader().Run(t.Context(), backfill.RunOptions{MaxTime: 2 * time.Second}); err == nil {
		t.Error("the run did not fail")
	}
}
