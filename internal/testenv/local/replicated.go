package local

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// replicated makes a replica's first copy start at once, and not after five seconds.
const replicated = "save \"\"\nrepl-diskless-sync-delay 0\n"

// failureMillis is how long a node is silent before it counts as failed: short,
// but longer than a busy machine keeps a process waiting.
const failureMillis = "2000"

// RedisCluster is a Redis Cluster. The nodes are listed in the roles they started with.
type RedisCluster struct {
	// Addrs has every node's address, masters first.
	Addrs   []string
	Masters []*Redis
	// Replicas[i] follows Masters[i%len(Masters)].
	Replicas []*Redis
}

// StartRedisCluster starts masters that share the slots evenly, each with its
// own number of replicas. Failover needs three masters.
func StartRedisCluster(masters, replicas int, args ...string) (*RedisCluster, error) {
	c := &RedisCluster{}
	if err := c.start(masters, replicas, args); err != nil {
		c.Close()
		return nil, fmt.Errorf("starting a Redis Cluster: %w", err)
	}
	return c, nil
}

func (c *RedisCluster) start(masters, replicas int, args []string) error {
	const slots = 16384
	var buses []string
	for i := range masters * (1 + replicas) {
		bus, err := FreeAddr()
		if err != nil {
			return err
		}
		node, err := startRedis(replicated+"cluster-enabled yes\ncluster-replica-validity-factor 0\n"+
			"cluster-node-timeout "+failureMillis+"\ncluster-port "+Port(bus)+"\n", args...)
		if err != nil {
			return err
		}
		setup := [][]any{{"CLUSTER", "SET-CONFIG-EPOCH", i + 1}}
		if i < masters {
			c.Masters = append(c.Masters, node)
			setup = append(setup, []any{"CLUSTER", "ADDSLOTSRANGE", i * slots / masters, (i+1)*slots/masters - 1})
		} else {
			c.Replicas = append(c.Replicas, node)
		}
		// Meeting everyone is quicker than gossip.
		for j, other := range c.Addrs {
			setup = append(setup, []any{"CLUSTER", "MEET", "127.0.0.1", Port(other), Port(buses[j])})
		}
		for _, step := range setup {
			if _, err := node.do(context.Background(), step...); err != nil {
				return err
			}
		}
		c.Addrs, buses = append(c.Addrs, node.Addr), append(buses, bus)
	}
	for i, replica := range c.Replicas {
		id, err := c.Masters[i%masters].do(context.Background(), "CLUSTER", "MYID")
		if err != nil {
			return err
		}
		if err := replica.await("OK", 1, "CLUSTER", "REPLICATE", id); err != nil {
			return err
		}
	}
	for _, replica := range c.Replicas {
		if err := replica.awaitLink(); err != nil {
			return err
		}
	}
	for _, node := range c.nodes() {
		if err := node.await("cluster_state:ok", 1, "CLUSTER", "INFO"); err != nil {
			return err
		}
		if err := node.await("slave", len(c.Replicas), "CLUSTER", "NODES"); err != nil {
			return err
		}
	}
	return nil
}

func (c *RedisCluster) nodes() []*Redis {
	return append(append([]*Redis{}, c.Masters...), c.Replicas...)
}

// Close ends all nodes and removes their data.
func (c *RedisCluster) Close() {
	for _, node := range c.nodes() {
		node.Close()
	}
}

// RedisSentinel is a master and a replica, in the roles they started with, watched by one sentinel.
type RedisSentinel struct {
	// Addrs has the sentinel's address.
	Addrs                     []string
	MasterName                string
	Master, Replica, Sentinel *Redis
}

// StartRedisSentinel starts the three, and waits until a failover could succeed.
// The arguments are for the master and the replica.
func StartRedisSentinel(args ...string) (*RedisSentinel, error) {
	s := &RedisSentinel{MasterName: "tallymeter"}
	if err := s.start(args); err != nil {
		s.Close()
		return nil, fmt.Errorf("starting Redis Sentinel: %w", err)
	}
	return s, nil
}

func (s *RedisSentinel) start(args []string) (err error) {
	if s.Master, err = startRedis(replicated, args...); err != nil {
		return err
	}
	master := "127.0.0.1 " + Port(s.Master.Addr)
	if s.Replica, err = startRedis(replicated+"replicaof "+master+"\n", args...); err != nil {
		return err
	}
	// A sentinel that misses the replica at its first look waits ten seconds for the next.
	if err := s.Replica.awaitLink(); err != nil {
		return err
	}
	config := fmt.Sprintf("sentinel monitor %[1]s %[2]s 1\nsentinel down-after-milliseconds %[1]s %[3]s\n"+
		"sentinel failover-timeout %[1]s 5000\n", s.MasterName, master, failureMillis)
	if s.Sentinel, err = startRedis(config, "--sentinel"); err != nil {
		return err
	}
	s.Addrs = []string{s.Sentinel.Addr}
	return s.Sentinel.await("master-link-status ok", 1, "SENTINEL", "REPLICAS", s.MasterName)
}

// Close ends all three and removes their data.
func (s *RedisSentinel) Close() {
	for _, node := range []*Redis{s.Sentinel, s.Replica, s.Master} {
		if node != nil {
			node.Close()
		}
	}
}

func (r *Redis) client() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: r.Addr, Protocol: 2, DisableIdentity: true})
}

// do runs a command and returns its reply as text.
func (r *Redis) do(ctx context.Context, command ...any) (string, error) {
	client := r.client()
	defer func() { _ = client.Close() }()
	reply, err := client.Do(ctx, command...).Result()
	if err != nil {
		return "", fmt.Errorf("%v on %s: %w", command, r.Addr, err)
	}
	return fmt.Sprint(reply), nil
}

// await repeats a command until its reply holds want that many times.
func (r *Redis) await(want string, times int, command ...any) error {
	return Await(context.Background(), func(ctx context.Context) error {
		reply, err := r.do(ctx, command...)
		if err == nil && strings.Count(reply, want) != times {
			err = fmt.Errorf("%v on %s: want %q %d times in %s", command, r.Addr, want, times, reply)
		}
		return err
	})
}

func (r *Redis) awaitLink() error { return r.await("master_link_status:up", 1, "INFO", "replication") }
