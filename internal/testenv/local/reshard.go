package local

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Announce makes each node tell clients and other nodes to connect to the port
// of front(node), such as a proxy's. It lasts through a restart.
func (c *RedisCluster) Announce(front func(*Redis) string) error {
	for _, node := range c.nodes() {
		if _, err := node.Do("CONFIG", "SET", "cluster-announce-port", Port(front(node))); err != nil {
			return err
		}
		if _, err := node.Do("CONFIG", "REWRITE"); err != nil {
			return err
		}
	}
	for _, node := range c.nodes() {
		for _, other := range c.nodes() {
			if err := node.await(":"+Port(front(other))+"@", 1, "CLUSTER", "NODES"); err != nil {
				return err
			}
		}
	}
	return nil
}

// Pairs waits until all nodes of a cluster with one replica for each master are
// up and agree on their roles. It returns them, first the pair that holds key.
func (c *RedisCluster) Pairs(key string) (pairs []Pair, err error) {
	byID := map[string]*Redis{}
	for _, node := range c.nodes() {
		id, err := node.Do("CLUSTER", "MYID")
		if err != nil {
			return nil, err
		}
		byID[id] = node
	}
	err = Await(context.Background(), func(ctx context.Context) error {
		for i, node := range c.nodes() {
			seen, err := node.pairs(ctx, key, byID)
			if err != nil {
				return err
			}
			if len(seen) != len(c.Masters) || i > 0 && !slices.Equal(seen, pairs) {
				return fmt.Errorf("%s sees other masters and replicas than it should", node.Addr)
			}
			pairs = seen
		}
		return nil
	})
	return pairs, err
}

// pairs is one node's view of the cluster.
func (r *Redis) pairs(ctx context.Context, key string, byID map[string]*Redis) ([]Pair, error) {
	client := r.client()
	defer func() { _ = client.Close() }()
	if state, err := client.ClusterInfo(ctx).Result(); !strings.Contains(state, "cluster_state:ok") {
		return nil, fmt.Errorf("%s says that the cluster is down: %v", r.Addr, err)
	}
	slot, err := client.ClusterKeySlot(ctx, key).Result()
	if err != nil {
		return nil, err
	}
	shards, err := client.ClusterShards(ctx).Result()
	var first, others []Pair
	for _, shard := range shards {
		var pair Pair
		for _, node := range shard.Nodes {
			switch {
			case strings.HasPrefix(node.Health, "fail"):
			case node.Role == "master":
				pair.Master = byID[node.ID]
			default:
				pair.Replica = byID[node.ID]
			}
		}
		switch {
		case pair.Master == nil || pair.Replica == nil:
		case slices.ContainsFunc(shard.Slots, func(s redis.SlotRange) bool { return s.Start <= slot && slot <= s.End }):
			first = append(first, pair)
		default:
			others = append(others, pair)
		}
	}
	slices.SortFunc(others, func(a, b Pair) int { return strings.Compare(a.Master.Addr, b.Master.Addr) })
	return append(first, others...), err
}

// SlotMove is a slot on its way from one master to another, as in resharding.
type SlotMove struct {
	from, to       *Redis
	slot, targetID string
}

// BeginSlotMove opens the move of the slot of key. It can also open a move again
// that a failover has interrupted, between the masters that are left.
func BeginSlotMove(key string, from, to *Redis) (*SlotMove, error) {
	slot, slotErr := from.Do("CLUSTER", "KEYSLOT", key)
	sourceID, sourceErr := from.Do("CLUSTER", "MYID")
	targetID, targetErr := to.Do("CLUSTER", "MYID")
	if err := errors.Join(slotErr, sourceErr, targetErr); err != nil {
		return nil, err
	}
	if _, err := to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID); err != nil {
		return nil, err
	}
	_, err := from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", targetID)
	return &SlotMove{from: from, to: to, slot: slot, targetID: targetID}, err
}

// Keys returns the slot's keys that have not moved yet.
func (m *SlotMove) Keys() ([]string, error) {
	source := m.from.client()
	defer func() { _ = source.Close() }()
	return source.Do(context.Background(), "CLUSTER", "GETKEYSINSLOT", m.slot, math.MaxInt32).StringSlice()
}

// Migrate moves some keys. Like redis-cli's repair of a cluster, it replaces any that the target has.
func (m *SlotMove) Migrate(keys []string) error {
	command := []any{"MIGRATE", "127.0.0.1", Port(m.to.Addr), "", 0, 30_000, "REPLACE", "KEYS"}
	for _, key := range keys {
		command = append(command, key)
	}
	_, err := m.from.Do(command...)
	return err
}

// CloseAtTarget ends the import, and leaves the keys where they are. After the
// source has failed over, the target takes the cluster for down until this is done.
func (m *SlotMove) CloseAtTarget() error {
	_, err := m.to.Do("CLUSTER", "SETSLOT", m.slot, "STABLE")
	return err
}

// MoveSlot moves the slot of key from one master to another, and returns how
// many keys it held. The keys go in about steps parts, and after each it calls
// between, while the slot is split over both masters.
func MoveSlot(key string, from, to *Redis, steps int, between func()) (moved int, err error) {
	m, err := BeginSlotMove(key, from, to)
	if err != nil {
		return 0, err
	}
	keys, err := m.Keys()
	for part := len(keys)/steps + 1; err == nil && len(keys) > 0; keys, err = m.Keys() {
		keys = keys[:min(part, len(keys))]
		if err := m.Migrate(keys); err != nil {
			return moved, err
		}
		moved += len(keys)
		between()
	}
	if err != nil {
		return moved, err
	}
	for _, node := range []*Redis{to, from} {
		if _, err := node.Do("CLUSTER", "SETSLOT", m.slot, "NODE", m.targetID); err != nil {
			return moved, err
		}
	}
	return moved, nil
}
