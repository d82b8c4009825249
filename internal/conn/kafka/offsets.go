package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	readUncommitted = 0
	readCommitted   = 1
	consumerReplica = -1
	latestOffset    = -1
	earliestOffset  = -2
)

// boundsTimeout is short, because one leader that is down delays the result for all
// partitions.
const boundsTimeout = 5 * time.Second

// ErrUnanswered says that a request named a partition, but the reply did not.
var ErrUnanswered = errors.New("the broker's reply leaves the partition out")

// Bounds are the offsets between which a partition can be read.
type Bounds struct {
	Start int64
	End   int64 // the last stable offset
	// Written is the offset after the last record, committed or not.
	Written int64
	Err     error
}

// Bounds returns the bounds of each partition, from its leader. A broker that is down fails
// only its own partitions.
func (c *Client) Bounds(ctx context.Context, partitions []Partition) map[ID]*Bounds {
	ctx, cancel := context.WithTimeout(ctx, boundsTimeout)
	defer cancel()
	bounds := make(map[ID]*Bounds, len(partitions))
	byLeader := map[int32][]Partition{}
	for _, p := range partitions {
		bounds[p.ID] = &Bounds{}
		if p.Leader < 0 {
			bounds[p.ID].Err = kerr.LeaderNotAvailable
		} else {
			byLeader[p.Leader] = append(byLeader[p.Leader], p)
		}
	}
	var wg sync.WaitGroup
	for _, led := range byLeader {
		wg.Go(func() {
			starts := c.listOffsets(ctx, led, earliestOffset, readCommitted)
			// Written is read before End. It can then be past End only because of an open
			// transaction, and not because of a write between the two requests.
			written := c.listOffsets(ctx, led, latestOffset, readUncommitted)
			ends := c.listOffsets(ctx, led, latestOffset, readCommitted)
			for _, p := range led {
				b := bounds[p.ID]
				if b.Start, b.Err = starts(p.ID); b.Err == nil {
					b.Written, b.Err = written(p.ID)
				}
				if b.Err == nil {
					b.End, b.Err = ends(p.ID)
				}
				b.Written = max(b.Written, b.End)
			}
		})
	}
	wg.Wait()
	return bounds
}

// listOffsets asks one leader, and returns a look-up into its answer.
func (c *Client) listOffsets(ctx context.Context, led []Partition, which int64, isolation int8) func(ID) (int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.IsolationLevel = consumerReplica, isolation
	for _, p := range led {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: p.Number, CurrentLeaderEpoch: p.LeaderEpoch, Timestamp: which,
		})
	}
	reply, err := request[*kmsg.ListOffsetsResponse](ctx, c, led[0].Leader, offsetsVersion, req)
	if err != nil {
		return func(ID) (int64, error) { return 0, err }
	}
	answers := map[ID]kmsg.ListOffsetsResponseTopicPartition{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			answers[ID{t.Topic, p.Partition}] = p
		}
	}
	return func(id ID) (int64, error) {
		answer, ok := answers[id]
		if !ok {
			return 0, ErrUnanswered
		}
		return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
	}
}

// EpochEnd returns the latest epoch in the leader's log that is not after the
// given one, and the offset at which it ends. Whatever was read past that
// offset under the given epoch has been truncated. The offset is negative if
// the leader cannot tell.
func (c *Client) EpochEnd(ctx context.Context, p Partition, epoch int32) (latest int32, end int64, err error) {
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = consumerReplica
	req.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: p.Topic,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{
			Partition: p.Number, CurrentLeaderEpoch: p.LeaderEpoch, LeaderEpoch: epoch,
		}},
	}}
	reply, err := request[*kmsg.OffsetForLeaderEpochResponse](ctx, c, p.Leader, epochsVersion, req)
	if err != nil {
		return 0, 0, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0, 0, ErrUnanswered
	}
	answer := reply.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return 0, 0, fmt.Errorf("looking for truncation: %w", err)
	}
	return answer.LeaderEpoch, answer.EndOffset, nil
}

// RecordDiffers reports whether the record at an offset has another epoch or timestamp
// than the given ones. A record that is gone, as after compaction, does not differ.
func (c *Client) RecordDiffers(ctx context.Context, at PartitionOffset, epoch int32, timestamp int64) (differs bool, err error) {
	chunks, err := c.Fetch(ctx, []PartitionOffset{at}, 1, 0)
	if err == nil {
		err = chunks[0].Err
	}
	if err != nil {
		return false, err
	}
	decoder, err := NewDecoder()
	if err != nil {
		return false, err
	}
	// Only the first record matters. A damaged batch proves no difference, so its error is
	// ignored.
	_ = decoder.Decode(&chunks[0], func(r *Record) error {
		differs = r.Offset == at.Offset && (r.Epoch != epoch || r.Count == 1 && r.Unreadable == nil && r.Timestamp != timestamp)
		return io.EOF
	})
	return differs, nil
}
