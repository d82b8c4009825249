package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const (
	coordinatorVersion = 2
	committedVersion   = 5
	coordinatorPause   = 200 * time.Millisecond
)

// Committed returns a group's offsets, and leaves out the partitions that have
// none. It waits for a coordinator that is starting, as on a new cluster.
func (c *Client) Committed(ctx context.Context, group string, partitions []Partition) (map[ID]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		offsets, err := c.committed(ctx, group, partitions)
		if err == nil {
			return offsets, nil
		}
		if !kerr.IsRetriable(err) || !waiting.Sleep(ctx, coordinatorPause) {
			return nil, fmt.Errorf("reading the offsets of the group %s: %w", group, err)
		}
	}
}

func (c *Client) committed(ctx context.Context, group string, partitions []Partition) (map[ID]int64, error) {
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKey = group
	coordinator, err := request[*kmsg.FindCoordinatorResponse](ctx, c, anyBroker, coordinatorVersion, find)
	if err == nil {
		err = kerr.ErrorForCode(coordinator.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: p.Topic})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, p.Number)
	}
	reply, err := request[*kmsg.OffsetFetchResponse](ctx, c, coordinator.NodeID, committedVersion, req)
	if err == nil && reply.ErrorCode != kerr.GroupIDNotFound.Code {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	offsets := map[ID]int64{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, err
			}
			if p.Offset >= 0 {
				offsets[ID{t.Topic, p.Partition}] = p.Offset
			}
		}
	}
	return offsets, nil
}
