package backfill

import (
	"errors"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/setting"
	"github.com/tallymeter/tallymeter/internal/sqldb"
)

// Config is the backfill section of the configuration. Start from DefaultConfig.
type Config struct {
	// Listen is where the scheduler serves /metrics. Default: 127.0.0.1:8081.
	Listen string `key:"listen"`
	// Memory is how many bytes of rows are gathered before a write. Default: 512 MiB.
	// More means that each bucket is written fewer times, and more is redone after a crash.
	Memory int64 `key:"memory,bytes"`
	Bloom  Bloom `key:"bloom"`
	// Jobs are the tables to load, by name. The name identifies the job's cursor.
	Jobs map[string]Job `key:"jobs"`
}

// Bloom sizes the filter of buckets that exist. It affects speed and memory, never a result.
type Bloom struct {
	// ExpectedBuckets defaults to a million, which takes 3.6 MB at the default rate.
	ExpectedBuckets int64 `key:"expected_buckets"`
	// FalsePositiveRate is the share of new buckets that take the slower path. Default: 0.000001.
	FalsePositiveRate float64 `key:"false_positive_rate"`
}

// Job loads one table or view. Start from DefaultJob.
type Job struct {
	// Kind is readings (the default) or usage.
	Kind string `key:"kind"`
	// Enabled jobs are those that run when none is named. Default: true.
	Enabled bool `key:"enabled"`
	// DSN is a sqlite://, mysql:// or postgres:// URL. It may hold a password: never log it.
	DSN string `key:"dsn"`
	// Table is a table or a view, optionally as schema.table.
	Table string `key:"table"`
	// Where is a SQL condition that rows must meet. Default: none.
	Where   string  `key:"where"`
	Columns Columns `key:"columns"`
	// KeepZeros keeps the leading zeros of names in MySQL's ZEROFILL columns.
	// Default: false, which reads the site 000042 as 42.
	KeepZeros bool `key:"keep_zeros"`
	// Timezone is the IANA zone of columns that carry none. Default: the app's.
	Timezone string `key:"timezone"`
	// Before leaves rows from this time on to the stream. It is spelled as in records, in
	// the app's zone. Usage needs it, or a use could be counted from both sources.
	Before string `key:"before"`
	// PageSize is the rows per query. Default: 5000. More means fewer, longer queries.
	PageSize int `key:"page_size"`
	// Workers is how many pages are in work at once. Default: 2. More load the database more.
	Workers int `key:"workers"`
	// StartID and EndID are the first and last ID to load, signed or unsigned 64-bit.
	// Default: nil, no bound.
	StartID *big.Int `key:"start_id"`
	EndID   *big.Int `key:"end_id"`
	// OverlapRows is how many readings a run reads again after a complete one.
	// Default: 100000. More catch later commits and older edits, and lengthen each run.
	OverlapRows int64 `key:"overlap_rows"`
	// ClearBeforeRun removes all backfilled readings before each run. Default: false.
	ClearBeforeRun bool `key:"clear_before_run"`
	// MaxRows and MaxTime end a run early, and the next goes on from there. Default: 0, no limit.
	MaxRows int64         `key:"max_rows"`
	MaxTime time.Duration `key:"max_time"`
	// MaxRowsPerSecond spares the database at the cost of a longer run. Default: 0, no limit.
	MaxRowsPerSecond int `key:"max_rows_per_second"`
	// Retries is how often a failed step is tried again before the run fails. Default: 5.
	Retries int `key:"retries"`
	// VerifyAfterError spot-checks the loaded range after a failed run. Default: true.
	VerifyAfterError bool `key:"verify_after_error"`
	// Cron has five fields, or six with seconds first, in the app's zone. Default: none.
	Cron string `key:"cron"`
	// Repeat is the number of scheduled runs after the first. Default: -1, no limit.
	Repeat   int      `key:"repeat"`
	LowPower LowPower `key:"low_power"`
}

// Columns names a table's columns. Every job needs ID and Time.
type Columns struct {
	// ID is a unique, indexed integer by which rows are paged. Default: id.
	ID   string `key:"id"`
	Time string `key:"time"`

	// Readings need one of Site, Meter and Address, and one of Value, Values and Attributes.
	Site       string   `key:"site"`
	Meter      string   `key:"meter"`
	Address    string   `key:"address"`
	Value      string   `key:"value"`
	Values     []string `key:"values"`
	Attributes []string `key:"attributes"`

	// Usage needs Key. Without the others, a row is one use in the default category.
	Key      string `key:"key"`
	Category string `key:"category"`
	Count    string `key:"count"`
}

