// Package e2e tests the product from the outside, as its users meet it: records go in through
// Kafka, and answers come out of the HTTP API.
package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func expectExit(t *testing.T, c *apptest.Instance, status int, says ...string) {
	t.Helper()
	if got := c.Process.Wait(); got != status {
		t.Errorf("exit status %d, want %d", got, status)
	}
	for _, text := range says {
		if !strings.Contains(c.Log(), text) {
			t.Errorf("the output does not say %q", text)
		}
	}
}

func TestOtherStoredSettingsAreRefused(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Usage, 0, uses(1, 1)...)
	c := s.Start()
	awaitUsesPerKey(c, 1, 1)
	c.Stop()
	for _, test := range []struct{ key, other, stored, flag string }{
		{"redis.shards", "8", "4", "--check"},
		{"timezone", "Asia/Shanghai", "UTC", "--api-only"},
		{"readings.slot", "1h", "1d", "--api-only=false"},
		{"readings.bucket_slots", "64", "128", "--api-only=false"},
	} {
		s.Settings[test.key] = test.other
		expectExit(t, s.StartProcess(test.flag), 2, test.key, "is "+test.other, "stored with "+test.stored)
		s.Settings[test.key] = test.stored
	}
	s.Redis.Client().Set(t.Context(), s.Settings["app"]+":#settings", `{"format":3,"more":true}`, 0)
	expectExit(t, s.StartProcess(), 2, "format 3", "upgrade")
}

func TestCheckSaysWhatIsWrongAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	expectExit(t, s.StartProcess("--check"), 0, "ok      Redis", "ok      topic "+s.Usage)
	if keys := s.Redis.Client().Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("--check stored %q", keys)
	}
	s.Set("usage.topics=no-such-topic", "redis.addrs="+testenv.FreeAddr(t))
	expectExit(t, s.StartProcess("--check"), 1, "FAILED  Redis", "connection refused", "topic no-such-topic: it does not exist")
	s.Set("usage.retention=3")
	expectExit(t, s.StartProcess("--check"), 2, "usage.retention")
	expectExit(t, s.StartProcess("--no-such-flag"), 2, "--no-such-flag")
	expectExit(t, s.StartProcess("--version"), 0, "tallymeter consumer")
}

func TestARedisThatMayEvictIsRefused(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	s := apptest.NewOn(t, testenv.Kafka(t))
	s.Set("redis.addrs=" + redis.Addr)
	c := s.StartProcess()
	if c.Process.Wait() == 0 || !strings.Contains(c.Log(), "noeviction") {
		t.Error("the consumer did not refuse an evicting Redis by name")
	}
}

func TestServersThatAreDownAreWaitedFor(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	redis, kafka := testenv.Proxy(t, s.Redis.Addr), testenv.Proxy(t, s.Kafka.Brokers[0])
	redis.Refuse(true)
	kafka.Refuse(true)
	s.Set("redis.addrs="+redis.Addr(), "kafka.brokers="+kafka.Addr())
	s.Send(s.Usage, 0, uses(3, 1)...)
	c := s.Start()
	c.AwaitLog("waiting for Redis")
	c.AwaitMetric(1, "tallymeter_consumer_waiting", `cause="redis"`)
	c.AwaitMetric(0, "tallymeter_records_total")
	redis.Refuse(false)
	c.AwaitLog("waiting for Kafka")
	c.AwaitMetric(0, "tallymeter_consumer_waiting", `cause="redis"`)
	kafka.Refuse(false)
	awaitUsesPerKey(c, 1, 3)
}

func TestSIGTERMFlushesTheBatch(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "batch.max_wait=1m")
	c := s.StartProcess()
	s.Send(s.Usage, 0, `{"key":"k0"}`, `{"key":"k0","last":true}`)
	c.AwaitLog("field=last")
	c.Expect(totals, "total", "0")
	c.Process.Signal(syscall.SIGTERM)
	expectExit(t, c, 0)
	s.StartAPI().Await(totals, "total", "2")
}
