package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// The tests in this file are parts of TestSecuredKafka, whose broker they share.

func (k *securedKafka) testDeletedTopicStaysDeleted(t *testing.T) {
	t.Parallel()
	s := k.stack(t, "")
	var consumers []*apptest.Instance
	for range 3 {
		c := s.Start()
		c.AwaitLog("joined the group")
		consumers = append(consumers, c)
	}
	letters := s.Settings["kafka.dead_letter_topic"]
	k.DeleteTopic(t, letters)
	k.DeleteTopic(t, s.Readings)

	// This is how a group's leader asks about the topics that its members name.
	dialer, err := s.Config().Kafka.Dialer()
	noError(t, err)
	leader, err := dialer.DialContext(t.Context(), "tcp", k.Brokers[0])
	noError(t, err)
	defer func() { _ = leader.Close() }()
	if _, err := leader.ReadPartitions(s.Readings); err == nil {
		t.Error("the deleted topic has partitions")
	}

	for _, c := range consumers {
		c.AwaitLog("the topics have changed")
	}
	expectPost(t, consumers[0], "/v1/readings", `{"site":"S","time":"2024-01-01","value":7}`, 503)
	for partition := range int32(apptest.Partitions) {
		s.Send(s.Usage, partition, `{"key":"a"}`)
	}
	consumers[0].Await(totals, "total", fmt.Sprint(apptest.Partitions))

	reply, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), k.Client(t))
	noError(t, err)
	for _, topic := range reply.Topics {
		if *topic.Topic == s.Readings || *topic.Topic == letters {
			t.Errorf("topic %s was created again", *topic.Topic)
		}
	}
}

func (k *securedKafka) testQuotaIsWaitedOutAndNamed(t *testing.T) {
	t.Parallel()
	const bytesPerSecond, records, recordBytes = 100_000, 600, 1000
	user := "limited"
	quota := kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &user}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "consumer_byte_rate", Value: bytesPerSecond}},
	}}}
	reply, err := quota.RequestWith(t.Context(), k.Client(t))
	noError(t, err)
	noError(t, kerr.ErrorForCode(reply.Entries[0].ErrorCode))

	s := k.stack(t, "LOGIN", saslLogin("plain", rightPassword), []string{"kafka.sasl.username=" + user})
	backlog := make([]*kgo.Record, records)
	for i := range backlog {
		padding := make([]byte, recordBytes)
		_, _ = rand.Read(padding) // never fails
		backlog[i] = &kgo.Record{Topic: s.Usage, Partition: int32(i % apptest.Partitions), Key: padding, Value: []byte(`{"key":"a"}`)}
	}
	noError(t, k.Client(t, kgo.ProducerBatchMaxBytes(16<<10)).ProduceSync(t.Context(), backlog...).FirstErr())

	c := s.Start()
	c.AwaitLog("consumer_byte_rate")
	c.AwaitMetric(1, "tallymeter_consumer_waiting", `cause="throttle"`)
	c.Await(totals, "total", fmt.Sprint(records))
	expectUndisturbed(t, c)
}

func (k *securedKafka) testExpiringLoginsDisturbNothing(t *testing.T) {
	t.Parallel()
	s := k.stack(t, "BOTH", k.authority.trusted("kafka"), saslLogin("scram-sha-256", rightPassword))
	k.allow(t, append(leastGrants(s), grant{kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, s.Usage})...)
	c := s.Start()
	c.AwaitLog("joined the group")
	posted := 0
	for began := time.Now(); time.Since(began) < 2*loginLifetime+time.Second; {
		expectPost(t, c, "/v1/usage", `{"key":"a"}`, 202)
		posted++
		c.Await(totals, "total", fmt.Sprint(posted))
	}
	expectUndisturbed(t, c)
}

// expectUndisturbed fails the test if the consumer has joined its group twice, or has found Kafka out of reach.
func expectUndisturbed(t *testing.T, c *apptest.Instance) {
	t.Helper()
	log := c.Log()
	if joins := strings.Count(log, "joined the group"); joins != 1 {
		t.Errorf("the consumer joined its group %d times, want once", joins)
	}
	for _, line := range []string{`"waiting for Kafka"`, `"waiting for a partition"`} {
		if strings.Contains(log, line) {
			t.Errorf("the log says %s", line)
		}
	}
}
