// Package readings owns the Redis keys that hold readings. A bucket is a list with one element
// for each slot, so a write is an LSET and a range is an LRANGE. Each series has a set of its
// buckets, and each shard indexes its series by site, by meter and by address. docs/storage.md
// lists the keys.
//
// It guarantees that writing the same readings again in the same order changes nothing, and
// that a read reports damaged data as an error. Package buckets is the public way to read
// these keys.
package readings

import (
	"strconv"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// keys names one shard's keys. A series is named as by format.AppendName.
type keys string

func keysOf(l *format.Layout, shard int) keys { return keys(l.Prefix(shard)) }

// bucket is a list of format.BucketSlots elements.
func (k keys) bucket(series string, number int64) string {
	return string(k) + "#r:" + series + ":" + strconv.FormatInt(number, 10)
}

// buckets is a sorted set of a series' bucket numbers, each its own score.
func (k keys) buckets(series string) string { return string(k) + "#b:" + series }

// The indexes are sorted sets with all scores 0. Their members are the parts of
// a series' name, in these orders.
func (k keys) bySite() string    { return string(k) + "#sites" }     // site, meter, address
func (k keys) byMeter() string   { return string(k) + "#meters" }    // meter, site, address
func (k keys) byAddress() string { return string(k) + "#addresses" } // address, site, meter

// shapes is a hash of format.Shape values by ID.
func (k keys) shapes() string { return string(k) + "#shapes" }

// oldest is a sorted set whose one member is scored by the lowest number of a
// bucket that the shard has had. It tells whether any reading has expired.
func (k keys) oldest() string { return string(k) + "#oldest" }

// erasedOnly is a sorted set of the series that have had erases and no reading.
func (k keys) erasedOnly() string { return string(k) + "#erased-only" }
