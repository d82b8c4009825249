package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// partitionBytes is what one reply brings of one partition. The first batch of
// a reply comes whole whatever its size, so callers take turns at being first.
const partitionBytes = 1 << 20

// Want asks for a partition's records from an offset on.
type Want struct {
	Partition
	Offset int64
}

// Chunk is one partition's part of a reply, not yet decoded.
type Chunk struct {
	Want
	// End is the last stable offset.
	End int64
	// Next is the offset after the chunk's last whole batch.
	Next int64
	Err  error

	oldest int64 // the first batch's timestamp
	raw    *kmsg.FetchResponseTopicPartition
}

// Fetch asks one leader for committed records, waits up to wait for any to
// come, and returns a chunk for each want.
func (c *Client) Fetch(ctx context.Context, wants []Want, maxBytes int32, wait time.Duration) ([]Chunk, error) {
	return c.fetch(ctx, wants, readCommitted, maxBytes, wait)
}

// Timestamp returns that of the batch at an offset, committed or not, or 0.
func (c *Client) Timestamp(ctx context.Context, at Want) (int64, error) {
	chunks, err := c.fetch(ctx, []Want{at}, readUncommitted, 1, 0)
	if err != nil {
		return 0, err
	}
	return chunks[0].oldest, chunks[0].Err
}

func (c *Client) fetch(ctx context.Context, wants []Want, isolation int8, maxBytes int32, wait time.Duration) ([]Chunk, error) {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.IsolationLevel, req.SessionEpoch = consumerReplica, isolation, -1
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, maxBytes, int32(wait.Milliseconds())

	type slot struct {
		topic  [16]byte
		number int32
	}
	chunks := make([]Chunk, len(wants))
	slots := make(map[slot]*Chunk, len(wants))
	for i, w := range wants {
		chunks[i] = Chunk{Want: w, Next: w.Offset, Err: ErrUnanswered}
		slots[slot{w.TopicID, w.Number}] = &chunks[i]
		// A topic may be listed twice: the broker serves the wants in their order.
		if i == 0 || wants[i-1].TopicID != w.TopicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: w.Topic, TopicID: w.TopicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset = w.Number, w.LeaderEpoch, w.Offset
		p.PartitionMaxBytes = min(partitionBytes, maxBytes)
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}

	reply, err := request[*kmsg.FetchResponse](ctx, c, wants[0].Leader, fetchVersion, req)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range reply.Topics {
		for i, p := range t.Partitions {
			if chunk := slots[slot{t.TopicID, p.Partition}]; chunk != nil {
				chunk.fill(&t.Partitions[i])
			}
		}
	}
	return chunks, nil
}

// fill reads only the batches' headers, so that the next fetch can start
// before this one is decoded.
func (c *Chunk) fill(raw *kmsg.FetchResponseTopicPartition) {
	c.raw, c.End, c.Err = raw, raw.LastStableOffset, kerr.ErrorForCode(raw.ErrorCode)
	if c.Err != nil {
		return
	}
	for b := range batches(raw.RecordBatches) {
		c.Next = max(c.Next, b.next())
		if c.oldest <= 0 {
			c.oldest = b.firstTimestamp()
		}
	}
}
