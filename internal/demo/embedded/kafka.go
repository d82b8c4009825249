// Package embedded owns the stand-ins for Kafka and Redis that run inside this process, so
// that the demo and the tests need nothing but Go. They speak the real protocols, listen on
// loopback by default, and keep nothing once they are closed.
package embedded

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Kafka is one broker that speaks Kafka's protocol from memory.
type Kafka struct {
	// Cluster gives control over the broker: faults, compaction, group state.
	Cluster *kfake.Cluster
}

// StartKafka starts a broker on a free port, or on the one that kfake.Ports names.
func StartKafka(opts ...kfake.Opt) (*Kafka, error) {
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100 * time.Millisecond)}
	cluster, err := kfake.NewCluster(append(defaults, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("starting the embedded broker: %w", err)
	}
	return &Kafka{Cluster: cluster}, nil
}

// Addr is the broker's host and port.
func (k *Kafka) Addr() string { return k.Cluster.ListenAddrs()[0] }

// CreateTopic creates a topic that is ready for use on return.
func (k *Kafka) CreateTopic(name string, partitions int) error {
	if err := k.Cluster.CreateTopic(name, int32(partitions), nil); err != nil {
		return fmt.Errorf("creating topic %s: %w", name, err)
	}
	return nil
}

// Close stops the broker.
func (k *Kafka) Close() { k.Cluster.Close() }
