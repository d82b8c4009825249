package ledger

import (
	"context"
	"fmt"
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

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
