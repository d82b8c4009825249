package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
)

// batch is one whole record batch, or before format 2 one message.
type batch []byte

// These are the byte positions of the header fields that are read before a batch is decoded.
const (
	lengthEnd         = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	firstTimestampAt  = 27
	maxTimestampAt    = 35
	headerBytes       = 61
)

// The attributes of a batch.
const (
	codecMask     = 0x07
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batches yields the whole batches of a reply, which may end with part of one.
func batches(data []byte) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		for len(data) > magicAt {
			size := lengthEnd + int64(binary.BigEndian.Uint32(data[lengthEnd-4:]))
			if size <= magicAt || size > int64(len(data)) || !yield(batch(data[:size])) {
				return
			}
			data = data[size:]
		}
	}
}

// isFormat2 reports whether b has the format that Kafka has written since 0.11.
func (b batch) isFormat2() bool { return b[magicAt] == 2 && len(b) >= headerBytes }

// next is the offset after the batch. Compaction may have removed its last
// records, or all of them.
func (b batch) next() int64 {
	next := int64(binary.BigEndian.Uint64(b)) + 1
	if b.isFormat2() {
		next += int64(int32(binary.BigEndian.Uint32(b[lastOffsetDeltaAt:])))
	}
	return next
}

func (b batch) firstTimestamp() int64 {
	if !b.isFormat2() {
		return 0
	}
	last := int64(binary.BigEndian.Uint64(b[maxTimestampAt:]))
	if binary.BigEndian.Uint16(b[attributesAt:])&logAppendTime != 0 {
		return last
	}
	return min(last, int64(binary.BigEndian.Uint64(b[firstTimestampAt:])))
}

func (b batch) checksumMatches() bool {
	return crc32.Checksum(b[attributesAt:], castagnoli) == binary.BigEndian.Uint32(b[crcAt:])
}
