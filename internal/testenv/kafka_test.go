package testenv

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func record(topic string, partition int32, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
}

// wantRecords compares a topic's first committed records, as partition/offset=value, in any order.
func wantRecords(t *testing.T, k *KafkaServer, topic string, want []string, opts ...kgo.Opt) {
	t.Helper()
	client := k.Client(t, append(opts, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var got []string
	for len(got) < len(want) {
		fetches := client.PollFetches(ctx)
		must(t, "fetching", fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, fmt.Sprintf("%d/%d=%s", r.Partition, r.Offset, r.Value)) })
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("read %v, want %v", got, want)
	}
}

func TestTopicGrowsShrinksAndIsCreatedAgain(t *testing.T) {
	k := Kafka(t)
	topic := k.CreateTopic(t, 2)
	old, ahead := record(topic, 1, "old"), record(topic, 1, "ahead")
	old.Timestamp, ahead.Timestamp = time.Now().AddDate(-20, 0, 0), time.Now().AddDate(1, 0, 0)
	k.Produce(t, record(topic, 0, "a"), record(topic, 0, "b"), old, ahead)
	k.AddPartitions(t, topic, 3)
	k.Produce(t, record(topic, 2, "c"))
	k.DeleteRecords(t, topic, 0, 1)
	wantRecords(t, k, topic, []string{"0/1=b", "1/0=old", "1/1=ahead", "2/0=c"})

	k.DeleteTopic(t, topic)
	k.CreateNamedTopic(t, topic, 1, "max.message.bytes=4000000")
	k.Produce(t, record(topic, 0, "new"))
	wantRecords(t, k, topic, []string{"0/0=new"})
	k.Produce(t, record(topic, 0, strings.Repeat("x", 2<<20)))
}

func TestBrokerAllowsTransactions(t *testing.T) {
	k := Kafka(t)
	topic := k.CreateTopic(t, 1)
	client := k.Client(t, kgo.TransactionalID(Name(t)))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, "beginning", client.BeginTransaction())
		must(t, "producing", client.ProduceSync(t.Context(), record(topic, 0, fmt.Sprint(commit))).FirstErr())
		must(t, "ending", client.EndTransaction(t.Context(), commit))
	}
	wantRecords(t, k, topic, []string{"0/2=true"})
}

func TestPrivateBrokerWithSASLBehindAProxySurvivesAKill(t *testing.T) {
	addr := FreeAddr(t)
	front := Proxy(t, addr)
	k := PrivateKafka(t, local.KafkaConfig{Addr: addr, Advertised: front.Addr(), Protocol: "SASL_PLAINTEXT", Properties: map[string]string{
		"sasl.enabled.mechanisms":                     "PLAIN",
		"listener.name.client.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";`,
	}})
	topic := k.CreateTopic(t, 1)
	k.Produce(t, record(topic, 0, "kept"))
	k.Local.Kill()
	must(t, "restarting", k.Local.Start())

	// Only a client that follows the advertised address comes by the proxy.
	seen := front.DropReply(func(request []byte) bool { return bytes.Contains(request, []byte(topic)) })
	wantRecords(t, k, topic, []string{"0/0=kept"},
		kgo.SeedBrokers(addr), kgo.SASL(plain.Auth{User: "ann", Pass: "secret"}.AsMechanism()))
	select {
	case <-seen:
	case <-time.After(patience):
		t.Error("the client went past the proxy")
	}
}

func TestKafkaToolReportsOutputAndFailure(t *testing.T) {
	requireLocal(t)
	if id, err := local.KafkaTool("kafka.tools.StorageTool", "random-uuid"); err != nil || len(strings.TrimSpace(id)) != 22 {
		t.Errorf("got %q, %v; want an ID of 22 characters", id, err)
	}
	if _, err := local.KafkaTool("no.Such"); err == nil || !strings.Contains(err.Error(), "no.Such") {
		t.Errorf("got %v, want an error that names the class", err)
	}
}
