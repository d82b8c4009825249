package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const (
	// longPoll is how long a broker may hold a request for which it has nothing.
	longPoll = 500 * time.Millisecond
	// fetchPause is how long a fetcher that has caught up sleeps between requests, so that a
	// steady trickle does not cost one request per record.
	fetchPause = 10 * time.Millisecond

	minReplyBytes, maxReplyBytes = 1 << 20, 8 << 20
)

// reply is the answer to a fetch that was sent at the time asked.
type reply struct {
	chunks []kafka.Chunk
	asked  time.Time
}

// startFetchers runs one fetcher for each leader. A fetcher holds at most one
// reply that has not been taken.
func (s *session) startFetchers(ctx context.Context) <-chan reply {
	byLeader := map[int32][]kafka.PartitionOffset{}
	for _, c := range s.cursors {
		byLeader[c.Leader] = append(byLeader[c.Leader], kafka.PartitionOffset{Partition: c.Partition, Offset: c.at.Offset})
	}
	replyBytes := int32(min(max(s.batchBytes/int64(4*len(byLeader)), minReplyBytes), maxReplyBytes))
	replies := make(chan reply)
	for _, wants := range byLeader {
		go fetch(ctx, s.Client, wants, replyBytes, min(fetchPause, s.MaxWait/4), replies)
	}
	return replies
}

// fetch sends replies until ctx ends. After a chunk with an error, it no longer asks for that
// partition.
func fetch(ctx context.Context, client *kafka.Client, wants []kafka.PartitionOffset, replyBytes int32, pause time.Duration, replies chan<- reply) {
	for wait := time.Duration(0); len(wants) > 0; wait = longPoll {
		asked := time.Now()
		chunks, err := client.Fetch(ctx, wants, replyBytes, wait)
		if err != nil {
			for _, w := range wants {
				chunks = append(chunks, kafka.Chunk{PartitionOffset: w, Err: err})
			}
		}
		// Partitions that got nothing go first next time, so none is starved by
		// the limit on a reply.
		var unserved, served []kafka.PartitionOffset
		behind := false
		if slices.ContainsFunc(chunks, func(c kafka.Chunk) bool { return c.Next > c.Offset }) {
			// A full reply need not mention the partitions that did not fit.
			chunks = slices.DeleteFunc(chunks, func(c kafka.Chunk) bool {
				omitted := errors.Is(c.Err, kafka.ErrUnanswered)
				if omitted {
					unserved, behind = append(unserved, c.PartitionOffset), true
				}
				return omitted
			})
		}
		for _, chunk := range chunks {
			next := kafka.PartitionOffset{Partition: chunk.Partition, Offset: chunk.Next}
			switch {
			case chunk.Err != nil:
				continue
			case chunk.Next == chunk.Offset:
				unserved = append(unserved, next)
			default:
				served = append(served, next)
			}
			behind = behind || chunk.Next < chunk.End
		}
		wants = slices.Concat(unserved, served)
		if ctx.Err() != nil {
			return
		}
		select {
		case replies <- reply{chunks, asked}:
		case <-ctx.Done():
			return
		}
		if !behind || len(served) == 0 {
			waiting.Sleep(ctx, pause)
		}
	}
}
