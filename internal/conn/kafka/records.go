package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxBatchBytes bounds what one compressed batch may inflate to. Only one batch
// is inflated at a time.
const MaxBatchBytes = 64 << 20

// ErrTooLarge is why the records of a batch past MaxBatchBytes are unreadable.
var ErrTooLarge = fmt.Errorf("the compressed batch inflates to more than %d MiB", MaxBatchBytes>>20)

// Record is one step through a partition. Most steps are one record, but a step may also stand
// for offsets that hold nothing to apply, or for records that cannot be decoded. It is valid
// only until the next step.
type Record struct {
	Offset int64
	Epoch  int32
	// Count is 1 for a record. It is 0 for a step over offsets that hold nothing
	// to apply: markers, aborted records, and holes left by compaction.
	Count int64
	// Unreadable says why Count records, up to Offset, could not be decoded.
	Unreadable error
	// Removed is how many offsets compaction has emptied between the previous step and this
	// one. Transaction markers and aborted records are not counted while Kafka still has them.
	// Once compaction has removed them too, they cannot be told from lost records.
	Removed int64

	Timestamp  int64 // in Unix milliseconds; not positive if there is none
	Key, Value []byte
	headers    []byte
}

// Headers returns a copy of the record's headers.
func (r *Record) Headers() []kgo.RecordHeader {
	var headers []kgo.RecordHeader
	in := kbin.Reader{Src: r.headers}
	for n := in.VarintArrayLen(); n > 0 && in.Ok(); n-- {
		headers = append(headers, kgo.RecordHeader{Key: in.VarintString(), Value: slices.Clone(in.VarintBytes())})
	}
	return headers
}

// Decoder reads chunks without allocating per record. A property test checks that it agrees
// with kgo.ProcessFetchPartition. It is not safe for concurrent use.
type Decoder struct {
	decompressor kgo.Decompressor
	record       Record
}

// NewDecoder returns a decoder whose decompression is bounded.
func NewDecoder() (*Decoder, error) {
	// franz-go gives out a bounded decompressor only as a client's option. This
	// client never connects.
	client, err := kgo.NewClient(kgo.MaxDecompressBatchBytes(MaxBatchBytes), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return &Decoder{decompressor: client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)}, nil
}

// Decode visits the steps from c.Offset to c.Next in order, and stops at
// visit's first error.
func (d *Decoder) Decode(c *Chunk, visit func(*Record) error) error {
	aborted := slices.Clone(c.raw.AbortedTransactions)
	slices.SortFunc(aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{} // by producer
	next := c.Offset
	// stepOver visits a step that covers the offsets from first to r.Offset, unless it is
	// before the chunk's start.
	stepOver := func(first int64, r *Record) error {
		if r.Offset < next {
			return nil
		}
		r.Removed, next = max(0, first-next), r.Offset+1
		return visit(r)
	}
	step := func(r *Record) error { return stepOver(r.Offset+1-r.Count, r) }

	for b := range batches(c.raw.RecordBatches) {
		header := kmsg.RecordBatch{PartitionLeaderEpoch: -1}
		var err error
		skippedFrom := b.next() // from here on, the batch holds a marker or aborted records
		if !b.isFormat2() {
			err = d.decodeOld(b, step)
		} else if !b.checksumMatches() || header.ReadFrom(b) != nil {
			err = fmt.Errorf("the batch at offset %d fails its checksum", next)
		} else {
			for ; len(aborted) > 0 && aborted[0].FirstOffset < b.next(); aborted = aborted[1:] {
				aborting[aborted[0].ProducerID] = true
			}
			switch {
			case header.Attributes&control != 0:
				skippedFrom = header.FirstOffset
				if isAbortMarker(&header) {
					delete(aborting, header.ProducerID)
				}
			case header.Attributes&transactional != 0 && aborting[header.ProducerID]:
				skippedFrom = header.FirstOffset
			default:
				err = d.decodeBatch(&header, step)
			}
		}
		if err == nil {
			d.record = Record{Offset: b.next() - 1, Epoch: header.PartitionLeaderEpoch}
			err = stepOver(skippedFrom, &d.record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isAbortMarker(header *kmsg.RecordBatch) bool {
	var marker kmsg.Record
	return marker.ReadFrom(header.Records) == nil && len(marker.Key) >= 4 && marker.Key[2] == 0 && marker.Key[3] == 0
}

func (d *Decoder) decodeBatch(header *kmsg.RecordBatch, step func(*Record) error) error {
	r := &d.record
	last := header.FirstOffset + int64(header.LastOffsetDelta)
	// A batch with a good checksum will fail in the same way on every fetch. Retrying would
	// stop the partition for good, so its records are reported as unreadable.
	reportUnreadable := func(records int32, why error) error {
		*r = Record{
			Offset: last, Epoch: header.PartitionLeaderEpoch, Timestamp: header.MaxTimestamp,
			Count: int64(records), Unreadable: why,
		}
		return step(r)
	}

	data := header.Records
	if codec := kgo.CompressionCodecType(header.Attributes & codecMask); codec != kgo.CodecNone && header.NumRecords > 0 {
		var err error
		if data, err = d.decompressor.Decompress(data, codec); errors.Is(err, kgo.ErrMaxDecompress) {
			return reportUnreadable(header.NumRecords, ErrTooLarge)
		} else if err != nil {
			return reportUnreadable(header.NumRecords, fmt.Errorf("the batch cannot be decompressed: %w", err))
		}
	}

	*r = Record{Epoch: header.PartitionLeaderEpoch, Count: 1}
	records := kbin.Reader{Src: data}
	for i := range header.NumRecords {
		in := kbin.Reader{Src: records.VarintBytes()}
		in.Int8() // attributes, of which there are none
		r.Timestamp = header.FirstTimestamp + in.Varlong()
		r.Offset = header.FirstOffset + int64(in.Varint())
		r.Key, r.Value = in.VarintBytes(), in.VarintBytes()
		r.headers = in.Src
		if !in.Ok() || r.Offset > last {
			return reportUnreadable(header.NumRecords-i, errors.New("the batch's records are damaged"))
		}
		if header.Attributes&logAppendTime != 0 {
			r.Timestamp = header.MaxTimestamp
		}
		if err := step(r); err != nil {
			return err
		}
	}
	return nil
}

// decodeOld leaves the formats from before Kafka 0.11 to the library.
func (d *Decoder) decodeOld(b batch, step func(*Record) error) error {
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, d.decompressor, nil)
	if errors.Is(decoded.Err, kgo.ErrMaxDecompress) {
		return step(&Record{Offset: b.next() - 1, Epoch: -1, Count: 1, Unreadable: ErrTooLarge})
	}
	for _, old := range decoded.Records {
		r := Record{Offset: old.Offset, Epoch: -1, Count: 1, Timestamp: old.Timestamp.UnixMilli(), Key: old.Key, Value: old.Value}
		if err := step(&r); err != nil {
			return err
		}
	}
	return decoded.Err
}