// LowPower slows a job for part of each day. It is off while From is empty.
type LowPower struct {
	// From and To are times such as 07:00 in the app's zone, and may span midnight.
	From string `key:"from"`
	To   string `key:"to"`
	// Workers replaces the job's. Default: 1.
	Workers int `key:"workers"`
	// MaxRowsPerSecond replaces the job's. Default: 0, which keeps the job's.
	MaxRowsPerSecond int `key:"max_rows_per_second"`
}

// DefaultConfig returns the defaults, with no jobs.
func DefaultConfig() Config {
	return Config{
		Listen: "127.0.0.1:8081",
		Memory: 512 << 20,
		Bloom:  Bloom{ExpectedBuckets: 1_000_000, FalsePositiveRate: 0.000001},
	}
}

// DefaultJob returns the defaults of one job.
func DefaultJob() Job {
	return Job{
		Kind: "readings", Enabled: true, Columns: Columns{ID: "id"},
		PageSize: 5000, Workers: 2, OverlapRows: 100_000, Retries: 5, VerifyAfterError: true,
		Repeat: -1, LowPower: LowPower{Workers: 1},
	}
}

// Validate returns an error that names the first wrong key. It connects to nothing.
func (c Config) Validate() error {
	if err := setting.CheckListen("backfill.listen", c.Listen); err != nil {
		return err
	}
	switch rate := c.Bloom.FalsePositiveRate; {
	case c.Memory < 64<<10:
		return setting.Errorf("backfill.memory", "must be 64KiB or more; a number without a unit is bytes")
	case c.Bloom.ExpectedBuckets < 1 || c.Bloom.ExpectedBuckets > 1e9:
		return setting.Errorf("backfill.bloom.expected_buckets", "must be from 1 to 1000000000")
	case math.IsNaN(rate) || rate < 1e-12 || rate >= 1:
		return setting.Errorf("backfill.bloom.false_positive_rate", "must be at least 1e-12 and below 1")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Jobs)) {
		if err := c.Jobs[name].validateSource(name); err != nil {
			return err
		}
		if err := c.Jobs[name].validate(name); err != nil {
			return err
		}
	}
	return nil
}

// validateSource checks the keys that only a job which reads SQL needs.
func (j Job) validateSource(name string) error {
	if err := sqldb.CheckDSN(j.DSN); err != nil {
		return setting.Errorf("backfill.jobs."+name+".dsn", "%w", err)
	}
	if j.Table == "" {
		return setting.Errorf("backfill.jobs."+name+".table", "is required: a table or a view")
	}
	return j.validateColumns(name)
}

func (j Job) validateColumns(name string) error {
	c, usage := j.Columns, j.Kind == "usage"
	series := c.Site+c.Meter+c.Address != ""
	content := c.Value != "" || len(c.Values)+len(c.Attributes) > 0
	return firstFault(name, []jobFault{
		{!usage && j.Kind != "readings", "kind", "must be readings or usage"},
		{c.ID == "", "columns.id", "is required: a unique integer column"},
		{c.Time == "", "columns.time", "is required"},
		{usage && c.Key == "", "columns.key", "is required for usage"},
		{usage && (series || content), "columns", "a usage job takes only id, time, key, category and count"},
		{!usage && c.Key+c.Category+c.Count != "", "columns", "key, category and count need kind: usage"},
		{!usage && !series, "columns", "needs site, meter or address, which name the series"},
		{!usage && !content, "columns", "needs value, values or attributes"},
		{!distinctColumns(c.Values), "columns.values", "takes up to 32 different column names"},
		{!distinctColumns(c.Attributes), "columns.attributes", "takes up to 32 different column names"},
	})
}

var jobNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// validate checks the keys that apply whatever the job reads from.
func (j Job) validate(name string) error {
	if !jobNamePattern.MatchString(name) {
		return setting.Errorf("backfill.jobs", "%q is not a job's name: use 1 to 64 ASCII letters, digits, '_' and '-'", name)
	}
	if j.Timezone != "" {
		if _, err := calendar.Load(j.Timezone); err != nil {
			return setting.Errorf("backfill.jobs."+name+".timezone", "%w", err)
		}
	}
	if j.Cron != "" {
		if _, err := parseCron(j.Cron); err != nil {
			return setting.Errorf("backfill.jobs."+name+".cron", "%w", err)
		}
	}
	low := j.LowPower
	lowPower := low.From != "" || low.To != "" || low.Workers > 1 || low.MaxRowsPerSecond != 0
	from, fromOK := minuteOfDay(low.From)
	to, toOK := minuteOfDay(low.To)
	const natural, clock = "must be 0 or more", "must be a time of day such as 07:00"
	return firstFault(name, []jobFault{
		{j.Kind != "readings" && j.Kind != "usage", "kind", "must be readings or usage"},
		{j.Kind == "usage" && j.Before == "", "before", "is required for usage: the time from which the stream counts, so that no use counts twice"},
		{j.Kind == "usage" && j.ClearBeforeRun, "clear_before_run", "is for readings only: loaded uses cannot be told from the stream's"},
		{j.PageSize < 1 || j.PageSize > 1_000_000, "page_size", "must be from 1 to 1000000"},
		{j.Workers < 1 || j.Workers > 64, "workers", "must be from 1 to 64"},
		{!fits64Bits(j.StartID), "start_id", "must be a signed or unsigned 64-bit integer"},
		{!fits64Bits(j.EndID), "end_id", "must be a signed or unsigned 64-bit integer"},
		{j.StartID != nil && j.EndID != nil && j.EndID.Cmp(j.StartID) < 0, "end_id", "must not be below start_id"},
		{j.OverlapRows < 0, "overlap_rows", natural},
		{j.MaxRows < 0, "max_rows", natural},
		{j.MaxTime < 0, "max_time", natural},
		{j.MaxRowsPerSecond < 0, "max_rows_per_second", natural},
		{j.Retries < 0, "retries", natural},
		{j.Repeat < -1, "repeat", "must be 0 or more, or -1 for no limit"},
		{lowPower && !fromOK, "low_power.from", clock},
		{lowPower && !toOK, "low_power.to", clock},
		{lowPower && from == to, "low_power.to", "must differ from low_power.from; to slow the whole day, lower the job's own limits"},
		{lowPower && (low.Workers < 1 || low.Workers > 64), "low_power.workers", "must be from 1 to 64"},
		{low.MaxRowsPerSecond < 0, "low_power.max_rows_per_second", natural},
	})
}

type jobFault struct {
	found        bool
	key, message string
}

func firstFault(job string, faults []jobFault) error {
	for _, f := range faults {
		if f.found {
			return setting.Errorf("backfill.jobs."+job+"."+f.key, "%s", f.message)
		}
	}
	return nil
}

func distinctColumns(names []string) bool {
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	return len(names) <= 32 && len(distinct) == len(names) && !slices.Contains(names, "")
}

func fits64Bits(id *big.Int) bool { return id == nil || id.IsInt64() || id.IsUint64() }

// minuteOfDay reads a time such as 07:00. 24:00 is midnight.
func minuteOfDay(clock string) (int, bool) {
	t, err := time.Parse("15:04", strings.Replace(clock, "24:00", "00:00", 1))
	return t.Hour()*60 + t.Minute(), err == nil
}

// parseCron returns a schedule that works in the zone of the time given to its Next.
func parseCron(spec string) (cron.Schedule, error) {
	const allowed = `must have five fields, or six with seconds first, such as "30 2 * * *" or "20 39 16 * * ?"`
	fields := strings.Fields(spec)
	if len(fields) < 5 || len(fields) > 6 || strings.Contains(spec, "=") {
		return nil, errors.New(allowed)
	}
	if len(fields) == 6 && strings.ContainsAny(fields[5], "0123456789") {
		return nil, errors.New("with six fields, name the weekdays, as in MON-FRI: 1 is Sunday to Quartz and Monday to Spring")
	}
	schedule, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(spec)
	if err != nil {
		return nil, errors.New(allowed + ": " + err.Error())
	}
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New(strconv.Quote(spec) + " names a date that never comes")
	}
	return schedule, nil
}
