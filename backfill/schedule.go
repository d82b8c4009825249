package backfill

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// scheduledJob is a job with the time of its next run.
type scheduledJob struct {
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
	scheduled, err := l.scheduledJobs(names)
	if err != nil {
		return err
	}
	metrics, err := l.newMetrics(ctx, registry, scheduled)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	for _, s := range scheduled {
		if err := s.job.checkSource(ctx); err != nil {
			return err
		}
		s.planNextRun()
	}
	for len(scheduled) > 0 {
		s := slices.MinFunc(scheduled, func(a, b *scheduledJob) int { return a.due.Compare(b.due) })
		if !l.sleepUntil(ctx, s.due) {
			return nil
		}
		l.runScheduled(ctx, s.job, metrics)
		s.runs++
		if repeat := s.job.settings.Repeat; repeat >= 0 && s.runs > repeat {
			s.job.logger.Info("the job has had all its scheduled runs", "runs", s.runs)
			scheduled = slices.DeleteFunc(scheduled, func(b *scheduledJob) bool { return b == s })
		} else if ctx.Err() == nil {
			s.planNextRun()
		}
	}
	<-ctx.Done() // if the program ended, a supervisor would restart it and repeat the runs
	return nil
}

// checkSource opens the job's source once. It returns an error only for a wrong
// setting, since a database that is down now may be up by the first run.
func (j *job) checkSource(ctx context.Context) error {
	reader, err := j.withoutRetries().open(ctx)
	if err == nil {
		reader.Close()
		return nil
	}
	if wrapped := j.wrapError(err); IsRefusal(wrapped) {
		return j.recordOpenFailure(ctx, wrapped, true)
	}
	j.logger.Warn("the database cannot be read now", "error", err)
	return nil
}

func (l *Loader) scheduledJobs(names []string) ([]*scheduledJob, error) {
	jobs, err := l.choose(names)
	if err != nil {
		return nil, err
	}
	var scheduled []*scheduledJob
	for _, j := range jobs {
		if j.settings.Cron == "" && len(names) == 0 {
			continue
		}
		schedule, err := parseCron(j.settings.Cron)
		if err != nil {
			return nil, j.refuse("cron", "%w", err)
		}
		scheduled = append(scheduled, &scheduledJob{job: j, schedule: schedule})
	}
	if len(scheduled) == 0 {
		return nil, setting.Errorf("backfill.jobs", "has no enabled job with a cron, so there is nothing to schedule")
	}
	return scheduled, nil
}

func (s *scheduledJob) planNextRun() {
	l := s.job.loader
	s.due = s.schedule.Next(l.now().In(l.rules.Zone))
	s.job.logger.Info("waiting for the next run", "at", s.due.Format(time.RFC3339))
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

// newMetrics takes the last successes from Redis, so that a restart does not
// change whether a missed run raises an alert.
func (l *Loader) newMetrics(ctx context.Context, registry prometheus.Registerer, scheduled []*scheduledJob) (*scheduleMetrics, error) {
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
	for _, s := range scheduled {
		m.rows.WithLabelValues(s.job.name)
		m.failures.WithLabelValues(s.job.name)
		success := m.success.WithLabelValues(s.job.name)
		for _, j := range status.Jobs {
			if j.Job == s.job.name && !j.LastSuccess.IsZero() {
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
