package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const controllerID = 100

var smallJVM = []string{"-Xms64m", "-Xmx320m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}

// KafkaCluster is several brokers and a controller. The controller is a process
// of its own, so any of the brokers can be killed and started again.
type KafkaCluster struct {
	// Addrs has every broker's address.
	Addrs []string
	// Brokers[i] has the ID i.
	Brokers []*Kafka

	controller *Kafka
}

// StartKafkaCluster starts a cluster with a random cluster ID, and waits until
// groups can form. The properties are added to each node's, and win over them.
// The offsets of groups are kept on up to three brokers.
func StartKafkaCluster(brokers int, properties map[string]string) (*KafkaCluster, error) {
	return StartKafkaClusterAt(make([]Front, brokers), properties)
}

// Front is a broker's listener for clients, which are told to connect to another
// address, such as a proxy's. With the zero value they share the brokers' own listener.
type Front struct{ Addr, Advertised string }

// StartKafkaClusterAt is StartKafkaCluster with one broker for each Front.
func StartKafkaClusterAt(fronts []Front, properties map[string]string) (*KafkaCluster, error) {
	c := &KafkaCluster{controller: &Kafka{ID: controllerID}}
	for id, front := range fronts {
		c.Brokers = append(c.Brokers, &Kafka{ID: int32(id), member: true, front: front})
	}
	if err := c.start(properties); err != nil {
		c.Close()
		return nil, fmt.Errorf("starting a Kafka cluster: %w", err)
	}
	return c, nil
}

func (c *KafkaCluster) nodes() []*Kafka { return append([]*Kafka{c.controller}, c.Brokers...) }

func (c *KafkaCluster) start(extra map[string]string) (err error) {
	clusterID := randomKafkaID()
	for _, node := range c.nodes() {
		if err := fillAddrs(&node.Direct); err != nil {
			return err
		}
		node.Addr, node.jvmFlags = cmp.Or(node.front.Advertised, node.Direct), smallJVM
		if node.dir, err = os.MkdirTemp("", "tallymeter-kafka-"); err != nil {
			return err
		}
		properties := c.properties(node)
		maps.Copy(properties, extra)
		if err := node.writeProperties(properties); err != nil {
			return err
		}
	}
	var starting sync.WaitGroup
	failures := make([]error, len(c.Brokers))
	for i, broker := range c.Brokers {
		c.Addrs = append(c.Addrs, broker.Addr)
		starting.Go(func() {
			if failures[i] = broker.writeIdentity(clusterID); failures[i] == nil {
				failures[i] = broker.Start()
			}
		})
	}
	if err = c.controller.formatStorage(clusterID); err == nil {
		err = c.controller.start(c.controller.listening)
	}
	starting.Wait()
	if err := errors.Join(errors.Join(failures...), err); err != nil {
		return err
	}
	return Await(context.Background(), func(ctx context.Context) error { return KafkaReady(ctx, c.Brokers[0].Direct) })
}

func (c *KafkaCluster) properties(node *Kafka) map[string]string {
	properties := KafkaProperties()
	copies := strconv.Itoa(min(3, len(c.Brokers)))
	maps.Copy(properties, map[string]string{
		"process.roles":                            "broker",
		"node.id":                                  fmt.Sprint(node.ID),
		"listeners":                                "DIRECT://" + node.Direct,
		"listener.security.protocol.map":           "CLIENT:PLAINTEXT,DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"controller.quorum.voters":                 fmt.Sprintf("%d@%s", controllerID, c.controller.Addr),
		"offsets.topic.replication.factor":         copies,
		"transaction.state.log.replication.factor": copies,
		// Leaders change only when the caller asks, or a broker has been silent for three seconds.
		"auto.leader.rebalance.enable": "false",
		"broker.heartbeat.interval.ms": "500",
		"broker.session.timeout.ms":    "3000",
		"replica.fetch.backoff.ms":     "200",
		"num.network.threads":          "1",
		"num.io.threads":               "2",
		"background.threads":           "2",
	})
	if node.front != (Front{}) {
		properties["advertised.listeners"] = properties["listeners"] + ",CLIENT://" + node.front.Advertised
		properties["listeners"] += ",CLIENT://" + node.front.Addr
	}
	if node == c.controller {
		properties["process.roles"], properties["listeners"] = "controller", "CONTROLLER://"+node.Addr
	}
	return properties
}

// writeIdentity writes all that a broker needs of the storage tool, which would cost a JVM.
func (k *Kafka) writeIdentity(clusterID string) error {
	if err := os.Mkdir(k.dataDir(), 0o700); err != nil {
		return err
	}
	identity := fmt.Sprintf("version=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n", clusterID, k.ID, randomKafkaID())
	return os.WriteFile(filepath.Join(k.dataDir(), "meta.properties"), []byte(identity), 0o600)
}

func (k *Kafka) listening(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// joined succeeds once the broker lists itself as a live member of its cluster.
func (k *Kafka) joined(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Direct), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	reply, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err == nil && !slices.ContainsFunc(reply.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == k.ID }) {
		err = fmt.Errorf("broker %d has not joined its cluster", k.ID)
	}
	return err
}

// Topics administers the cluster through the brokers that are neither down nor paused now.
func (c *KafkaCluster) Topics() Topics {
	var addrs []string
	for _, broker := range c.Brokers {
		if broker.running() {
			addrs = append(addrs, broker.Direct)
		}
	}
	return Topics(strings.Join(addrs, ","))
}

// Close ends all nodes and removes their data.
func (c *KafkaCluster) Close() {
	for _, node := range c.nodes() {
		node.Close()
	}
}
