package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// partitionBytes limits one partition's part of a reply. Only the first batch of a reply may
// be larger, so callers must rotate which partition they ask for first.
const partitionBytes = 1 << 20

// PartitionOffset is an offset in a partition, such as the one from which to fetch.
type PartitionOffset struct {
	Partition
	Offset int64
}

// Chunk is one partition's part of a reply, not yet decoded.
type Chunk struct {
	PartitionOffset
	// End is the last stable offset.
	End int64
	// Next is the offset after the chunk's last whole batch.
	Next int64
	Err  error

	firstTimestamp int64 // the first batch's timestamp
	raw            *kmsg.FetchResponseTopicPartition
}

// Fetch asks one leader for committed records, and waits up to wait for any to arrive. All the
// partitions must have that leader. It returns one chunk for each of them.
func (c *Client) Fetch(ctx context.Context, from []PartitionOffset, maxBytes int32, wait time.Duration) ([]Chunk, error) {
	return c.fetch(ctx, from, readCommitted, maxBytes, wait)
}

// Timestamp returns the timestamp of the batch at an offset, whether or not that is committed.
// It returns 0 if there is none.
func (c *Client) Timestamp(ctx context.Context, at PartitionOffset) (int64, error) {
	chunks, err := c.fetch(ctx, []PartitionOffset{at}, readUncommitted, 1, 0)
	if err != nil {
		return 0, err
	}
	return chunks[0].firstTimestamp, chunks[0].Err
}

func (c *Client) fetch(ctx context.Context, from []PartitionOffset, isolation int8, maxBytes int32, wait time.Duration) ([]Chunk, error) {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.IsolationLevel, req.SessionEpoch = consumerReplica, isolation, -1
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, maxBytes, int32(wait.Milliseconds())

	type partitionKey struct {
		topic  [16]byte
		number int32
	}
	chunks := make([]Chunk, len(from))
	byPartition := make(map[partitionKey]*Chunk, len(from))
	for i, w := range from {
		chunks[i] = Chunk{PartitionOffset: w, Next: w.Offset, Err: ErrUnanswered}
		byPartition[partitionKey{w.TopicID, w.Number}] = &chunks[i]
		// A topic may be listed twice. That keeps the caller's order, in which the broker
		// serves the partitions.
		if i == 0 || from[i-1].TopicID != w.TopicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: w.Topic, TopicID: w.TopicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset = w.Number, w.LeaderEpoch, w.Offset
		p.PartitionMaxBytes = min(partitionBytes, maxBytes)
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}

	reply, err := request[*kmsg.FetchResponse](ctx, c, from[0].Leader, fetchVersion, req)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range reply.Topics {
		for i, p := range t.Partitions {
			if chunk := byPartition[partitionKey{t.TopicID, p.Partition}]; chunk != nil {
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
		if c.firstTimestamp <= 0 {
			c.firstTimestamp = b.firstTimestamp()
		}
	}
}
