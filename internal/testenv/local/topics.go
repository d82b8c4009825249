package local

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const adminTimeoutMillis = 60_000

// Topics administers the topics of the broker at this address, or of the cluster
// at these addresses with commas between them. Each call returns once clients can see
// its effect.
type Topics string

// with uses a new client each time, so that no metadata is stale.
func (broker Topics) with(use func(context.Context, *kgo.Client) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(string(broker), ",")...))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), adminTimeoutMillis*time.Millisecond)
	defer cancel()
	return use(ctx, client)
}

// Create creates a topic. A config is written "cleanup.policy=compact".
func (broker Topics) Create(name string, partitions int, configs ...string) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: 1}
	return broker.create(topic, partitions, configs)
}

// CreateOn creates a topic with one partition for each list of broker IDs. The
// first broker of a list is the partition's preferred leader.
func (broker Topics) CreateOn(name string, replicas [][]int32, configs ...string) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for partition, ids := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: ids})
	}
	return broker.create(topic, len(replicas), configs)
}

func (broker Topics) create(topic kmsg.CreateTopicsRequestTopic, partitions int, configs []string) error {
	for _, config := range configs {
		key, value, ok := strings.Cut(config, "=")
		if !ok {
			return fmt.Errorf("topic config %q is not written key=value", config)
		}
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return broker.with(func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: adminTimeoutMillis}
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.Topics[0].ErrorCode); err != nil {
			return err
		}
		return Await(ctx, func(ctx context.Context) error { return leadersReady(ctx, client, topic.Topic, partitions) })
	})
}

// Configure sets one config of a topic. The brokers apply it a moment later.
func (broker Topics) Configure(name, key, value string) error {
	return broker.with(func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic,
			ResourceName: name,
			Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}}}
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Resources[0].ErrorCode)
	})
}

// Grow raises a topic's number of partitions to total.
func (broker Topics) Grow(name string, total int) error {
	return broker.with(func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.CreatePartitionsRequest{
			Topics:        []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: int32(total)}},
			TimeoutMillis: adminTimeoutMillis,
		}
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.Topics[0].ErrorCode); err != nil {
			return err
		}
		return Await(ctx, func(ctx context.Context) error { return leadersReady(ctx, client, name, total) })
	})
}

// Delete deletes a topic.
func (broker Topics) Delete(name string) error {
	return broker.with(func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.DeleteTopicsRequest{
			TopicNames:    []string{name},
			Topics:        []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
			TimeoutMillis: adminTimeoutMillis,
		}
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.Topics[0].ErrorCode); err != nil {
			return err
		}
		return Await(ctx, func(ctx context.Context) error {
			_, err := describe(ctx, client, name)
			if errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil
			}
			return errors.Join(errors.New("the topic is still listed"), err)
		})
	})
}

// DeleteRecords drops a partition's records below an offset, as retention would.
func (broker Topics) DeleteRecords(name string, partition int32, before int64) error {
	return broker.with(func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.DeleteRecordsRequest{
			Topics: []kmsg.DeleteRecordsRequestTopic{{
				Topic:      name,
				Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: before}},
			}},
			TimeoutMillis: adminTimeoutMillis,
		}
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	})
}

func describe(ctx context.Context, client *kgo.Client, name string) ([]kmsg.MetadataResponseTopicPartition, error) {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	return reply.Topics[0].Partitions, kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

// leadersReady asks each leader itself, since metadata names it before it has opened the log.
func leadersReady(ctx context.Context, client *kgo.Client, name string, want int) error {
	partitions, err := describe(ctx, client, name)
	if err != nil {
		return err
	}
	if len(partitions) != want {
		return fmt.Errorf("%d of %d partitions are listed", len(partitions), want)
	}
	for _, partition := range partitions {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{
			Topic:      name,
			Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition.Partition, CurrentLeaderEpoch: -1, Timestamp: -1}},
		}}
		reply, err := request.RequestWith(ctx, client.Broker(int(partition.Leader)))
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode); err != nil {
			return err
		}
	}
	return nil
}

// KafkaReady succeeds once the broker's group coordinator answers. Asking makes
// a new broker create its offsets topic, which the first group would wait for.
func KafkaReady(ctx context.Context, addr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = "ready"
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.ErrorCode)
}
