package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go/compress/snappy"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// javaSnappy is snappy in the framing that Java's producer uses.
const javaSnappy = -1

func encodeBatch(header kmsg.RecordBatch, codec int, records ...kmsg.Record) []byte {
	var data []byte
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		data = r.AppendTo(data)
	}
	var packed bytes.Buffer
	if codec == javaSnappy {
		w := (&snappy.Codec{Framing: snappy.Framed}).NewWriter(&packed)
		_, _ = w.Write(data)
		_ = w.Close()
		data, codec = packed.Bytes(), int(kgo.CodecSnappy)
	} else if codec > 0 {
		data, _ = compressors[codec-1].Compress(&packed, data)
	}
	header.Magic, header.NumRecords, header.Records = 2, int32(len(records)), data
	header.Attributes |= int16(codec)
	header.Length = int32(headerBytes - lengthEnd + len(data))
	return withChecksum(header.AppendTo(nil))
}

func withChecksum(b []byte) []byte {
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[attributesAt:], castagnoli))
	return b
}

var compressors = func() (all []kgo.Compressor) {
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		c, _ := kgo.DefaultCompressor(codec)
		all = append(all, c)
	}
	return all
}()

// randomLog has every codec, holes and emptied batches, and interleaved
// transactions that commit or abort.
func randomLog(r *rand.Rand) (log kmsg.FetchResponseTopicPartition) {
	var offset int64
	began := map[int64]int64{} // open transactions, by producer
	end := func(producer int64) {
		first, open := began[producer]
		if !open {
			return
		}
		marker := []byte{0, 0, 0, byte(r.IntN(2))}
		if marker[3] == 0 {
			log.AbortedTransactions = append(log.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: producer, FirstOffset: first})
		}
		header := kmsg.RecordBatch{FirstOffset: offset, Attributes: transactional | control, ProducerID: producer}
		log.RecordBatches = append(log.RecordBatches, encodeBatch(header, 0, kmsg.Record{Key: marker})...)
		offset++
		delete(began, producer)
	}
	for i := range 12 {
		header := kmsg.RecordBatch{
			FirstOffset: offset + int64(r.IntN(2)), LastOffsetDelta: int32(r.IntN(5)), PartitionLeaderEpoch: int32(i / 4),
			FirstTimestamp: 1000, MaxTimestamp: 2000, ProducerID: int64(r.IntN(3)), Attributes: int16(r.IntN(2) * logAppendTime),
		}
		if header.ProducerID > 0 {
			header.Attributes |= transactional
			if _, open := began[header.ProducerID]; !open {
				began[header.ProducerID] = header.FirstOffset
			}
		}
		var records []kmsg.Record
		for delta := range header.LastOffsetDelta + 1 {
			record := kmsg.Record{OffsetDelta: delta, TimestampDelta64: r.Int64N(1000)}
			switch r.IntN(4) {
			case 0:
				continue // compacted away
			case 1:
				record.Key, record.Headers = []byte("key"), []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: "null"}}
			case 2:
				record.Value = bytes.Repeat([]byte{byte(delta)}, r.IntN(60))
			}
			records = append(records, record)
		}
		codec := r.IntN(6) - 1
		if len(records) == 0 {
			codec = 0
		}
		log.RecordBatches = append(log.RecordBatches, encodeBatch(header, codec, records...)...)
		offset = header.FirstOffset + int64(header.LastOffsetDelta) + 1
		end(int64(r.IntN(5)))
	}
	log.RecordBatches = log.RecordBatches[:len(log.RecordBatches)-r.IntN(2)*r.IntN(100)] // a reply may be cut
	return log
}

func describe(offset int64, epoch int32, timestamp int64, key, value []byte, headers []kgo.RecordHeader) string {
	return fmt.Sprintf("%d %d %d %#v %#v %#v", offset, epoch, timestamp, key, value, headers)
}

