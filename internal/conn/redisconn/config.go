// Package redisconn owns the redis section of the configuration, and opens the store's client
// for a single server, a cluster or Sentinel. That client sends every command to a master. The
// package also checks that a server can keep counts exact.
package redisconn

import "github.com/tallymeter/tallymeter/internal/config/setting"

// The values of Config.Mode.
const (
	Single   = "single"
	Cluster  = "cluster"
	Sentinel = "sentinel"
)

// Config is the redis section of the configuration.
type Config struct {
	// Mode is single, cluster or sentinel. Default: single. It is never guessed, since one
	// seed of a cluster looks like a single server.
	Mode string `key:"mode"`
	// Addrs is the server, some nodes of the cluster, or the sentinels. Default: 127.0.0.1:6379.
	Addrs []string `key:"addrs"`
	// Username is an ACL user. Default: Redis's default user.
	Username string         `key:"username"`
	Password setting.Secret `key:"password"`
	// DB is the database's number. Default: 0, the only one in a cluster.
	DB int `key:"db"`
	// MasterName is the name under which the sentinels know the master.
	MasterName string `key:"master_name"`
	// SentinelUsername and SentinelPassword log in to the sentinels, which have users of their own.
	SentinelUsername string         `key:"sentinel_username"`
	SentinelPassword setting.Secret `key:"sentinel_password"`
	TLS              setting.TLS    `key:"tls"`
	// Shards is how many parts the data is split into, and is stored with the data. Default:
	// 64. More shards spread more evenly over a large cluster, but each flush and query then
	// makes more calls.
	Shards int `key:"shards"`
	// Format is the storage format of an app that does not exist yet. Default: 0, which means
	// the latest. Programs of the first release can use only format 1.
	Format int `key:"format"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{Mode: Single, Addrs: []string{"127.0.0.1:6379"}, Shards: 64}
}

// Validate returns a *setting.Error for the first wrong key. It reads the TLS files.
func (c Config) Validate() error {
	if err := c.validateServers(); err != nil {
		return err
	}
	switch {
	case c.Shards < 1 || c.Shards > 1024:
		return setting.Errorf("redis.shards", "must be from 1 to 1024")
	case c.Shards == 1 && c.Mode == Cluster:
		return setting.Errorf("redis.shards", "must be from 2 to 1024 in cluster mode, since the keys of a lone shard have no hash tag")
	}
	_, err := c.TLS.ConfigAt("redis.tls")
	return err
}

func (c Config) validateServers() error {
	if err := setting.CheckServers("redis.addrs", c.Addrs, "127.0.0.1:6379"); err != nil {
		return err
	}
	switch {
	case c.Mode != Single && c.Mode != Cluster && c.Mode != Sentinel:
		return setting.Errorf("redis.mode", "must be single, cluster or sentinel")
	case c.Mode == Single && len(c.Addrs) > 1:
		return setting.Errorf("redis.addrs", "takes one address when redis.mode is single; for several, set the mode to cluster or sentinel")
	case c.Mode == Sentinel && c.MasterName == "":
		return setting.Errorf("redis.master_name", "is required when redis.mode is sentinel")
	case c.Mode != Sentinel && (c.MasterName != "" || c.SentinelUsername != "" || c.SentinelPassword != ""):
		return setting.Errorf("redis.mode", "must be sentinel when master_name, sentinel_username or sentinel_password is set")
	case c.DB < 0:
		return setting.Errorf("redis.db", "must be 0 or more")
	case c.DB != 0 && c.Mode == Cluster:
		return setting.Errorf("redis.db", "must be 0 in cluster mode")
	}
	return nil
}
