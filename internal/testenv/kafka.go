package testenv

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/demo/embedded"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// KafkaServer is a broker. Other tests may share it, so name topics and groups with Name.
type KafkaServer struct {
	Brokers []string
	// Fake is the broker itself when it is embedded, and otherwise nil.
	Fake *kfake.Cluster
	// Local is the broker itself when it came from PrivateKafka, and otherwise nil.
	Local *local.Kafka
	// Cluster has the brokers when they came from PrivateKafkaCluster, and is otherwise nil.
	Cluster *local.KafkaCluster

	direct string // plain, whatever Brokers asks of clients
}

// Kafka returns a broker: on real servers the shared one that
// TALLYMETER_TEST_KAFKA names, if any, and otherwise a new one.
func Kafka(t testing.TB) *KafkaServer {
	t.Helper()
	addr := os.Getenv("TALLYMETER_TEST_KAFKA")
	var fake *kfake.Cluster
	switch {
	case !Real():
		broker, err := embedded.StartKafka()
		must(t, "starting Kafka", err)
		t.Cleanup(broker.Close)
		addr, fake = broker.Addr(), broker.Cluster
	case addr != "":
	case mode() == modeDocker:
		addr = dockerKafka(t)
	default:
		return PrivateKafka(t, local.KafkaConfig{})
	}
	return &KafkaServer{Brokers: []string{addr}, Fake: fake, direct: addr}
}

// OtherKafka starts an embedded broker with a cluster ID of its own, whatever the kind of servers.
func OtherKafka(t testing.TB) *KafkaServer {
	t.Helper()
	broker, err := embedded.StartKafka(kfake.ClusterID(Name(t)))
	must(t, "starting Kafka", err)
	t.Cleanup(broker.Close)
	return &KafkaServer{Brokers: []string{broker.Addr()}, Fake: broker.Cluster, direct: broker.Addr()}
}

// PrivateKafka starts a real broker that the test may configure, stop and kill.
// That takes seconds. The methods of KafkaServer bypass its proxy, TLS and SASL.
func PrivateKafka(t testing.TB, config local.KafkaConfig) *KafkaServer {
	t.Helper()
	requireLocal(t)
	broker, err := local.StartKafka(config)
	must(t, "starting Kafka", err)
	t.Cleanup(broker.Close)
	return &KafkaServer{Brokers: []string{broker.Addr}, Local: broker, direct: broker.Direct}
}

// PrivateKafkaCluster starts real brokers and a controller, each in a JVM of its
// own, which takes many seconds. The properties are added to each broker's.
func PrivateKafkaCluster(t testing.TB, brokers int, properties map[string]string) *KafkaServer {
	t.Helper()
	requireLocal(t)
	cluster, err := local.StartKafkaCluster(brokers, properties)
	must(t, "starting Kafka", err)
	t.Cleanup(cluster.Close)
	return &KafkaServer{Brokers: cluster.Addrs, Cluster: cluster, direct: strings.Join(cluster.Addrs, ",")}
}

// CreateTopic creates a topic with a new name, waits for its leaders and
// returns the name. A config is written "cleanup.policy=compact".
func (k *KafkaServer) CreateTopic(t testing.TB, partitions int, configs ...string) string {
	t.Helper()
	name := Name(t)
	k.CreateNamedTopic(t, name, partitions, configs...)
	return name
}

// CreateNamedTopic is CreateTopic with a given name.
func (k *KafkaServer) CreateNamedTopic(t testing.TB, name string, partitions int, configs ...string) {
	t.Helper()
	must(t, "creating topic "+name, local.Topics(k.direct).Create(name, partitions, configs...))
	if k.Fake == nil && k.Local == nil && k.Cluster == nil {
		// A shared broker outlives the test, which may have deleted the topic itself.
		t.Cleanup(func() { _ = local.Topics(k.direct).Delete(name) })
	}
}

// DeleteTopic deletes a topic and waits until it is no longer listed.
func (k *KafkaServer) DeleteTopic(t testing.TB, topic string) {
	t.Helper()
	must(t, "deleting topic "+topic, local.Topics(k.direct).Delete(topic))
}

// AddPartitions raises a topic's number of partitions to total.
func (k *KafkaServer) AddPartitions(t testing.TB, topic string, total int) {
	t.Helper()
	must(t, "adding partitions to "+topic, local.Topics(k.direct).Grow(topic, total))
}

// DeleteRecords drops a partition's records below an offset, as retention would.
func (k *KafkaServer) DeleteRecords(t testing.TB, topic string, partition int32, before int64) {
	t.Helper()
	must(t, "deleting records of "+topic, local.Topics(k.direct).DeleteRecords(topic, partition, before))
}

// Produce writes each record to its Topic and Partition, in order, and sets its Offset.
func (k *KafkaServer) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	// Batches stay within a broker's default limit, unless one record is larger.
	limit := 1_000_000
	for _, record := range records {
		limit = max(limit, len(record.Key)+len(record.Value)+4096)
	}
	// A client that is kept would not follow a topic that is created again.
	client := k.newClient(t, kgo.ProducerBatchMaxBytes(int32(limit)))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(t, "producing", client.ProduceSync(ctx, records...).FirstErr())
}

// Client returns a client that writes each record to its Partition, unless opts say otherwise.
func (k *KafkaServer) Client(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := k.newClient(t, opts...)
	t.Cleanup(client.Close)
	return client
}

func (k *KafkaServer) newClient(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{kgo.SeedBrokers(strings.Split(k.direct, ",")...), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	client, err := kgo.NewClient(append(defaults, opts...)...)
	must(t, "making a Kafka client", err)
	return client
}
