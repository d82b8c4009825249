// Package change owns what one flush does to each shard, and the in-memory Batch in which the
// consumer and backfill gather it. A batch sorts records into shards, and merges the repeats
// of a key into one write. The packages that own Redis keys turn the result into arguments of
// the flush script.
//
// A record is added only to the shards that do not have it yet. A batch reports that it is
// full before it takes too much memory, or before one shard's writes would hold Redis for
// long. The package does no I/O.
package change

import (
	"encoding/binary"
	"iter"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// Shard is a batch's part for one shard.
type Shard struct {
	Days    []*Day
	Gauges  []*Gauge
	Reports []*Report
	Buckets []*Bucket
	Shapes  map[format.ShapeID]string

	// Identified has the usage records with IDs, which the fields above leave out. It and
	// Window may be nil.
	Identified *Identified
	Window     *Window

	Tallies map[Tally]int64
	Rejects []Reject // the latest KeptRejects, oldest first
	Losses  []Loss
	// Omissions counts rejected records by the data that they would have been part of.
	Omissions map[Omission]int64
	// Arrivals has the latest Source.Arrived of each omission's records.
	Arrivals map[Omission]int64
}

// Day is the uses of one category on one day.
type Day struct {
	Category string
	Day      calendar.Day
	Uses     []*Use
	// FirstStreamed is the earliest time of a use that the stream brought, or
	// Never. A backfill must stay before it.
	FirstStreamed int64
	// Named says that some of the Uses have Evidence.
	Named bool

	envs map[string]bool // that have been charged for
}

// Never is later than any time.
const Never = 1<<63 - 1

// Use is a key's uses, summed. A Count of 0 only moves the key's last use.
type Use struct {
	Key   string
	Count uint64
	// Evidence is nil if no use had a service or an env.
	Evidence *Evidence
}

// Gauge is the winning value of a gauge.
type Gauge struct {
	Category, Key string
	Value         float64
	Time          int64
	Rank          int64 // of its Source

	order int64 // of its record in the batch
}

// Bucket is the readings for one list, in the order of their arrival.
type Bucket struct {
	Series string // as format.AppendName spells it
	Number int64
	// New is a guess that Redis has no such bucket yet. It picks the cheaper way
	// to write, and no result depends on it.
	New bool
	// Finished is a guess that no more readings will come, so the bucket is sealed at once. No
	// result depends on it either.
	Finished bool
	log      []byte
}

// Add appends an element, and returns the number of bytes by which the bucket grew. Each
// reading takes only 2 bytes besides its element, so a batch can hold millions.
func (b *Bucket) Add(index int, encoded []byte) int {
	before := cap(b.log)
	b.log = binary.AppendUvarint(b.log, uint64(index))
	b.log = binary.AppendUvarint(b.log, uint64(len(encoded)))
	b.log = append(b.log, encoded...)
	return cap(b.log) - before
}

// after returns the place in the log that follows the element at a place.
func (b *Bucket) after(at int) int {
	_, width := binary.Uvarint(b.log[at:])
	size, sizeWidth := binary.Uvarint(b.log[at+width:])
	return at + width + sizeWidth + int(size)
}

// HasAtLeast reports whether Add was given so many elements.
func (b *Bucket) HasAtLeast(count int) bool {
	for at := 0; count > 0 && at < len(b.log); count-- {
		at = b.after(at)
	}
	return count == 0
}

// Split returns a bucket with the first elements, which take about so many bytes, and one
// with the rest. The rest is nil if there is none.
func (b *Bucket) Split(bytes int) (first, rest *Bucket) {
	if len(b.log) <= bytes {
		return b, nil
	}
	at := 0
	for at < bytes {
		at = b.after(at)
	}
	if at == len(b.log) {
		return b, nil
	}
	first = &Bucket{Series: b.Series, Number: b.Number, New: b.New, log: b.log[:at]}
	return first, &Bucket{Series: b.Series, Number: b.Number, Finished: b.Finished, log: b.log[at:]}
}

// All yields each index and element that Add was given.
func (b *Bucket) All() iter.Seq2[int, format.Element] {
	return func(yield func(int, format.Element) bool) {
		text := string(b.log)
		for at := 0; at < len(text); {
			index, width := binary.Uvarint(b.log[at:])
			at += width
			size, width := binary.Uvarint(b.log[at:])
			at += width + int(size)
			if !yield(int(index), format.Element(text[at-int(size):at])) {
				return
			}
		}
	}
}

// Tally names a count of records.
type Tally struct {
	// Reason is why the records were rejected, or "" if they were applied.
	Reason schema.Reason
	// Duplicate marks records that changed nothing, because their IDs had been applied.
	Duplicate bool
	// Filtered marks records that an input's mapping leaves out.
	Filtered bool
	// Usage marks usage records from the stream. They are also counted by the
	// Day of their arrival, so that a report can judge its evidence.
	Usage bool
	Day   calendar.Day
}

// KeptRejects is how many of its latest rejections a shard keeps.
const KeptRejects = 100

// Reject describes a rejected record or row.
type Reject struct {
	Source    string        `json:"source"`    // a topic, or "backfill:" and a job
	Partition int32         `json:"partition"` // 0 for a job
	Offset    string        `json:"offset"`    // or a row's ID, in decimal
	Reason    schema.Reason `json:"reason"`
	Message   string        `json:"message"`
	Time      int64         `json:"time"` // when it was rejected
	// About is the data that the record seems to be about, so that an erase can find the
	// rejection. It is nil if that is not known.
	About []Scope `json:"about,omitempty"`
}

// Source is the partition or backfill job that a record comes from.
type Source struct {
	// Stream is false for a backfill.
	Stream bool
	// Rank decides between gauges of equal time from different sources.
	Rank int64
	// Home is the shard that counts the source's records and rejections.
	Home int
	// Arrived is the Kafka timestamp of the record being rejected, or 0 if it has none.
	Arrived int64
	// Has reports whether a shard already has the record being added. It is nil
	// unless a crash or a rollback has left some shards ahead of the others.
	Has func(shard int) bool
}

// Needs reports whether a shard lacks the record being added.
func (s *Source) Needs(shard int) bool { return s.Has == nil || !s.Has(shard) }
