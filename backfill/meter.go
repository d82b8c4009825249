package backfill

import (
	"time"

	"github.com/tallymeter/tallymeter/internal/rowid"
)

const logInterval = 10 * time.Second

// meter tells of a scan's progress: to the caller's function, or else in the log.
type meter struct {
	job           *job
	report        func(job string, rows int64, done float64)
	began, logged time.Time
}

func newMeter(j *job, report func(string, int64, float64)) *meter {
	now := time.Now()
	return &meter{job: j, report: report, began: now, logged: now}
}

// show measures by IDs, since counting the rows would take a pass of its own.
func (m *meter) show(rows int64, ids rowid.Range, at rowid.ID) {
	done := float64(at.Plus(1).Since(ids.First)) / float64(max(1, ids.Last.Plus(1).Since(ids.First)))
	if m.report != nil {
		m.report(m.job.name, rows, done)
		return
	}
	if time.Since(m.logged) < logInterval {
		return
	}
	m.logged = time.Now()
	took := time.Since(m.began)
	facts := []any{"rows", rows, "id", at.String(), "rows_per_second", int64(float64(rows) / took.Seconds())}
	if m.job.source == nil && done > 1e-4 {
		facts = append(facts, "percent", int(100*done), "time_left", time.Duration(float64(took)*(1-done)/done).Round(time.Second))
	}
	m.job.logger.Info("reading", facts...)
}
