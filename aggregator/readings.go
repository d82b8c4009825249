package aggregator

import (
	"encoding/binary"

	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/schema"
)

type readingIndex struct {
	buckets map[string]*bucket
	last    *bucket
	shapes  map[string]element.ShapeID

	// The slot of the last reading. Meters report together, so the next reading
	// most likely shares it.
	place      layout.Place
	start, end int64

	id, scratch []byte
}

type bucket struct {
	change.Bucket
	id    string // the series' name, then the bucket's number
	shard int
	// next is the bucket that followed this one last time. Series come round in
	// the same order day after day, and then no map is consulted.
	next *bucket
}

// AddReading adds a checked reading, if its shard needs it.
func (b *Batch) AddReading(from *change.Source, r *schema.Reading) {
	index := &b.readings
	if r.Time < index.start || r.Time >= index.end {
		slot := b.layout.SlotOf(r.Time)
		index.place = b.layout.PlaceOf(slot)
		index.start, index.end = b.layout.SlotStart(slot), b.layout.SlotStart(slot+1)
	}
	k := b.bucket(from, r)
	if k == nil {
		return
	}
	var shape element.ShapeID
	if element.NeedsShape(r) {
		shape = b.shape(k.shard, r)
	}
	index.scratch = element.Append(index.scratch[:0], r, from.Stream, uint32(r.Time-index.start), shape)
	b.Reserve(k.Add(index.place.Index, index.scratch))
}

// bucket returns the bucket for r, or nil if its shard already has r.
func (b *Batch) bucket(from *change.Source, r *schema.Reading) *bucket {
	index := &b.readings
	name := element.AppendName(index.id[:0], r.Site, r.Meter, r.Address)
	index.id = binary.LittleEndian.AppendUint64(name, uint64(index.place.Bucket))

	var k *bucket
	if last := index.last; last != nil && last.next != nil && last.next.id == string(index.id) {
		k = last.next
	} else if k = index.buckets[string(index.id)]; k == nil {
		shard := b.layout.ShardOf(name)
		if !from.Needs(shard) {
			return nil
		}
		k = b.newBucket(shard, string(index.id), len(name))
	}
	if index.last != nil && index.last.next != k {
		index.last.next = k
	}
	index.last = k
	if !from.Needs(k.shard) {
		return nil
	}
	return k
}

func (b *Batch) newBucket(shard int, id string, nameLength int) *bucket {
	index := &b.readings
	k := &bucket{id: id, shard: shard}
	k.Series, k.Number = id[:nameLength], index.place.Bucket
	if index.buckets == nil {
		index.buckets = map[string]*bucket{}
	}
	index.buckets[id] = k
	b.shards[shard].Buckets = append(b.shards[shard].Buckets, &k.Bucket)
	b.Reserve(bucketBytes + len(id))
	return k
}

// shape returns the ID of r's shape, and sees that the shard will store it.
func (b *Batch) shape(shard int, r *schema.Reading) element.ShapeID {
	index := &b.readings
	index.scratch = element.AppendShape(index.scratch[:0], r)
	id, known := index.shapes[string(index.scratch)]
	if !known {
		id = element.ShapeIDOf(index.scratch)
		if index.shapes == nil {
			index.shapes = map[string]element.ShapeID{}
		}
		index.shapes[string(index.scratch)] = id
	}
	s := &b.shards[shard]
	if _, listed := s.Shapes[id]; !listed {
		if s.Shapes == nil {
			s.Shapes = map[element.ShapeID]string{}
		}
		s.Shapes[id] = string(index.scratch)
		b.spend(shard, 1, 2*(useBytes+len(index.scratch)))
	}
	return id
}
