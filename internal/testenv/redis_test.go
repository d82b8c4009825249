package testenv

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func TestRedisRestartsEmpty(t *testing.T) {
	r := Redis(t)
	must(t, "SET", r.Client().Set(t.Context(), "a", 1, 0).Err())
	r.Stop()
	if local.RedisReady(t.Context(), r.Addr) == nil {
		t.Fatal("a stopped server answers")
	}
	r.Start()
	if n, err := r.Client().DBSize(t.Context()).Result(); n != 0 || err != nil {
		t.Errorf("got %d keys, %v; want none", n, err)
	}
}

func TestRedisRestartsFromItsSnapshot(t *testing.T) {
	r := Redis(t)
	must(t, "SET", r.Client().Set(t.Context(), "a", "saved", 0).Err())
	r.Save()
	must(t, "SET", r.Client().Set(t.Context(), "a", "lost", 0).Err())
	r.Stop()
	r.Start()
	if got, err := r.Client().Get(t.Context(), "a").Result(); got != "saved" {
		t.Errorf("got %q, %v; want saved", got, err)
	}
}

func TestRedisThatCannotStartSaysWhy(t *testing.T) {
	requireLocal(t)
	if _, err := local.StartRedis("--no-such-option", "1"); err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Errorf("got %v, want the server's complaint", err)
	}
}

func TestMissingRedisIsAnError(t *testing.T) {
	t.Setenv("TALLYMETER_TEST_REDIS_SERVER", "no-such-server")
	if _, err := local.StartRedis(); err == nil || !strings.Contains(err.Error(), "no-such-server is not installed") {
		t.Errorf("got %v, want the program named as missing", err)
	}
}

// failOver kills the master that holds the key "b", and expects its replica to take writes.
func failOver(t *testing.T, master *local.Redis, connect func() redis.UniversalClient) {
	t.Helper()
	direct := closing(t, redis.NewClient(&redis.Options{Addr: master.Addr, PoolSize: 1}))
	must(t, "SET", direct.Set(t.Context(), "b", "before", 0).Err())
	if n, err := direct.Wait(t.Context(), 1, time.Minute).Result(); n != 1 {
		t.Fatalf("%d replicas have the key, %v", n, err)
	}
	master.Kill()
	Eventually(t, func() error {
		client := connect()
		defer func() { _ = client.Close() }()
		got, err := client.GetSet(t.Context(), "b", "before").Result()
		if err == nil && got != "before" {
			err = fmt.Errorf("got %q", got)
		}
		return err
	})
}

func TestClusterFailsOver(t *testing.T) {
	t.Parallel()
	c := RedisCluster(t, 3, 1)
	if distinct := slices.Compact(slices.Sorted(slices.Values(c.Addrs))); len(distinct) != 6 {
		t.Fatalf("nodes %v, want six", c.Addrs)
	}
	failOver(t, c.Masters[0], func() redis.UniversalClient { return c.Client() }) // "b" is in slot 3300
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	s := RedisSentinel(t)
	failOver(t, s.Master, func() redis.UniversalClient { return s.Client() })
}
