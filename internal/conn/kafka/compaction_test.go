package kafka

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyOffsetsThatCompactionEmptiedAreRemoved(t *testing.T) {
	marker := func(offset int64, producer int64, commit byte) []byte {
		header := kmsg.RecordBatch{FirstOffset: offset, Attributes: transactional | control, ProducerID: producer}
		return encodeBatch(header, 0, kmsg.Record{Key: []byte{0, 0, 0, commit}})
	}
	raw := kmsg.FetchResponseTopicPartition{
		AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 1, FirstOffset: 10}},
		RecordBatches: slices.Concat(
			encodeBatch(kmsg.RecordBatch{FirstOffset: 2, LastOffsetDelta: 5}, 0, kmsg.Record{OffsetDelta: 1}, kmsg.Record{OffsetDelta: 4}),
			encodeBatch(kmsg.RecordBatch{FirstOffset: 8, LastOffsetDelta: 1}, 0),
			encodeBatch(kmsg.RecordBatch{FirstOffset: 10, LastOffsetDelta: 2, Attributes: transactional, ProducerID: 1}, 0, kmsg.Record{}),
			marker(13, 1, 0),
			encodeBatch(kmsg.RecordBatch{FirstOffset: 14, Attributes: transactional, ProducerID: 1}, 0, kmsg.Record{}),
			marker(15, 1, 1),
			marker(18, 2, 1),
		),
	}
	for from, want := range map[int64]string{0: "[0 1 2 4 5 7 8 9 16 17]", 5: "[5 7 8 9 16 17]", 11: "[16 17]"} {
		chunk := Chunk{PartitionOffset: PartitionOffset{Offset: from}}
		chunk.fill(&raw)
		var removed []int64
		next := from
		err := newDecoder(t).Decode(&chunk, func(r *Record) error {
			for i := range r.Removed {
				removed = append(removed, next+i)
			}
			next = r.Offset + 1
			return nil
		})
		if got := fmt.Sprint(removed); err != nil || got != want {
			t.Errorf("from %d: removed %s, %v; want %s", from, got, err, want)
		}
	}
}
