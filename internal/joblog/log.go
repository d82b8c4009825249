package joblog

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

const keptRuns = 20

// The states of a run.
const (
	Started  = "started"  // under way, or killed
	Complete = "complete" // it reached the last row
	Stopped  = "stopped"  // by a limit or a signal
	Failed   = "failed"
)

// Run is one run of a job.
type Run struct {
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	State    string    `json:"state"`
	Rows     int64     `json:"rows"`
	Rejected int64     `json:"rejected"`
	Cursor   *big.Int  `json:"cursor"`
	// Range is the IDs of a run that left the cursor alone, as in "10..20".
	Range     string `json:"range,omitempty"`
	Error     string `json:"error,omitempty"`
	SpotCheck string `json:"spot_check,omitempty"`
}

// Job is a job's cursor and recent runs, newest first.
type Job struct {
	Job      string   `json:"job"`
	Kind     string   `json:"kind"`
	Cursor   *big.Int `json:"cursor"`
	Complete bool     `json:"complete"`
	// LastSuccess is when a run, other than of a range, last ended without an error.
	LastSuccess time.Time `json:"last_success,omitzero"`
	Runs        []Run     `json:"runs"`
}

// Status is the body of /v1/backfills.
type Status struct {
	Jobs []Job `json:"jobs"`
}

// Log is one app's record of its jobs.
type Log struct {
	client redis.UniversalClient
	layout *layout.Layout
}

// New does no I/O.
func New(client redis.UniversalClient, l *layout.Layout) *Log { return &Log{client, l} }

// jobsKey is a hash of each job's kind.
func (l *Log) jobsKey() string { return l.layout.App + ":#backfill-jobs" }

// writersKey is a set of the jobs that may have readings in Redis.
func (l *Log) writersKey() string { return l.layout.App + ":#backfill-writers" }

// successKey is a hash of each job's last success, in Unix milliseconds.
func (l *Log) successKey() string { return l.layout.App + ":#backfill-successes" }

// runsKey is a sorted set of runs in JSON, scored by their start in microseconds.
func (l *Log) runsKey(job string) string { return l.layout.App + ":#backfill-runs:" + job }

// Record stores a run, in place of any earlier record of it.
func (l *Log) Record(ctx context.Context, job, kind string, run Run) error {
	text, err := json.Marshal(run)
	if err != nil {
		return err
	}
	key, start := l.runsKey(job), run.Started.UnixMicro()
	p := l.client.Pipeline()
	p.HSet(ctx, l.jobsKey(), job, kind)
	p.ZRemRangeByScore(ctx, key, strconv.FormatInt(start, 10), strconv.FormatInt(start, 10))
	p.ZAdd(ctx, key, redis.Z{Score: float64(start), Member: text})
	p.ZRemRangeByRank(ctx, key, 0, -keptRuns-1)
	if run.Range == "" && (run.State == Complete || run.State == Stopped) {
		p.HSet(ctx, l.successKey(), job, run.Finished.UnixMilli())
	}
	return ledger.Exec(ctx, p)
}

// AddWriter notes that a job is about to write readings.
func (l *Log) AddWriter(ctx context.Context, job string) error {
	return l.client.SAdd(ctx, l.writersKey(), job).Err()
}

// RemoveWriter notes that a job's readings are gone.
func (l *Log) RemoveWriter(ctx context.Context, job string) error {
	return l.client.SRem(ctx, l.writersKey(), job).Err()
}

// Writers returns the jobs that may have readings in Redis.
func (l *Log) Writers(ctx context.Context) ([]string, error) {
	return l.client.SMembers(ctx, l.writersKey()).Result()
}

// Status returns every job that has ever run, by name, with times in the app's zone.
func (l *Log) Status(ctx context.Context) (Status, error) {
	p := l.client.Pipeline()
	kinds, successes := p.HGetAll(ctx, l.jobsKey()), p.HGetAll(ctx, l.successKey())
	if err := ledger.Exec(ctx, p); err != nil {
		return Status{}, err
	}
	status := Status{Jobs: []Job{}}
	for _, name := range slices.Sorted(maps.Keys(kinds.Val())) {
		job, err := l.job(ctx, name)
		if err != nil {
			return Status{}, err
		}
		job.Kind = kinds.Val()[name]
		if ms, err := strconv.ParseInt(successes.Val()[name], 10, 64); err == nil {
			job.LastSuccess = l.layout.Calendar.Time(ms)
		}
		status.Jobs = append(status.Jobs, job)
	}
	return status, nil
}

func (l *Log) job(ctx context.Context, name string) (Job, error) {
	stored, err := ledger.New(l.client, l.layout).Positions(ctx, Source(name))
	if err != nil {
		return Job{}, err
	}
	positions, err := ParsePositions(stored[0])
	if err != nil {
		return Job{}, err
	}
	texts, err := l.client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: l.runsKey(name), Start: 0, Stop: -1, Rev: true}).Result()
	if err != nil {
		return Job{}, err
	}
	lowest, zone := Lowest(positions), l.layout.Calendar.Zone()
	job := Job{Job: name, Cursor: lowest.Cursor.Big(), Complete: lowest.Complete, Runs: make([]Run, len(texts))}
	for i, text := range texts {
		run := &job.Runs[i]
		if err := json.Unmarshal([]byte(text), run); err != nil {
			return Job{}, fmt.Errorf("reading %q: %w", l.runsKey(name), err)
		}
		run.Started, run.Finished = run.Started.Truncate(time.Millisecond).In(zone), run.Finished.Truncate(time.Millisecond).In(zone)
	}
	return job, nil
}
