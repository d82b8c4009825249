package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CheckGroup reports a cluster that is down or too old, or bars us from group.
func (c *Client) CheckGroup(ctx context.Context, group string) error {
	if err := c.checkVersions(ctx); err != nil {
		return err
	}
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey = group
	reply, err := request[*kmsg.FindCoordinatorResponse](ctx, c, anyBroker, 2, req)
	if err != nil {
		return err
	}
	// A new cluster has no coordinator until it has been asked for one.
	if err := kerr.ErrorForCode(reply.ErrorCode); err != nil && !kerr.IsRetriable(err) {
		return fmt.Errorf("group %s: %w", group, err)
	}
	return nil
}

// CheckTopic reports a topic that is missing, or whose leaders do not answer at
// the addresses that they advertise.
func (c *Client) CheckTopic(ctx context.Context, topic string) error {
	partitions, missing, err := c.Partitions(ctx, []string{topic})
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return errors.New("it does not exist: create it, or take it out of the configuration")
	}
	bounds := c.Bounds(ctx, partitions)
	for _, p := range partitions {
		if err := bounds[p.ID].Err; err != nil {
			return fmt.Errorf("the leader of partition %d: %w", p.Number, err)
		}
	}
	return nil
}
