package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const keptRuns = 20

// The states of a run.
const (
	Started  = "started"  // under way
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
	Range     string  `json:"range,omitempty"`
	Error     string  `json:"error,omitempty"`
	SpotCheck string  `json:"spot_check,omitempty"`
	Details   Details `json:"-"`
}

// Details are stored with a run, and not shown. A run of an earlier release has none.
type Details struct {
	// Scope is the data that the run's settings let it write.
	Scope change.Scope `json:"scope,omitzero"`
	// Heartbeat says that the run keeps one while it is alive.
	Heartbeat bool `json:"heartbeat,omitempty"`
	// Due says that the run was scheduled, and that nobody has asked it to stop.
	Due bool `json:"due,omitempty"`
}

type storedRun struct {
	Run
	StoredDetails Details `json:"notes,omitzero"`
}

// Job is a job's cursor and recent runs, newest first.
type Job struct {
	Job      string   `json:"job"`
	Kind     string   `json:"kind"`
	Cursor   *big.Int `json:"cursor"`
	Complete bool     `json:"complete"`
	// ByKey says that the job's table is paged by key, so that Cursor counts the rows that runs have read.
	ByKey bool `json:"-"`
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
	layout *format.Layout
}

// New does no I/O.
func New(client redis.UniversalClient, l *format.Layout) *Log { return &Log{client, l} }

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
	text, err := json.Marshal(storedRun{run, run.Details})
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

// HasRun reports whether the log has a job.
func (l *Log) HasRun(ctx context.Context, job string) (bool, error) {
	kinds, err := l.client.HGetAll(ctx, l.jobsKey()).Result()
	return kinds[job] != "", err
}

// Forget takes a job out of the log. It stays a writer, since its readings stay.
func (l *Log) Forget(ctx context.Context, job string) error {
	p := l.client.Pipeline()
	p.Del(ctx, l.runsKey(job))
	p.Del(ctx, l.rejectedKey(job))
	p.HDel(ctx, l.successKey(), job)
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	return l.client.HDel(ctx, l.jobsKey(), job).Err()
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
	loads, err := l.Loads(ctx, nil)
	if err != nil {
		return Status{}, err
	}
	successes, err := l.client.HGetAll(ctx, l.successKey()).Result()
	if err != nil {
		return Status{}, err
	}
	status, zone := Status{Jobs: []Job{}}, l.layout.Calendar.Zone()
	for _, load := range loads {
		if err := l.markKilled(ctx, load.Job, load.runs); err != nil {
			return Status{}, err
		}
		job := Job{Job: load.Job, Kind: string(load.Scope.Kind), Cursor: load.lowest.Cursor.Big(), Complete: load.Condition == Loaded, Runs: load.runs}
		job.ByKey = load.lowest.ByKey
		for i := range job.Runs {
			run := &job.Runs[i]
			run.Started, run.Finished = run.Started.Truncate(time.Millisecond).In(zone), run.Finished.Truncate(time.Millisecond).In(zone)
		}
		if ms, err := strconv.ParseInt(successes[load.Job], 10, 64); err == nil {
			job.LastSuccess = l.layout.Calendar.Time(ms)
		}
		status.Jobs = append(status.Jobs, job)
	}
	return status, nil
}

func (l *Log) parseRuns(job string, texts []string) ([]Run, error) {
	runs := make([]Run, len(texts))
	for i, text := range texts {
		var stored storedRun
		if err := json.Unmarshal([]byte(text), &stored); err != nil {
			return nil, fmt.Errorf("reading %q: %w", l.runsKey(job), err)
		}
		runs[i] = stored.Run
		runs[i].Details = stored.StoredDetails
	}
	return runs, nil
}
