// Package config gathers the other packages' settings into one [Config], and owns the loading
// of it from a file and the environment. A Config that [Load] returns is valid. An unknown key
// is an error, and an error names the key or file at fault without showing any secret.
package config

import (
	"cmp"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/query/meters"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/schema"
)

// Config is the whole configuration. A field's `key` tag is its name in a file, so a new
// setting needs only a tagged field, a default and a row in docs/configuration.md.
type Config struct {
	// App prefixes the Redis keys, so that apps can share servers. Default: tallymeter.
	App string `key:"app"`
	// Timezone decides where a day begins, and is stored with the data. Default: UTC.
	Timezone string `key:"timezone"`
	// Earliest, spelled as in records, is the time before which a record is expired.
	// Default: 1990-01-01, which catches devices whose clock fell back to 1970.
	Earliest string `key:"earliest"`
	// MaxFuture is how far ahead a record may be dated. Default: 24h. A higher value accepts
	// records from clocks that run further ahead, which then look like the latest ones.
	MaxFuture time.Duration    `key:"max_future"`
	Kafka     kafka.Config     `key:"kafka"`
	Redis     redisconn.Config `key:"redis"`
	HTTP      HTTP             `key:"http"`
	Batch     Batch            `key:"batch"`
	Usage     Usage            `key:"usage"`
	Readings  Readings         `key:"readings"`
	Backfill  backfill.Config  `key:"backfill"`

	// Set by Validate.
	calendar *calendar.Calendar
	earliest time.Time
}

// Batch bounds what the consumer holds in memory.
type Batch struct {
	// MaxWait is the longest that a record waits once the consumer has caught up. Default:
	// 200ms. A longer wait merges more repeats into one write, but delays answers.
	MaxWait time.Duration `key:"max_wait"`
	// Memory is the size at which fetching pauses. Default: 256MiB. With more memory, a
	// backlog is drained with fewer writes.
	Memory setting.Size `key:"memory"`
}

// Usage has the settings for counting uses of keys.
type Usage struct {
	// Topics defaults to config-usage. An empty list turns the reading of usage records off.
	Topics []string `key:"topics"`
	// RetentionDays is how long counts per key are kept. Default: 30. 0 keeps every day,
	// so that Redis grows without end.
	RetentionDays int `key:"retention_days"`
	// Fields maps a field's name to its paths, for JSON that uses other names. Default: none.
	Fields map[string][]string `key:"fields"`
	// Inputs are sources of JSON that have a shape of their own, by name. Default: none.
	Inputs map[string]Input `key:"inputs"`
	// Catalogs list the keys that exist, by category. Without one, a key that was never
	// used cannot be reported.
	Catalogs map[string]report.CatalogConfig `key:"catalogs"`
	// Rules say which keys to keep or ignore, and who is retired, by category.
	Rules map[string]report.Rules `key:"rules"`
	// Readers stores which service read each key, and in which environment. Default: true.
	// Without it Redis holds less, and a verdict cannot tell that one service has gone silent.
	Readers bool `key:"readers"`
	// DedupeWindow is how long a record's ID is remembered, so that a repeat counts once.
	// Default: 0, which ignores IDs. Redis holds every ID of the window.
	DedupeWindow time.Duration `key:"dedupe_window"`
}

// Readings has the settings for storing series of values.
type Readings struct {
	// Topics defaults to meter-readings. An empty list turns the reading of meter readings
	// off.
	Topics []string `key:"topics"`
	// Keep is "all" for one reading per millisecond, or "latest" for one per slot, and is
	// stored with the data. If it is not set it means "latest", but answers that lost a
	// reading say so.
	Keep string `key:"keep"`
	// Slot groups readings in storage, and is stored with the data. Default: 1d. Unless all
	// readings are kept, those that share a slot displace each other.
	Slot calendar.Slot `key:"slot"`
	// RetentionDays is how long readings are kept. Default: 0, for ever.
	RetentionDays int `key:"retention_days"`
	// BucketSlots is the length of one Redis list, and is stored with the data. SlotsInBucket
	// has its default. Longer buckets need fewer keys once they are sealed, but take more memory
	// until then, and slow each write.
	BucketSlots int `key:"bucket_slots"`
	// Fields and Inputs are as for Usage.
	Fields map[string][]string `key:"fields"`
	Inputs map[string]Input    `key:"inputs"`
	// EraseTopic holds the erases of whole series, and must never expire. Default: none, so
	// that series cannot be erased.
	EraseTopic string `key:"erase_topic"`
	// Types say what the series' numbers mean, by name. They apply when reading, so they can
	// change at any time. Default: none, so that each question about consumption needs a kind.
	Types map[string]consumption.Type `key:"types"`
	// Tariffs cut the week into bands, by name. Default: none.
	Tariffs map[string]consumption.Tariff `key:"tariffs"`
	// Catalog lists the meters that should exist, with their labels. Default: none.
	Catalog meters.CatalogConfig `key:"catalog"`
}

// Meters returns the settings that say what the series' numbers mean.
func (r Readings) Meters() meters.Config {
	return meters.Config{Types: r.Types, Tariffs: r.Tariffs, Catalog: r.Catalog}
}

// KeepsAll reports whether readings that share a slot are all kept.
func (r Readings) KeepsAll() bool { return r.Keep == "all" }

// SlotsInBucket returns BucketSlots or its default. Released apps were stored with 128, so only
// an app that keeps all readings can have the length that suits sealed buckets.
func (r Readings) SlotsInBucket() int {
	if r.KeepsAll() {
		return cmp.Or(r.BucketSlots, 256)
	}
	return cmp.Or(r.BucketSlots, 128)
}

// Default returns the defaults. Change what you need, then call Validate.
func Default() Config {
	return Config{
		App:       "tallymeter",
		Timezone:  "UTC",
		Earliest:  "1990-01-01",
		MaxFuture: 24 * time.Hour,
		Kafka:     kafka.DefaultConfig(),
		Redis:     redisconn.DefaultConfig(),
		HTTP:      HTTP{Listen: "127.0.0.1:8080", QueryTimeout: 30 * time.Second, MaxQueries: 4},
		Batch:     Batch{MaxWait: 200 * time.Millisecond, Memory: 256 * setting.MiB},
		Usage:     Usage{Topics: []string{"config-usage"}, RetentionDays: 30, Readers: true},
		Readings:  Readings{Topics: []string{"meter-readings"}, Catalog: meters.DefaultCatalogConfig()},
		Backfill:  backfill.DefaultConfig(),
	}
}

// Calendar returns the calendar of the app's zone, as of the last Validate.
func (c Config) Calendar() *calendar.Calendar { return c.calendar }

// Rules returns the settings by which records are judged. Validate must have passed.
func (c Config) Rules() schema.Rules {
	return schema.Rules{
		Zone:                 c.calendar.Zone(),
		Earliest:             c.earliest,
		MaxFuture:            c.MaxFuture,
		ReadingRetentionDays: c.Readings.RetentionDays,
		CalendarSlots:        c.Readings.Slot.IsCalendar() && !c.Readings.KeepsAll(),
		IgnoreReaders:        !c.Usage.Readers,
		DedupeWindow:         c.Usage.DedupeWindow,
		UsageFields:          c.Usage.Fields,
		ReadingFields:        c.Readings.Fields,
		UsageInputs:          schemaInputs(c.Usage.Inputs),
		ReadingInputs:        schemaInputs(c.Readings.Inputs),
	}
}
