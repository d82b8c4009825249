package main

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/internal/testenv/proxy"
)

const brokers = 3

// servers are a Kafka cluster and a Redis Cluster, with a proxy in front of each node.
type servers struct {
	kafka        *local.KafkaCluster
	kafkaProxies []*proxy.Proxy // by broker ID
	cluster      *local.RedisCluster
	proxies      map[*local.Redis]*proxy.Proxy

	// Faults overlap, unless they need the same one of these.
	broker, topology, network sync.Mutex

	closers closers
}

// closers end what was started, the latest first.
type closers []func()

func (all closers) close() {
	for _, closer := range slices.Backward(all) {
		closer()
	}
}

// start brings Redis up last. On a busy machine, four starting JVMs could make it fail over.
func (s *servers) start() error {
	if err := s.startKafka(); err != nil {
		return err
	}
	return s.startRedis()
}

func (s *servers) startKafka() (err error) {
	var fronts []local.Front
	for range brokers {
		addr, err := local.FreeAddr()
		if err != nil {
			return err
		}
		p, err := proxy.Start(addr)
		if err != nil {
			return err
		}
		s.kafkaProxies, s.closers = append(s.kafkaProxies, p), append(s.closers, p.Close)
		fronts = append(fronts, local.Front{Addr: addr, Advertised: p.Addr()})
	}
	if s.kafka, err = local.StartKafkaClusterAt(fronts, nil); err != nil {
		return err
	}
	s.closers = append(s.closers, s.kafka.Close)
	return nil
}

func (s *servers) startRedis() (err error) {
	if s.cluster, err = local.StartRedisCluster(3, 1); err != nil {
		return err
	}
	s.closers = append(s.closers, s.cluster.Close)
	s.proxies = map[*local.Redis]*proxy.Proxy{}
	for _, node := range slices.Concat(s.cluster.Masters, s.cluster.Replicas) {
		if s.proxies[node], err = proxy.Start(node.Addr); err != nil {
			return err
		}
		s.closers = append(s.closers, s.proxies[node].Close)
	}
	return s.cluster.Announce(func(node *local.Redis) string { return s.proxies[node].Addr() })
}

// directAddrs reach the running brokers without their proxies.
func (s *servers) directAddrs() []string { return strings.Split(string(s.kafka.Topics()), ",") }

// createTopics puts each partition on two brokers, so that a third is free to move it to.
func (s *servers) createTopics(names ...string) error {
	var creating errgroup.Group
	for i, name := range names {
		var replicas [][]int32
		for partition := range partitions {
			leader := int32(i+partition) % brokers
			replicas = append(replicas, []int32{leader, (leader + 1) % brokers})
		}
		creating.Go(func() error { return s.kafka.Topics().CreateOn(name, replicas) })
	}
	return creating.Wait()
}

func (s *servers) emptyRedis() error {
	pairs, err := s.cluster.Pairs("any key")
	for _, pair := range pairs {
		_, flushErr := pair.Master.Do("FLUSHALL")
		err = errors.Join(err, flushErr)
	}
	return err
}
