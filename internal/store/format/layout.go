// Package format owns the stored form of an app's data. docs/storage.md has the byte diagrams.
//
// A Layout says which shard holds a key or a series, how a shard's Redis keys begin, and which
// bucket holds a time. The same settings always give the same places, so any program can find
// the data. A reading is encoded as one Element of a Redis list, and a series as a name. Every
// value decodes to exactly the number that was encoded, and bytes that cannot be decoded give
// ErrDamaged. The package does no I/O.
package format

import (
	"cmp"
	"hash/crc32"
	"strconv"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// Version is the latest format of the stored data. This release reads and writes every format up
// to it.
const Version = 2

// Settings shape the stored data, so they are saved with it.
type Settings struct {
	// Format is the one in which the app was loaded, or is to be created. An upgrade raises it
	// under a running program, so ask the ledger for the present one.
	Format      int           `json:"format"`
	Shards      int           `json:"shards"`
	Timezone    string        `json:"timezone"`
	Slot        calendar.Slot `json:"slot"`
	BucketSlots int           `json:"bucket_slots"`
	// KeepAll keeps one reading for each millisecond, and not one for each slot. It needs
	// format 2.
	KeepAll bool `json:"-"`
}

// Validate checks the configured redis.format and readings.keep. Either may be unset.
func Validate(version int, keep string) error {
	switch {
	case version < 0 || version > Version:
		return setting.Errorf("redis.format", "is %d, but must be 1 or 2, or unset for the latest", version)
	case keep != "" && keep != "latest" && keep != "all":
		return setting.Errorf("readings.keep", "is %q, but must be all or latest", keep)
	case keep == "all" && version == 1:
		return setting.Errorf("readings.keep", "is all, which needs format 2, but redis.format is 1: remove one of the two")
	}
	return nil
}

// Layout is one app's settings, ready for use. It is immutable.
type Layout struct {
	Settings
	App      string
	Calendar *calendar.Calendar
	prefixes []string
}

// NewLayout lays out app with the given settings. A Format of 0 means Version.
func NewLayout(app string, s Settings) (*Layout, error) {
	cal, err := calendar.Load(s.Timezone)
	if err != nil {
		return nil, err
	}
	s.Format = cmp.Or(s.Format, Version)
	l := &Layout{Settings: s, App: app, Calendar: cal, prefixes: make([]string, s.Shards)}
	for shard := range l.prefixes {
		l.prefixes[shard] = app + ":{" + strconv.Itoa(shard) + "}:"
	}
	if s.Shards == 1 {
		l.prefixes[0] = app + ":" // plain keys, for readers that know nothing of shards
	}
	return l, nil
}

// ShardOf returns the shard of a usage key, a series' name or a source's name.
func (l *Layout) ShardOf(name []byte) int {
	return int(crc32.ChecksumIEEE(name) % uint32(l.Shards))
}

// Prefix begins every Redis key of a shard. Its hash tag keeps the shard on
// one node of a cluster.
func (l *Layout) Prefix(shard int) string { return l.prefixes[shard] }

// Place is the list element that holds one slot of a series.
type Place struct {
	Bucket int64
	Index  int
}

// PlaceOf returns the place of a slot. Buckets before 1970 are negative.
func (l *Layout) PlaceOf(slot int64) Place {
	size := int64(l.BucketSlots)
	bucket, index := slot/size, slot%size
	if index < 0 {
		bucket, index = bucket-1, index+size
	}
	return Place{bucket, int(index)}
}

// SlotAt is the inverse of PlaceOf.
func (l *Layout) SlotAt(p Place) int64 { return p.Bucket*int64(l.BucketSlots) + int64(p.Index) }

// SlotOf returns the slot that holds a time in Unix milliseconds.
func (l *Layout) SlotOf(ms int64) int64 { return l.Calendar.SlotOf(l.Slot, ms) }

// SlotStart returns the first millisecond of a slot.
func (l *Layout) SlotStart(slot int64) int64 { return l.Calendar.SlotStart(l.Slot, slot) }

// BucketOf returns the number of the bucket that holds a time in Unix milliseconds.
func (l *Layout) BucketOf(ms int64) int64 { return l.PlaceOf(l.SlotOf(ms)).Bucket }
