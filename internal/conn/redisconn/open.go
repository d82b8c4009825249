package redisconn

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// Callers retry for themselves, and a query should get its 503 promptly.
	dialTimeout = time.Second
	retries     = 1
	// A flush is one pipeline of many scripts, whose replies may all come at its end.
	ioTimeout  = 10 * time.Second
	bufferSize = 128 << 10
	// A dead master cannot redirect us, so only a reload of the cluster's topology finds its
	// successor.
	topologyMaxAge = time.Second
)

var redirectLog = sync.OnceFunc(func() { redis.SetLogger(debugLog{}) })

// Open returns a client for the configured mode, without connecting. All commands go to
// masters: a replica could show a ledger older than the one a flush is checked against.
func Open(c Config) (redis.UniversalClient, error) {
	if err := c.validateServers(); err != nil {
		return nil, err
	}
	secure, err := c.TLS.ConfigAt("redis.tls")
	if err != nil {
		return nil, err
	}
	redirectLog()
	options := &redis.UniversalOptions{
		Addrs:                 c.Addrs,
		DB:                    c.DB,
		Username:              c.Username,
		Password:              string(c.Password),
		AuthEmptyPassword:     c.Username != "", // or a nopass user would be taken for the default one
		MasterName:            c.MasterName,
		SentinelUsername:      c.SentinelUsername,
		SentinelPassword:      string(c.SentinelPassword),
		TLSConfig:             secure,
		Protocol:              2,
		ContextTimeoutEnabled: true,
		DialTimeout:           dialTimeout,
		DialerRetries:         1,
		MaxRetries:            retries,
		ReadTimeout:           ioTimeout,
		WriteTimeout:          ioTimeout,
		ReadBufferSize:        bufferSize,
		WriteBufferSize:       bufferSize,
		// These two would send CLIENT commands, which a narrow ACL user may not run.
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	switch c.Mode {
	case Cluster:
		cluster := options.Cluster()
		cluster.MaxRetries = -1 // per node; redirects are the cluster's retries
		cluster.ClusterStateReloadInterval = topologyMaxAge
		cluster.DisableRoutingPolicies = true
		client := redis.NewClusterClient(cluster)
		client.OnNewNode(func(node *redis.Client) { node.AddHook(servingNodes{}) })
		return client, nil
	case Sentinel:
		return redis.NewFailoverClient(options.Failover()), nil
	default:
		return redis.NewClient(options.Simple()), nil
	}
}

// debugLog takes go-redis's own messages, which repeat errors that callers already report.
type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "redis client", "message", fmt.Sprintf(format, args...))
}
