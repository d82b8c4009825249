package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NoLeader is the Leader of a partition whose in-sync replicas are all down.
const NoLeader = -1

// Placement says which brokers hold a partition.
type Placement struct {
	Leader           int32
	Replicas, InSync []int32
}

// AwaitPlacement waits until each of the brokers reports a placement that
// satisfies wanted, and returns it.
func (broker Topics) AwaitPlacement(name string, partition int32, wanted func(Placement) bool) (placement Placement, err error) {
	err = broker.with(func(ctx context.Context, client *kgo.Client) error {
		return Await(ctx, func(ctx context.Context) error {
			for _, seed := range client.SeedBrokers() {
				if placement, err = placementAt(ctx, seed, name, partition); err != nil {
					return err
				}
				if !wanted(placement) {
					return fmt.Errorf("partition %d of %s is still placed as %+v", partition, name, placement)
				}
			}
			return nil
		})
	})
	return placement, err
}

func placementAt(ctx context.Context, broker *kgo.Broker, name string, partition int32) (Placement, error) {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	reply, err := request.RequestWith(ctx, broker)
	if err != nil {
		return Placement{}, err
	}
	for _, p := range reply.Topics[0].Partitions {
		if p.Partition == partition {
			return Placement{Leader: p.Leader, Replicas: p.Replicas, InSync: p.ISR}, nil
		}
	}
	return Placement{}, fmt.Errorf("%s has no partition %d", name, partition)
}

// AwaitInSync waits until a partition has a leader and all of its replicas are in sync.
func (broker Topics) AwaitInSync(name string, partition int32) (Placement, error) {
	return broker.AwaitPlacement(name, partition, func(p Placement) bool {
		return p.Leader != NoLeader && len(p.InSync) == len(p.Replicas)
	})
}

// Reassign moves a partition to other brokers, and waits until the move is complete.
func (broker Topics) Reassign(name string, partition int32, replicas ...int32) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic:      name,
		Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
	}}
	err := broker.tellController(func(ctx context.Context, via *kgo.Broker) error {
		reply, err := request.RequestWith(ctx, via)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	})
	if err == nil {
		_, err = broker.AwaitPlacement(name, partition, func(p Placement) bool { return slices.Equal(p.Replicas, replicas) })
	}
	return err
}

// ElectPreferred makes a partition's first replica its leader, once that replica is in sync.
func (broker Topics) ElectPreferred(name string, partition int32) error {
	const preferred = 0
	return broker.elect(name, partition, preferred, func(p Placement) bool { return p.Leader == p.Replicas[0] })
}

// ElectUnclean waits until a partition has lost its leader, and then makes a
// replica that is out of sync the leader. The records that it lacks are lost.
func (broker Topics) ElectUnclean(name string, partition int32) error {
	const unclean = 1
	if _, err := broker.AwaitPlacement(name, partition, func(p Placement) bool { return p.Leader == NoLeader }); err != nil {
		return err
	}
	return broker.elect(name, partition, unclean, func(p Placement) bool { return p.Leader != NoLeader })
}

func (broker Topics) elect(name string, partition int32, electionType int8, elected func(Placement) bool) error {
	request := kmsg.NewPtrElectLeadersRequest()
	request.ElectionType = electionType
	request.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: []int32{partition}}}
	err := broker.tellController(func(ctx context.Context, via *kgo.Broker) error {
		return Await(ctx, func(ctx context.Context) error {
			reply, err := request.RequestWith(ctx, via)
			if err != nil {
				return err
			}
			if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
				return err
			}
			if err := kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode); !errors.Is(err, kerr.ElectionNotNeeded) {
				return err
			}
			return nil
		})
	})
	if err == nil {
		_, err = broker.AwaitPlacement(name, partition, elected)
	}
	return err
}

// tellController sends through the first broker, which forwards to the
// controller. Left to itself, the client might choose a broker that is down.
func (broker Topics) tellController(send func(context.Context, *kgo.Broker) error) error {
	first, _, _ := strings.Cut(string(broker), ",")
	return Topics(first).with(func(ctx context.Context, client *kgo.Client) error { return send(ctx, client.SeedBrokers()[0]) })
}
