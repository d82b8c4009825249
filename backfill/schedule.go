package backfill

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"

	"github.com/tallymeter/tallymeter/internal/setting"
)

// appointment is a job's next run.
type appointment struct {
	job      *job
	schedule cron.Schedule
	due      time.Time
	runs     int
}

// scheduleMetrics are labelled by job.
type scheduleMetrics struct {
	rows, failures *prometheus.CounterVec
	success        *prometheus.GaugeVec
}

// Schedule runs the named jobs, or else all enabled jobs that have a Cron, until
// ctx ends. It adds the backfill metrics to registry. One job runs at a time: a
// job that falls due meanwhile waits its turn, and one that falls due during its
// own run skips that time. A failed run is logged, and the schedule goes on.
func (l *Loader) Schedule(ctx context.Context, registry prometheus.Registerer, names ...string) error {
	agenda, err := l.agenda(names)
	if err != nil {
		return err
	}
	metrics, err := l.newMetrics(ctx, registry, agenda)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	for _, a := range agenda {
		if err := a.job.try(ctx); err != nil {
			return err
		}
		a.book(l)
	}
	for len(agenda) > 0 {
		a := slices.MinFunc(agenda, func(a, b *appointment) int { return a.due.Compare(b.due) })
		if !l.sleepUntil(ctx, a.due) {
			return nil
		}
		l.runScheduled(ctx, a.job, metrics)
		if a.runs++; a.job.Repeat >= 0 && a.runs > a.job.Repeat {
			a.job.logger.Info("the job has had all its scheduled runs", "runs", a.runs)
			agenda = slices.DeleteFunc(agenda, func(b *appointment) bool { return b == a })
		} else if ctx.Err() == nil {
			a.book(l)
		}
	}
	<-ctx.Done() // a supervisor would answer an exit by starting the runs again
	return nil
}

// try returns only a wrong setting, since a database that is down now may be up
// by the first run.
func (j *job) try(ctx context.Context) error {
	o, err := j.withoutRetries().open(ctx)
	if err == nil {
		o.close()
		return nil
	}
	if wrong, ok := errors.AsType[*setting.Error](j.explain(err)); ok {
		return j.failToBegin(ctx, wrong, true)
	}
	j.logger.Warn("the database cannot be read now", "error", err)
	return nil
}

func (l *Loader) agenda(names []string) ([]*appointment, error) {
	jobs, err := l.choose(names)
	if err != nil {
		return nil, err
	}
	var agenda []*appointment
	for _, j := range jobs {
		if j.Cron == "" && len(names) == 0 {
			continue
		}
		schedule, err := parseCron(j.Cron)
		if err != nil {
			return nil, j.refuse("cron", "%w", err)
		}
		agenda = append(agenda, &appointment{job: j, schedule: schedule})
	}
	if len(agenda) == 0 {
		return nil, setting.Errorf("backfill.jobs", "has no enabled job with a cron, so there is nothing to schedule")
	}
	return agenda, nil
}

func (a *appointment) book(l *Loader) {
	a.due = a.schedule.Next(l.now().In(l.rules.Zone))
	a.job.logger.Info("waiting for the next run", "at", a.due.Format(time.RFC3339))
}

// sleepUntil looks at the clock each minute, since a timer does not follow a
// clock that is set or a machine that sleeps. It reports false if ctx ended.
func (l *Loader) sleepUntil(ctx context.Context, due time.Time) bool {
	for ctx.Err() == nil && l.now().Before(due) {
		select {
		case <-time.After(min(due.Sub(l.now()), time.Minute)):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (l *Loader) runScheduled(ctx context.Context, j *job, metrics *scheduleMetrics) {
	var counted int64
	count := func(rows int64) {
		metrics.rows.WithLabelValues(j.name).Add(float64(rows - counted))
		counted = rows
	}
	results, err := l.Run(ctx, RunOptions{Jobs: []string{j.name}, onPage: count, scheduled: true})
	for _, result := range results {
		count(result.Rows)
	}
	if err != nil {
		metrics.failures.WithLabelValues(j.name).Inc()
		j.logger.Error("the scheduled run failed", "error", err)
	} else {
		metrics.success.WithLabelValues(j.name).Set(float64(l.now().Unix()))
	}
}

// newMetrics takes the last successes from Redis, so that a restart neither
// hides a missed night nor reports one.
func (l *Loader) newMetrics(ctx context.Context, registry prometheus.Registerer, agenda []*appointment) (*scheduleMetrics, error) {
	labels := []string{"backfill_job"}
	m := &scheduleMetrics{
		rows: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tallymeter_backfill_rows_total", Help: "Rows read by scheduled runs.",
		}, labels),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tallymeter_backfill_failures_total", Help: "Scheduled runs that failed.",
		}, labels),
		success: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tallymeter_backfill_last_success_timestamp_seconds", Help: "When a run last ended without an error, or 0 if none has.",
		}, labels),
	}
	status, err := l.store.Jobs.Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range agenda {
		m.rows.WithLabelValues(a.job.name)
		m.failures.WithLabelValues(a.job.name)
		success := m.success.WithLabelValues(a.job.name)
		for _, j := range status.Jobs {
			if j.Job == a.job.name && !j.LastSuccess.IsZero() {
				success.Set(float64(j.LastSuccess.Unix()))
			}
		}
	}
	for _, collector := range []prometheus.Collector{m.rows, m.failures, m.success} {
		if err := registry.Register(collector); err != nil {
			return nil, err
		}
	}
	return m, nil
}
