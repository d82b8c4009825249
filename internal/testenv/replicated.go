package testenv

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// ClusterServers is a Redis Cluster that belongs to one test.
type ClusterServers struct {
	*local.RedisCluster
	t testing.TB
}

// RedisCluster starts masters with that many replicas each. It skips the test
// unless the servers are local.
func RedisCluster(t testing.TB, masters, replicas int) *ClusterServers {
	t.Helper()
	requireLocal(t)
	cluster, err := local.StartRedisCluster(masters, replicas)
	must(t, "RedisCluster", err)
	t.Cleanup(cluster.Close)
	return &ClusterServers{RedisCluster: cluster, t: t}
}

// Client returns a new client, which is closed when the test ends.
func (c *ClusterServers) Client() *redis.ClusterClient {
	return closing(c.t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs, ContextTimeoutEnabled: true}))
}

// SentinelServers is a master, a replica and a sentinel that belong to one test.
type SentinelServers struct {
	*local.RedisSentinel
	t testing.TB
}

// RedisSentinel starts the three. It skips the test unless the servers are local.
func RedisSentinel(t testing.TB) *SentinelServers {
	t.Helper()
	requireLocal(t)
	sentinel, err := local.StartRedisSentinel()
	must(t, "RedisSentinel", err)
	t.Cleanup(sentinel.Close)
	return &SentinelServers{RedisSentinel: sentinel, t: t}
}

// Client returns a new client of the current master, which is closed when the test ends.
func (s *SentinelServers) Client() *redis.Client {
	options := &redis.FailoverOptions{MasterName: s.MasterName, SentinelAddrs: s.Addrs, ContextTimeoutEnabled: true}
	return closing(s.t, redis.NewFailoverClient(options))
}
