package backfill

import (
	"time"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

const progressLogInterval = 10 * time.Second

// progress reports how far a scan has come, to the caller's function or else to the log.
type progress struct {
	job           *job
	callback      func(job string, count int64, done float64)
	endIsKnown    bool
	began, logged time.Time
}

func newProgress(j *job, about rows.Description, callback func(string, int64, float64)) *progress {
	now := time.Now()
	return &progress{job: j, callback: callback, endIsKnown: !about.ForwardOnly, began: now, logged: now}
}

// report takes the number of rows read so far. It measures the share that is done
// in IDs, since counting all rows would take a pass of its own.
func (p *progress) report(count int64, ids rowid.Range, at rowid.ID) {
	done := float64(at.Plus(1).Since(ids.First)) / float64(max(1, ids.Last.Plus(1).Since(ids.First)))
	if p.callback != nil {
		p.callback(p.job.name, count, done)
		return
	}
	if time.Since(p.logged) < progressLogInterval {
		return
	}
	p.logged = time.Now()
	took := time.Since(p.began)
	attributes := []any{"rows", count, "id", at.String(), "rows_per_second", int64(float64(count) / took.Seconds())}
	if p.endIsKnown && done > 1e-4 {
		attributes = append(attributes, "percent", int(100*done), "time_left", time.Duration(float64(took)*(1-done)/done).Round(time.Second))
	}
	p.job.logger.Info("reading", attributes...)
}
