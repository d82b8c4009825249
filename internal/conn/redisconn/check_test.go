package redisconn

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func check(t *testing.T, c Config) error {
	t.Helper()
	client, err := Open(c)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	return Check(t.Context(), client)
}

func accepted(t *testing.T, c Config) {
	t.Helper()
	testenv.Eventually(t, func() error { return check(t, c) })
}

func refused(t *testing.T, c Config, cause string) {
	t.Helper()
	if err := check(t, c); !Refused(err) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter") {
		t.Errorf("got %v (refused: %t), want a refusal that names %s", err, Refused(err), cause)
	}
}

func TestPassword(t *testing.T) {
	server := miniredis.RunT(t)
	server.RequireAuth("hunter2")
	c := Config{Mode: Single, Addrs: []string{server.Addr()}}
	refused(t, c, "redis.password")
	c.Password = "hunter3"
	refused(t, c, "redis.password")
	c.Password = "hunter2"
	accepted(t, c)
}

func TestAServerThatIsDownIsNotRefused(t *testing.T) {
	down := []string{testenv.FreeAddr(t)}
	for _, c := range []Config{{Mode: Single, Addrs: down}, {Mode: Cluster, Addrs: down}, {Mode: Sentinel, Addrs: down, MasterName: "m"}} {
		if err := check(t, c); err == nil || Refused(err) {
			t.Errorf("%s: got %v", c.Mode, err)
		}
	}
}

func TestUnfitServersAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		info                      map[string]string
		discovered, fails, refuse bool
	}{
		"6.2":                     {info: map[string]string{"redis_version": "6.2.14"}, fails: true, refuse: true},
		"10.0":                    {info: map[string]string{"redis_version": "10.0.0"}},
		"evicts":                  {info: map[string]string{"maxmemory": "9", "maxmemory_policy": "volatile-lru"}, fails: true, refuse: true},
		"hidden limit":            {info: map[string]string{"maxmemory_policy": "volatile-lru"}, fails: true, refuse: true},
		"hidden limit, no policy": {info: map[string]string{"maxmemory_policy": "noeviction"}},
		"policy, no limit":        {info: map[string]string{"maxmemory": "0", "maxmemory_policy": "allkeys-lru"}},
		"limit, no policy":        {info: map[string]string{"maxmemory": "9", "maxmemory_policy": "noeviction"}},
		"named replica":           {info: map[string]string{"role": "slave"}, fails: true, refuse: true},
		"during a failover":       {info: map[string]string{"role": "slave"}, discovered: true, fails: true},
	} {
		if err := checkInfo(c.info, false, c.discovered); (err != nil) != c.fails || Refused(err) != c.refuse {
			t.Errorf("%s: got %v (refused: %t)", name, err, Refused(err))
		}
	}
}

func TestRealServer(t *testing.T) {
	testenv.RequireReal(t)
	server := testenv.Redis(t)
	do := func(args ...any) {
		if err := server.Client().Do(t.Context(), args...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	addrs := []string{server.Addr}
	refused(t, Config{Mode: Cluster, Addrs: addrs}, "redis.mode")
	refused(t, Config{Mode: Sentinel, Addrs: addrs, MasterName: "m"}, "redis.mode")
	refused(t, Config{Mode: Single, Addrs: addrs, DB: 99}, "redis.db")

	narrow := Config{Mode: Single, Addrs: addrs, Username: "app", Password: "hunter2"}
	refused(t, narrow, "redis.password")
	do("ACL", "SETUSER", "app", "on", ">hunter2", "+ping")
	refused(t, narrow, "INFO")
	do("ACL", "SETUSER", "app", "+info")
	do("ACL", "LOG", "RESET")
	accepted(t, narrow)
	noDenials(t, server)

	do("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
	refused(t, narrow, "noeviction")
	host, port, _ := net.SplitHostPort(testenv.FreeAddr(t))
	do("REPLICAOF", host, port)
	refused(t, narrow, "replica")
}

func noDenials(t *testing.T, server *testenv.RedisServer) {
	t.Helper()
	if denied, err := server.Client().Do(t.Context(), "ACL", "LOG").Slice(); err != nil || len(denied) > 0 {
		t.Errorf("the ACL denied %v, %v", denied, err)
	}
}

func TestRealCluster(t *testing.T) {
	_, bus, _ := net.SplitHostPort(testenv.FreeAddr(t))
	node := testenv.Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1")
	addrs, admin := []string{node.Addr}, node.Client()
	refused(t, Config{Mode: Single, Addrs: addrs}, "redis.mode")
	c := Config{Mode: Cluster, Addrs: addrs, Username: "app", Password: "hunter2"}
	refused(t, c, "redis.password")
	if err := admin.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">hunter2", "~*", "+ping", "+info", "+set", "+cluster|slots", "+cluster|shards").Err(); err != nil {
		t.Fatal(err)
	}
	if err := check(t, c); err == nil || Refused(err) {
		t.Errorf("a cluster with no slots yet must be waited for; got %v", err)
	}
	if err := errors.Join(admin.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Err(), admin.ACLLogReset(t.Context()).Err()); err != nil {
		t.Fatal(err)
	}
	accepted(t, c)
	client, err := Open(c)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	testenv.Eventually(t, func() error { return client.Set(t.Context(), "k", "v", 0).Err() })
	noDenials(t, node)
}

func TestRealSentinel(t *testing.T) {
	testenv.RequireReal(t)
	master, addr, dir := testenv.Redis(t), testenv.FreeAddr(t), t.TempDir()
	_, port, _ := net.SplitHostPort(addr)
	file := filepath.Join(dir, "sentinel.conf")
	text := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nrequirepass hunter2\nsentinel monitor main %s 1\n", port, dir, strings.Replace(master.Addr, ":", " ", 1))
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Start(t, testenv.Program(t, "redis-server"), file, "--sentinel")
	with := func(name string, password setting.Secret) Config {
		return Config{Mode: Sentinel, Addrs: []string{addr}, MasterName: name, SentinelPassword: password}
	}
	accepted(t, with("main", "hunter2"))
	refused(t, with("main", "hunter3"), "redis.sentinel_password")
	refused(t, with("other", "hunter2"), "redis.master_name")
	refused(t, Config{Mode: Single, Addrs: []string{addr}, Password: "hunter2"}, "redis.mode")
}

func TestClusterClientFindsTheNewMaster(t *testing.T) {
	servers := testenv.RedisCluster(t, 3, 1)
	c := Config{Mode: Cluster, Addrs: servers.Addrs[:1]}
	client, err := Open(c)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	healthy := func() error {
		ctx := t.Context()
		return errors.Join(client.Set(ctx, "b", 1, 0).Err(), Check(ctx, client), client.ScriptLoad(ctx, "return 1").Err())
	}
	testenv.Eventually(t, healthy)
	servers.Replicas[1].Kill()
	servers.Masters[0].Kill() // the only seed, and the owner of b's slot
	testenv.Eventually(t, func() error {
		err := healthy()
		if Refused(err) {
			t.Fatalf("a failover was taken for a refusal: %v", err)
		}
		return err
	})
}
