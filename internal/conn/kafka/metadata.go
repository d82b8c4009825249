package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ID names a partition.
type ID struct {
	Topic  string
	Number int32
}

// String returns "topic/number", which is also the partition's name in the ledger.
func (id ID) String() string { return id.Topic + "/" + strconv.Itoa(int(id.Number)) }

// Partition is what the cluster says of one partition.
type Partition struct {
	ID
	TopicID     [16]byte
	Leader      int32 // negative while it has none
	LeaderEpoch int32
}

// Log returns the topic's ID as Kafka's tools print it. It identifies the log to which offsets
// refer: a topic that is deleted and created again gets a new one.
func (p Partition) Log() string { return base64.RawURLEncoding.EncodeToString(p.TopicID[:]) }

// Metadata is what a cluster says of some topics.
type Metadata struct {
	// Cluster is the cluster's ID.
	Cluster string
	// Partitions are in order of topic and number.
	Partitions []Partition
	// Missing are the topics that do not exist.
	Missing []string
}

// Partitions returns the Partitions and Missing fields of [Client.Metadata].
func (c *Client) Partitions(ctx context.Context, topics []string) (partitions []Partition, missing []string, err error) {
	m, err := c.Metadata(ctx, topics)
	return m.Partitions, m.Missing, err
}

func newMetadataRequest(topics []string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	req.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	return req
}

// Metadata asks about some topics. It never creates one.
func (c *Client) Metadata(ctx context.Context, topics []string) (Metadata, error) {
	if err := c.checkVersions(ctx); err != nil {
		return Metadata{}, err
	}
	reply, err := request[*kmsg.MetadataResponse](ctx, c, anyBroker, metadataVersion, newMetadataRequest(topics))
	if err != nil {
		return Metadata{}, err
	}
	var m Metadata
	if reply.ClusterID != nil {
		m.Cluster = *reply.ClusterID
	}
	for _, t := range reply.Topics {
		if t.Topic == nil {
			continue
		}
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			m.Missing = append(m.Missing, *t.Topic)
		case err != nil:
			return Metadata{}, fmt.Errorf("topic %s: %w", *t.Topic, err)
		}
		for _, p := range t.Partitions {
			m.Partitions = append(m.Partitions, Partition{ID{*t.Topic, p.Partition}, t.TopicID, p.Leader, p.LeaderEpoch})
		}
	}
	slices.Sort(m.Missing)
	slices.SortFunc(m.Partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
	})
	return m, nil
}
