package redisconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// unfitError is a server that answers but cannot keep counts exact.
type unfitError string

func (e unfitError) Error() string { return string(e) }

// Check pings every master, and refuses one that may evict keys, is a replica, is older
// than Redis 7.0 or is not of the client's mode. Refused tells such errors from an outage.
// A mistake in the configuration is a *setting.Error.
func Check(ctx context.Context, client redis.UniversalClient) error {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return explain(checkServer(ctx, client, false))
	}
	var found atomic.Bool
	err := cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		found.Store(true)
		if err := checkServer(ctx, master, true); err != nil {
			return fmt.Errorf("node %s: %w", master.Options().Addr, err)
		}
		return nil
	})
	if err == nil && !found.Load() {
		return errors.New("no node of the cluster has been given slots yet")
	}
	return explain(err)
}

func checkServer(ctx context.Context, server redis.UniversalClient, inCluster bool) error {
	if err := server.Ping(ctx).Err(); err != nil {
		return err
	}
	// This uses INFO because hosted services bar CONFIG. It names no section because the
	// embedded server knows few of them. A field that a server leaves out is taken to be fine.
	text, err := server.Info(ctx).Result()
	if err != nil {
		return fmt.Errorf("INFO, which tells whether Redis may evict keys: %w", err)
	}
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	single, ok := server.(*redis.Client)
	discovered := inCluster || ok && single.Options().Addr == "FailoverClient"
	return checkInfo(info, inCluster, discovered)
}

// checkInfo returns an error if a server's INFO shows that it cannot be used. A discovered
// server is one that the sentinels or the cluster named, and not the configuration.
func checkInfo(info map[string]string, inCluster, discovered bool) error {
	major, _, _ := strings.Cut(info["redis_version"], ".")
	version, err := strconv.Atoi(major)
	limit, policy := info["maxmemory"], info["maxmemory_policy"]
	switch {
	case info["redis_mode"] == Sentinel || info["server_mode"] == Sentinel: // Valkey has the second name
		return setting.Errorf("redis.mode", "the server is a sentinel; set the mode to sentinel, and redis.master_name")
	case info["cluster_enabled"] == "1" && !inCluster:
		return setting.Errorf("redis.mode", "the server is a node of a Redis Cluster; set the mode to cluster")
	case err == nil && version < 7:
		return unfitError("Redis " + info["redis_version"] + " is too old; 7.0 or later is needed")
	case info["role"] == "slave" && discovered:
		return errors.New("the master has become a replica; a failover is under way")
	case info["role"] == "slave":
		return setting.Errorf("redis.addrs", "the server is a replica of %s:%s; name the master", info["master_host"], info["master_port"])
	case limit == "" && policy != "" && policy != "noeviction": // some hosted servers hide their limit
		return unfitError("Redis may evict keys (maxmemory-policy " + policy +
			"), which would corrupt counts; set maxmemory-policy to noeviction")
	case limit != "" && limit != "0" && policy != "noeviction":
		return unfitError("Redis may evict keys (maxmemory " + limit + ", maxmemory-policy " + policy +
			"), which would corrupt counts; set maxmemory-policy to noeviction")
	}
	return nil
}

// explain adds to an error the configuration key to look at. It has to match the text, because
// Redis gives these errors no codes of their own.
func explain(err error) error {
	if err == nil {
		return nil
	}
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	sentinels := says("all sentinels")
	switch {
	case says("cluster support disabled"), says("unknown command 'cluster'"):
		return setting.Errorf("redis.mode", "is cluster, but the server is not part of one; use single or sentinel")
	case says("SELECT is not allowed in cluster mode"):
		return setting.Errorf("redis.mode", "the server is a node of a Redis Cluster; set the mode to cluster, and redis.db to 0")
	case says("unknown command 'sentinel'"):
		return setting.Errorf("redis.mode", "is sentinel, but redis.addrs names a server that is not a sentinel")
	case says("DB index is out of range"):
		return setting.Errorf("redis.db", "the server has no database of this number")
	case sentinels && errors.Is(err, redis.Nil):
		return setting.Errorf("redis.master_name", "the sentinels know no master of this name")
	case sentinels && wrongLogin(err):
		return fmt.Errorf("the sentinels refused redis.sentinel_username and redis.sentinel_password: %w", err)
	case wrongLogin(err):
		return fmt.Errorf("the server refused redis.username and redis.password: %w", err)
	case redis.IsPermissionError(err):
		return fmt.Errorf("the ACL of redis.username lacks a permission: %w", err)
	case setting.TLSRefused(err):
		return fmt.Errorf("the TLS handshake failed; check redis.tls: %w", err)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return fmt.Errorf("the server hung up; if it requires TLS or a client certificate, check redis.tls: %w", err)
	case errors.Is(err, context.DeadlineExceeded):
		// Redis takes a TLS greeting for the start of a command, and waits for the rest.
		return fmt.Errorf("no answer; the server is out of reach, or redis.tls.enabled is true and it speaks no TLS: %w", err)
	}
	return err
}

func wrongLogin(err error) bool {
	return redis.IsAuthError(err) || strings.Contains(err.Error(), "without any password configured")
}

// Refused reports whether err is one that waiting will not mend: a wrong password,
// permission, certificate or mode, or a server that Check found unfit.
func Refused(err error) bool {
	if err == nil {
		return false
	}
	var (
		unfit unfitError
		wrong *setting.Error
	)
	return errors.As(err, &unfit) || errors.As(err, &wrong) ||
		wrongLogin(err) || redis.IsPermissionError(err) || setting.TLSRefused(err) ||
		strings.Contains(err.Error(), "DENIED Redis is running in protected mode")
}