// decode returns what a decoder makes of a reply, and the offset that it reaches.
func decode(t *testing.T, d *Decoder, raw kmsg.FetchResponseTopicPartition, from int64) (records []string, next int64, err error) {
	t.Helper()
	chunk := Chunk{PartitionOffset: PartitionOffset{Offset: from}, Next: from}
	chunk.fill(&raw)
	next = from
	err = d.Decode(&chunk, func(r *Record) error {
		if next = r.Offset + 1; r.Unreadable != nil {
			records = append(records, fmt.Sprintf("%d unreadable up to %d: %v", r.Count, r.Offset, r.Unreadable))
		} else if r.Count > 0 {
			records = append(records, describe(r.Offset, r.Epoch, r.Timestamp, r.Key, r.Value, r.Headers()))
		}
		return nil
	})
	if err == nil && next != chunk.Next {
		t.Errorf("decoding reached %d, and the headers said %d", next, chunk.Next)
	}
	return records, next, err
}

func newDecoder(t *testing.T) *Decoder {
	t.Helper()
	d, err := NewDecoder()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestDecoderAgreesWithTheLibrary(t *testing.T) {
	d := newDecoder(t)
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		raw := randomLog(r)
		// A fetch may begin inside the first batch.
		from := r.Int64N(slices.Collect(batches(raw.RecordBatches))[0].next())
		fetched, wantNext := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted()}, &raw, kgo.DefaultDecompressor(), nil)
		var want []string
		for _, r := range fetched.Records {
			want = append(want, describe(r.Offset, r.LeaderEpoch, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
		}
		got, next, err := decode(t, d, raw, from)
		if err := errors.Join(err, fetched.Err); err != nil || next != wantNext || !slices.Equal(got, want) {
			t.Fatalf("seed %d: %v\nreached %d with %q\nlibrary %d with %q", seed, err, next, got, wantNext, want)
		}
	}
}

func TestBatchesThatCannotBeRead(t *testing.T) {
	header := kmsg.RecordBatch{LastOffsetDelta: 1}
	two := []kmsg.Record{{Value: []byte("a")}, {OffsetDelta: 1, Value: make([]byte, 100)}}
	after := encodeBatch(kmsg.RecordBatch{FirstOffset: 2}, 0, kmsg.Record{})
	spoil := func(b []byte, at int) []byte { b[at] ^= 0x55; return b }
	for name, test := range map[string]struct {
		batch []byte
		want  string
	}{
		"bomb":            {encodeBatch(header, int(kgo.CodecZstd), two[0], kmsg.Record{OffsetDelta: 1, Value: make([]byte, MaxBatchBytes)}), "2 unreadable up to 1: " + ErrTooLarge.Error()},
		"bad compression": {withChecksum(spoil(encodeBatch(header, int(kgo.CodecGzip), two...), headerBytes)), "2 unreadable up to 1: the batch cannot be decompressed"},
		"bad record":      {withChecksum(spoil(encodeBatch(header, 0, two...), headerBytes+9)), "1 unreadable up to 1: the batch's records are damaged"},
	} {
		got, next, err := decode(t, newDecoder(t), kmsg.FetchResponseTopicPartition{RecordBatches: append(test.batch, after...)}, 0)
		if err != nil || next != 3 || !strings.HasPrefix(got[len(got)-2], test.want) {
			t.Errorf("%s: reached %d with %.200q, %v", name, next, got, err)
		}
	}
	// A batch that was damaged in transit is an error, so that it is fetched again and its
	// records are not rejected.
	damaged := spoil(encodeBatch(header, 0, two...), headerBytes+20)
	if got, next, err := decode(t, newDecoder(t), kmsg.FetchResponseTopicPartition{RecordBatches: damaged}, 0); err == nil || next != 0 {
		t.Errorf("a bad checksum gave %q", got)
	}
}

func TestMessagesOfTheOldFormatAreRead(t *testing.T) {
	message := kmsg.MessageV1{Offset: 7, Magic: 1, Timestamp: 1234, Value: []byte("old")}
	message.MessageSize = int32(len(message.AppendTo(nil)) - lengthEnd)
	message.CRC = int32(crc32.ChecksumIEEE(message.AppendTo(nil)[magicAt:]))
	got, next, err := decode(t, newDecoder(t), kmsg.FetchResponseTopicPartition{RecordBatches: message.AppendTo(nil)}, 7)
	if want := []string{describe(7, -1, 1234, nil, []byte("old"), nil)}; err != nil || next != 8 || !slices.Equal(got, want) {
		t.Errorf("reached %d with %q, %v", next, got, err)
	}
}
