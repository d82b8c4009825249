package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrExpires says that Kafka deletes a topic's old records.
var ErrExpires = errors.New("its records can expire")

// CheckNeverExpires returns an ErrExpires if Kafka deletes a topic's records by their age or by the
// topic's size. It needs the permission DescribeConfigs.
func (c *Client) CheckNeverExpires(ctx context.Context, topic string) error {
	const policy, age, size, version = "cleanup.policy", "retention.ms", "retention.bytes", 2
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policy, age, size},
	}}
	reply, err := request[*kmsg.DescribeConfigsResponse](ctx, c, anyBroker, version, req)
	if err != nil {
		return err
	}
	configs := map[string]string{}
	for _, resource := range reply.Resources {
		if resource.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			return refusalError("the Kafka user lacks the permission DescribeConfigs on topic " + topic)
		}
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return err
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				configs[config.Name] = *config.Value
			}
		}
	}
	if configs[policy] == "compact" {
		return nil
	}
	for _, limit := range []string{age, size} {
		if !strings.HasPrefix(configs[limit], "-") {
			return fmt.Errorf("%w, since its %s is %q: set %s and %s to -1", ErrExpires, limit, configs[limit], age, size)
		}
	}
	return nil
}
