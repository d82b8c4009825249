package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// auditKafka helps to tell Kafka's own mistakes from the product's.
func (w *world) auditKafka(ctx context.Context) string {
	read := 0
	count := func(*kgo.Record) { read++ }
	if err := errors.Join(w.readAll(ctx, count, w.topics.usage), w.readAll(ctx, count, w.topics.readings)); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("Kafka acknowledged %d committed records, and another client reads %d", w.acknowledged.Load(), read)
}

// readAll visits the committed records that a topic holds now.
func (w *world) readAll(ctx context.Context, visit func(*kgo.Record), topic string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(w.directAddrs()...), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(tick),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(tick))
	if err != nil {
		return err
	}
	defer client.Close()
	var next [partitions]int64
	ends, err := listOffsets(ctx, client, topic, latest)
	for err == nil {
		// Retention may drop records while they are read.
		var starts [partitions]int64
		starts, err = listOffsets(ctx, client, topic, earliest)
		done := true
		for p, end := range ends {
			done = done && max(next[p], starts[p]) >= end
		}
		if done {
			break
		}
		polling, cancel := context.WithTimeout(ctx, time.Second)
		client.PollFetches(polling).EachRecord(func(r *kgo.Record) {
			next[r.Partition] = r.Offset + 1
			if !r.Attrs.IsControl() {
				visit(r)
			}
		})
		cancel()
	}
	return err
}

// The times by which Kafka names the ends of a partition.
const earliest, latest = -2, -1

func listOffsets(ctx context.Context, client *kgo.Client, topic string, at int64) (offsets [partitions]int64, err error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for p := range int32(partitions) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: at})
	}
	err = local.Await(ctx, func(ctx context.Context) error {
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				offsets[p.Partition], err = p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
	return offsets, err
}
