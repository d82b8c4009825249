// Package lists keeps readings in Redis. A bucket is a list with one element
// for each slot, so a write is an LSET and a range is an LRANGE. Each series
// lists its buckets, and each shard indexes its series three ways.
// docs/storage.md lists the keys. Package buckets is the public way to read them.
package lists

import (
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/internal/layout"
)

// keys names one shard's keys. A series is named as by element.AppendName.
type keys string

func keysOf(l *layout.Layout, shard int) keys { return keys(l.Prefix(shard)) }

// bucket is a list of layout.BucketSlots elements.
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

// shapes is a hash of element.Shapes by ID.
func (k keys) shapes() string { return string(k) + "#shapes" }

// retention is the number of days by which the sweep last set all expiries.
func (k keys) retention() string { return string(k) + "#retention" }

// expiry returns when a bucket's last slot is more than days old. A day to
// spare lets a reading that is accepted at the edge of retention be read back.
func expiry(l *layout.Layout, number int64, days int) time.Time {
	end := l.SlotStart(l.SlotAt(layout.Place{Bucket: number + 1}))
	return time.UnixMilli(end).UTC().AddDate(0, 0, days+1)
}
