package change

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

type readingIndex struct {
	buckets map[string]*pendingBucket
	last    *pendingBucket
	shapes  map[string]format.ShapeID

	// The slot of the last reading. Meters report together, so the next reading
	// most likely shares it.
	place      format.Place
	start, end int64

	id, scratch []byte
}

type pendingBucket struct {
	Bucket
	id    string // the series' name, then the bucket's number
	shard int
	// next is the bucket that was used right after this one last time. Series usually arrive
	// in the same order each time, so this saves a map look-up.
	next *pendingBucket
}

// AddReading adds a checked reading, if its shard needs it.
func (b *Batch) AddReading(from *Source, r *schema.Reading) {
	index := &b.readings
	if r.Time < index.start || r.Time >= index.end {
		slot := b.layout.SlotOf(r.Time)
		index.place = b.layout.PlaceOf(slot)
		index.start, index.end = b.layout.SlotStart(slot), b.layout.SlotStart(slot+1)
	}
	bucket := b.bucketFor(from, r)
	if bucket == nil {
		return
	}
	var shape format.ShapeID
	if format.NeedsShape(r) {
		shape = b.shape(bucket.shard, r)
	}
	index.scratch = format.AppendElement(index.scratch[:0], r, from.Stream, uint32(r.Time-index.start), shape)
	b.Reserve(bucket.Add(index.place.Index, index.scratch))
}

// bucketFor returns the bucket for r, or nil if its shard already has r.
func (b *Batch) bucketFor(from *Source, r *schema.Reading) *pendingBucket {
	index := &b.readings
	name := format.AppendName(index.id[:0], r.Site, r.Meter, r.Address)
	index.id = binary.LittleEndian.AppendUint64(name, uint64(index.place.Bucket))

	var bucket *pendingBucket
	if last := index.last; last != nil && last.next != nil && last.next.id == string(index.id) {
		bucket = last.next
	} else if bucket = index.buckets[string(index.id)]; bucket == nil {
		shard := b.layout.ShardOf(name)
		if !from.Needs(shard) {
			return nil
		}
		bucket = b.newBucket(shard, string(index.id), len(name))
	}
	if index.last != nil && index.last.next != bucket {
		index.last.next = bucket
	}
	index.last = bucket
	if !from.Needs(bucket.shard) {
		return nil
	}
	return bucket
}

func (b *Batch) newBucket(shard int, id string, nameLength int) *pendingBucket {
	index := &b.readings
	bucket := &pendingBucket{id: id, shard: shard}
	bucket.Series, bucket.Number = id[:nameLength], index.place.Bucket
	if index.buckets == nil {
		index.buckets = map[string]*pendingBucket{}
	}
	index.buckets[id] = bucket
	b.shards[shard].Buckets = append(b.shards[shard].Buckets, &bucket.Bucket)
	b.Reserve(bucketBytes + len(id))
	return bucket
}

// shape returns the ID of r's shape, which is the names of its values and attributes. It also
// adds the shape to what the shard will store.
func (b *Batch) shape(shard int, r *schema.Reading) format.ShapeID {
	index := &b.readings
	index.scratch = format.AppendShape(index.scratch[:0], r)
	id, known := index.shapes[string(index.scratch)]
	if !known {
		id = format.ShapeIDOf(index.scratch)
		if index.shapes == nil {
			index.shapes = map[string]format.ShapeID{}
		}
		index.shapes[string(index.scratch)] = id
	}
	s := &b.shards[shard]
	if _, listed := s.Shapes[id]; !listed {
		if s.Shapes == nil {
			s.Shapes = map[format.ShapeID]string{}
		}
		s.Shapes[id] = string(index.scratch)
		b.charge(shard, 1, 2*(useBytes+len(index.scratch)))
	}
	return id
}
