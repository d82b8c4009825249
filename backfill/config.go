package backfill

import (
	"math/big"
	"time"
)

// Config is the backfill section of the configuration. Start from DefaultConfig.
type Config struct {
	// Listen is where the scheduler serves /metrics. Default: 127.0.0.1:8081.
	Listen string `key:"listen"`
	// Memory is how many bytes a job may use, of which rows take three quarters. Default: 512 MiB.
	// More means that each bucket is written fewer times, and more is redone after a crash.
	Memory int64 `key:"memory,bytes"`
	Bloom  Bloom `key:"bloom"`
	// Jobs are the tables to load, by name. The name identifies the job's cursor.
	Jobs map[string]Job `key:"jobs"`
}

// rowBytes is the part of Memory that rows may take. The rest is room for garbage.
func (c Config) rowBytes() int64 { return c.Memory / 4 * 3 }

// Bloom sizes the filter of buckets that exist. It affects speed and memory, never a result.
type Bloom struct {
	// ExpectedBuckets defaults to a million, which takes 3.6 MB at the default rate.
	ExpectedBuckets int64 `key:"expected_buckets"`
	// FalsePositiveRate is the share of new buckets that take the slower path. Default: 0.000001.
	FalsePositiveRate float64 `key:"false_positive_rate"`
}

// Job loads one table or view, or CSV files. Start from DefaultJob.
type Job struct {
	// Kind is readings (the default) or usage.
	Kind string `key:"kind"`
	// Enabled says whether the job runs when no job is named. Default: true.
	Enabled bool `key:"enabled"`
	// DSN is a sqlite://, mysql:// or postgres:// URL. It may hold a password: never log it.
	DSN string `key:"dsn"`
	// Table is a table or a view, optionally as schema.table.
	Table string `key:"table"`
	// File is a CSV file, plain or gzipped, or a pattern of such files. It takes the place of DSN and Table.
	File string `key:"file"`
	// Encoding is the files' encoding, by any name that browsers know. Default: UTF-8.
	Encoding string `key:"encoding"`
	// Where is a SQL condition that rows must meet. Default: none.
	Where   string  `key:"where"`
	Columns Columns `key:"columns"`
	// Constants gives fields a fixed value, by the names of the keys of Columns. One value or
	// attribute is named as in "attributes.unit".
	Constants map[string]string `key:"constants,nested"`
	// Only maps a column to patterns, in which * matches any text. A row is filtered unless each
	// of these columns matches one of its patterns. Default: none.
	Only map[string][]string `key:"only,nested"`
	// TimeFormat is a strftime pattern, or unix, unix_ms, unix_us or unix_ns. Default: times are
	// spelled as in records.
	TimeFormat string `key:"time_format"`
	// Decimal is the decimal mark, "." or ",". The other mark may then group thousands. Default:
	// numbers are spelled as in records.
	Decimal string `key:"decimal"`
	// Each and Format are for JSON messages. Rows are flat, so a job refuses both.
	Each   string `key:"each"`
	Format string `key:"format"`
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
	// Workers is how many pages are in work at once. Default: 2. More put more load on the database.
	Workers int `key:"workers"`
	// StartID and EndID are the first and last ID to load, signed or unsigned 64-bit.
	// Default: nil, no bound.
	StartID *big.Int `key:"start_id"`
	EndID   *big.Int `key:"end_id"`
	// OverlapRows is how many readings a run reads again after a complete one.
	// Default: 100000. A higher number catches later commits and older edits, but each run takes longer.
	OverlapRows int64 `key:"overlap_rows"`
	// ClearBeforeRun removes all backfilled readings before each run. Default: false.
	ClearBeforeRun bool `key:"clear_before_run"`
	// MaxRows and MaxTime end a run early, and the next goes on from there. Default: 0, no limit.
	MaxRows int64         `key:"max_rows"`
	MaxTime time.Duration `key:"max_time"`
	// MaxRowsPerSecond lightens the load on the database at the cost of a longer run. Default: 0, no limit.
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

// Columns names the columns of a table or a file. Every job needs Time, and a table needs ID.
type Columns struct {
	// ID is a unique, indexed column by which a table's rows are paged. Default: id.
	ID   string `key:"id,joined"`
	Time string `key:"time,joined"`
	// Updated holds the time of a row's last change. Later runs of a job for readings then load
	// the rows that have changed. Default: none.
	Updated string `key:"updated"`

	// Readings need one of Site, Meter and Address, and one of Value, Values and Attributes.
	Site       string   `key:"site,joined"`
	Meter      string   `key:"meter,joined"`
	Address    string   `key:"address,joined"`
	Value      string   `key:"value"`
	Values     []string `key:"values,named"`
	Attributes []string `key:"attributes,named"`
	// NamedValues and NamedAttributes map a name to its column, where the two differ.
	NamedValues     map[string]string `key:"-"`
	NamedAttributes map[string]string `key:"-"`
	// Erase holds true in a row that erases the reading at its time. Default: none.
	Erase string `key:"erase"`

	// Usage needs Key. Without the others, a row is one use in the default category.
	Key      string `key:"key,joined"`
	Category string `key:"category"`
	Count    string `key:"count"`
	// Service and Env say who used the key, and in which environment. Default: none.
	Service string `key:"service"`
	Env     string `key:"env"`

	// Lists gives several columns to id, time, site, meter, address or key, in place of the field
	// of that name. The ID's columns are unique and indexed together. Those of the time are
	// joined with a space, and the others with ":".
	Lists map[string][]string `key:"-"`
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
