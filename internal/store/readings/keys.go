// Package readings owns the Redis keys that hold readings. A bucket begins as a list with one
// element for each slot, so a write is an LSET. In format 2, a bucket that has gone quiet or
// has grown large is sealed, which replaces its list with compressed blocks. Each series has a
// set of its buckets, and each shard indexes its series by site, by meter and by address.
// docs/storage.md lists the keys.
//
// It guarantees that writing the same readings again in the same order changes no answer, that
// sealing changes no answer, and that a read reports damaged data as an error. Package buckets
// is the public way to read these keys.
package readings

import (
	"strconv"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// keys names one shard's keys. A series is named as by format.AppendName.
type keys string

func keysOf(l *format.Layout, shard int) keys { return keys(l.Prefix(shard)) }

// BucketID names one bucket.
type BucketID struct {
	Series string // as format.AppendName spells it
	Number int64
}

func (b BucketID) shard(l *format.Layout) int { return l.ShardOf([]byte(b.Series)) }

// firstSlot is the number of the slot at index 0.
func (b BucketID) firstSlot(l *format.Layout) int64 { return l.SlotAt(format.Place{Bucket: b.Number}) }

// end is the first millisecond after the bucket.
func (b BucketID) end(l *format.Layout) int64 {
	return l.SlotStart(l.SlotAt(format.Place{Bucket: b.Number + 1}))
}

// member stands for the bucket in unsealed and sharedBytes.
func (b BucketID) member() string { return b.Series + ":" + strconv.FormatInt(b.Number, 10) }

// parseMember is the inverse of member.
func parseMember(member string) (b BucketID, ok bool) {
	colon := strings.LastIndexByte(member, ':')
	number, err := strconv.ParseInt(member[colon+1:], 10, 64)
	return BucketID{member[:max(colon, 0)], number}, colon >= 0 && err == nil
}

// bucket is a list of format.BucketSlots elements. Once it is sealed, it is a string that
// holds one block, or a sorted set of blocks that are scored by the last time that each covers.
func (k keys) bucket(b BucketID) string { return string(k) + "#r:" + b.member() }

// secondList takes the writes to a sealed bucket. Only an app that keeps all readings has it.
func (k keys) secondList(b BucketID) string { return string(k) + "#w:" + b.member() }

// unsealed is a sorted set of the buckets that have a list, scored by when to seal them.
func (k keys) unsealed() string { return string(k) + "#unsealed" }

// sharedBytes is a hash of how many bytes each list has taken in slots that readings share.
func (k keys) sharedBytes() string { return string(k) + "#shared-bytes" }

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

// displaced is a sorted set of the marks of slots that have lost a record to another.
func (k keys) displaced() string { return string(k) + "#displaced" }

// erasedOnly is a sorted set of the series that have had erases and no reading.
func (k keys) erasedOnly() string { return string(k) + "#erased-only" }
