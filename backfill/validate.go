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
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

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
		validateSource := c.Jobs[name].validateSQL
		if c.Jobs[name].File != "" {
			validateSource = c.Jobs[name].validateFile
		}
		if err := validateSource(name); err != nil {
			return err
		}
		if err := c.Jobs[name].validate(name); err != nil {
			return err
		}
	}
	return nil
}

// validateSQL checks the keys that only a job which reads SQL needs.
func (j Job) validateSQL(name string) error {
	if err := sqldb.CheckDSN(j.DSN); err != nil {
		return setting.Errorf("backfill.jobs."+name+".dsn", "%w", err)
	}
	if j.Table == "" {
		return setting.Errorf("backfill.jobs."+name+".table", "is required: a table or a view")
	}
	if j.Encoding != "" {
		return setting.Errorf("backfill.jobs."+name+".encoding", "is only for a job with file")
	}
	return j.validateColumns(name)
}

func (j Job) validateColumns(name string) error {
	ids := j.rowMapping().Columns.IDs()
	if err := firstFault(name, []jobFault{
		{len(ids) == 0, "columns.id", "is required: a column, or a list of columns, that is unique and indexed"},
		{!distinctColumns(ids), "columns.id", "takes up to 32 different column names"},
		{j.Kind == "usage" && j.Columns.Updated != "", "columns.updated", "is for readings only: a use that has been counted cannot be changed"},
	}); err != nil {
		return err
	}
	return j.validateMapping(name)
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
	const notNegative, timeOfDay = "must be 0 or more", "must be a time of day such as 07:00"
	return firstFault(name, []jobFault{
		{j.Kind != "readings" && j.Kind != "usage", "kind", "must be readings or usage"},
		{j.Kind == "usage" && j.Before == "", "before", "is required for usage: the time from which the stream counts, so that no use counts twice"},
		{j.Kind == "usage" && j.ClearBeforeRun, "clear_before_run", "is for readings only: loaded uses cannot be told from the stream's"},
		{j.PageSize < 1 || j.PageSize > 1_000_000, "page_size", "must be from 1 to 1000000"},
		{j.Workers < 1 || j.Workers > 64, "workers", "must be from 1 to 64"},
		{!fits64Bits(j.StartID), "start_id", "must be a signed or unsigned 64-bit integer"},
		{!fits64Bits(j.EndID), "end_id", "must be a signed or unsigned 64-bit integer"},
		{j.StartID != nil && j.EndID != nil && j.EndID.Cmp(j.StartID) < 0, "end_id", "must not be below start_id"},
		{j.OverlapRows < 0, "overlap_rows", notNegative},
		{j.MaxRows < 0, "max_rows", notNegative},
		{j.MaxTime < 0, "max_time", notNegative},
		{j.MaxRowsPerSecond < 0, "max_rows_per_second", notNegative},
		{j.Retries < 0, "retries", notNegative},
		{j.Repeat < -1, "repeat", "must be 0 or more, or -1 for no limit"},
		{lowPower && !fromOK, "low_power.from", timeOfDay},
		{lowPower && !toOK, "low_power.to", timeOfDay},
		{lowPower && from == to, "low_power.to", "must differ from low_power.from; to slow the whole day, lower the job's own limits"},
		{lowPower && (low.Workers < 1 || low.Workers > 64), "low_power.workers", "must be from 1 to 64"},
		{low.MaxRowsPerSecond < 0, "low_power.max_rows_per_second", notNegative},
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
