package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CheckCluster returns an error if the cluster is down, is too old, or refuses the login.
func (c *Client) CheckCluster(ctx context.Context) error {
	_, _, err := c.Partitions(ctx, nil)
	return err
}

// CheckGroup returns an error if the cluster is down or too old, or if the user may not join
// group.
func (c *Client) CheckGroup(ctx context.Context, group string) error {
	if err := c.checkVersions(ctx); err != nil {
		return err
	}
	// A heartbeat from no member changes nothing, and needs the same ACL as
	// joining. Any broker checks that before it looks for the group.
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.Generation, req.MemberID = group, -1, "check"
	reply, err := request[*kmsg.HeartbeatResponse](ctx, c, anyBroker, 1, req)
	if err != nil {
		return err
	}
	if reply.ErrorCode == kerr.GroupAuthorizationFailed.Code {
		return refusalError(fmt.Sprintf("the Kafka user lacks the permission %s on group %s", Read, group))
	}
	return nil
}

// Permission is an operation of Kafka's ACLs.
type Permission = kmsg.ACLOperation

// The permissions that Tallymeter needs.
const (
	Read  = kmsg.ACLOperationRead
	Write = kmsg.ACLOperationWrite
)

// CheckAccess returns an error if the user lacks a permission on one of the topics. For a
// topic that does not exist yet, Kafka says only whether the user has any permission.
func (c *Client) CheckAccess(ctx context.Context, needed Permission, topics ...string) error {
	req := newMetadataRequest(topics)
	req.IncludeTopicAuthorizedOperations = true
	reply, err := request[*kmsg.MetadataResponse](ctx, c, anyBroker, metadataVersion, req)
	if err != nil {
		return err
	}
	for _, t := range reply.Topics {
		// A broker that does not report permissions leaves the bits at 0 or below.
		denied := t.AuthorizedOperations > 0 && t.AuthorizedOperations&(1<<needed) == 0
		if t.Topic != nil && (denied || t.ErrorCode == kerr.TopicAuthorizationFailed.Code) {
			return refusalError(fmt.Sprintf("the Kafka user lacks the permission %s on topic %s", needed, *t.Topic))
		}
	}
	return nil
}

// CheckTopic returns an error if a topic is missing, if the user lacks the permission, or if a
// leader does not answer at the address that it advertises.
func (c *Client) CheckTopic(ctx context.Context, needed Permission, topic string) error {
	if err := c.CheckAccess(ctx, needed, topic); err != nil {
		return err
	}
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

// IsCompacted reports whether a topic's cleanup.policy includes compaction. It needs
// the permission DescribeConfigs, which nothing else does.
func (c *Client) IsCompacted(ctx context.Context, topic string) (bool, error) {
	const policy, version = "cleanup.policy", 2
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policy}}}
	reply, err := request[*kmsg.DescribeConfigsResponse](ctx, c, anyBroker, version, req)
	if err != nil {
		return false, err
	}
	for _, resource := range reply.Resources {
		if resource.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			return false, errors.New("the Kafka user lacks the optional permission DescribeConfigs")
		}
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return false, err
		}
		for _, config := range resource.Configs {
			if config.Name == policy && config.Value != nil {
				return strings.Contains(*config.Value, "compact"), nil
			}
		}
	}
	return false, errors.New("the broker does not tell")
}
