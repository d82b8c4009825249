package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Servers is the INFO of each master, by the run_id that it takes at every start.
type Servers map[string]string

// Clustered reports whether the app is in a Redis Cluster.
func (l *Ledger) Clustered() bool {
	_, clustered := l.client.(*redis.ClusterClient)
	return clustered
}

// Servers asks every master for some sections of its INFO, or for the usual ones.
func (l *Ledger) Servers(ctx context.Context, sections ...string) (Servers, error) {
	var mutex sync.Mutex
	servers := Servers{}
	read := func(ctx context.Context, server redis.Cmdable) error {
		info, err := server.Info(ctx, sections...).Result()
		if err != nil {
			return fmt.Errorf("INFO, which tells whether Redis may have lost keys: %w", err)
		}
		mutex.Lock()
		defer mutex.Unlock()
		servers[infoField(info, "run_id")] += info
		return nil
	}
	if cluster, ok := l.client.(*redis.ClusterClient); ok {
		return servers, cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return read(ctx, master) })
	}
	return servers, read(ctx, l.client)
}

// WriteCount returns a text that changes with every write to Redis, by any program, and with
// every eviction, restart and failover. It is "" if some master does not count its writes.
func (l *Ledger) WriteCount(ctx context.Context) (string, error) {
	servers, err := l.Servers(ctx, "server", "persistence", "stats")
	if refusal := redis.Error(nil); errors.As(err, &refusal) {
		return "", nil // Not every server takes several sections.
	}
	var count strings.Builder
	for _, run := range slices.Sorted(maps.Keys(servers)) {
		count.WriteString(run)
		// Each save lowers the first figure, and raises the second.
		for _, name := range []string{"rdb_changes_since_last_save", "rdb_saves", "rdb_last_save_time", "rdb_bgsave_in_progress", "evicted_keys"} {
			value := infoField(servers[run], name)
			if value == "" {
				return "", err
			}
			count.WriteString(" " + value)
		}
	}
	return count.String(), err
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
