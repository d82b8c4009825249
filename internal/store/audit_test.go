package store_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// everyKind writes each kind of key to both shards.
func everyKind() (records []string) {
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		records = append(records, use(name, 1), reading(name, 1), reading(name, 9), fmt.Sprintf(`{"category":"host","gauges":{%q:1},"time":%q}`, name, daysAgo(1)),
			fmt.Sprintf(`{"key":%q,"time":%q,"service":"shop","env":"prod"}`, name, daysAgo(1)))
	}
	return records
}

// audit runs a whole audit, as after a failover.
func (r *rig) audit() error {
	r.must(r.Ledger.SaveAudited(r.Context(), ledger.ClusterState{Masters: "others"}))
	_, err := r.Audit(r.Context(), ledger.ClusterState{})
	return err
}

func (r *rig) del(keys ...string) {
	r.Helper()
	if n, err := r.Client.Del(r.Context(), keys...).Result(); n == 0 {
		r.Fatalf("%q does not exist: %v", keys, err)
	}
}

func TestLostKeysInACluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.RedisCluster(t, 1, 0)
	server := redis.NewClient(&redis.Options{Addr: cluster.Addrs[0]})
	t.Cleanup(func() { _ = server.Close() })
	// filled returns an app, the prefix of the shard that holds series "a", and that shard's keys without it.
	filled := func(t *testing.T) (r *rig, prefix string, keys []string) {
		r = newRig(t, cluster.Client())
		r.startConsumer(store.Retention{UsageDays: 30, ReadingDays: 30})
		r.write(everyKind()...)
		prefix = r.Layout.Prefix(r.Layout.ShardOf([]byte("a\x00\x00")))
		for _, key := range server.Keys(t.Context(), prefix+"*").Val() {
			keys = append(keys, strings.TrimPrefix(key, prefix))
		}
		return r, prefix, keys
	}
	_, _, keys := filled(t)
	if len(keys) < 15 {
		t.Fatalf("the shard has only the keys %q", keys)
	}

	for _, key := range keys {
		// Queries check a day's counts, and the others hold no data.
		if strings.HasPrefix(key, daysAgo(1)+":config") || key == "#oldest" || key == "#retention" || key == "#unsealed" {
			continue
		}
		for _, rewritten := range []bool{false, true} {
			t.Run(fmt.Sprintf("%q is lost, rewritten %v", key, rewritten), func(t *testing.T) {
				r, prefix, _ := filled(t)
				r.del(prefix + key)
				if rewritten {
					r.write(everyKind()...)
				}
				r.must(r.audit())
				r.expectCaveats(9, 0, caveat.RecordsLost)
				if key == "#ledger" {
					r.write()
				}
				r.acknowledge(caveat.RecordsLost)
				r.must(r.audit())
				r.expectCaveats(9, 0)
			})
		}
	}

	for _, survivor := range []string{daysAgo(1) + ":config", "#days:config", "#categories", "#sites"} {
		t.Run("only "+survivor+" is left", func(t *testing.T) {
			r, prefix, keys := filled(t)
			for _, key := range slices.DeleteFunc(keys, func(key string) bool { return key == survivor }) {
				r.del(prefix + key)
			}
			r.write()
			r.write(everyKind()...)
			r.expectCaveats(9, 0, caveat.RecordsLost)
		})
	}

	for name, look := range map[string]func(r *rig) error{
		"an audit": (*rig).audit,
		"a seal":   func(r *rig) error { return r.Seal(t.Context(), time.Now().Add(time.Minute)) },
		"a write":  func(r *rig) error { r.write(reading("a", 9)); return nil },
	} {
		t.Run(name+" finds that the late writes to a block are lost", func(t *testing.T) {
			r := newRigWith(t, cluster.Client(), format.Settings{Shards: 2, BucketSlots: 4, KeepAll: true})
			r.write(reading("a", 9))
			r.must(r.Seal(t.Context(), time.Now().Add(time.Minute)))
			r.write(reading("a", 9))
			r.must(r.audit())
			r.expectCaveats(9, 0)
			r.del(server.Keys(t.Context(), r.Layout.App+":*#w:*").Val()...)
			r.must(look(r))
			r.expectCaveats(9, 0, caveat.RecordsLost)
		})
	}

	t.Run("a shard that is lost whole is replayed", func(t *testing.T) {
		r, prefix, _ := filled(t)
		r.del(server.Keys(t.Context(), prefix+"*").Val()...)
		r.must(r.audit())
		r.write(everyKind()...)
		r.must(r.audit())
		r.expectCaveats(9, 0)
	})

	t.Run("expired buckets are not lost", func(t *testing.T) {
		r, _, _ := filled(t)
		r.write(reading("a", 100))
		r.write(reading("a", 100))
		r.must(r.audit())
		r.startConsumer(store.Retention{ReadingDays: 2})
		r.startConsumer(store.Retention{})
		r.write(reading("a", 100), reading("a", 9))
		r.must(r.audit())
		r.expectCaveats(1, 0)
	})

	t.Run("buckets that a clear has deleted are not lost", func(t *testing.T) {
		r, prefix, _ := filled(t)
		r.must(r.Client.HSet(t.Context(), prefix+"#ledger", "at:backfill-clear", "clearing x").Err())
		r.del(append(server.Keys(t.Context(), prefix+"#r:*").Val(), prefix+"#unsealed")...)
		if r.audit() == nil {
			t.Error("the audit did not wait for the clear")
		}
		r.write(everyKind()...)
		r.expectCaveats(9, 0, caveat.Lagging)
		r.must(r.audit())
		r.expectCaveats(9, 0)
	})
}

func TestEvictionsAreFlaggedEvenAfterARestart(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--maxmemory-policy", "volatile-lru")
	client := server.Client()
	evict := func() {
		for _, command := range [][]any{
			{"SET", "cached", "1", "EX", 1000}, {"CONFIG", "SET", "maxmemory", 1}, {"PING"}, {"CONFIG", "SET", "maxmemory", 0},
		} {
			if err := client.Do(t.Context(), command...).Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
	evict() // before the app exists
	r := newRig(t, client)
	r.startConsumer(store.Retention{UsageDays: 30})
	r.write(everyKind()...)
	r.expectCaveats(9, 0)

	evict()
	r.expectCaveats(9, 0, caveat.RecordsLost)
	r.acknowledge(caveat.RecordsLost)
	r.expectCaveats(9, 0)

	evict()
	r.must(r.Ledger.SaveEvictions(t.Context()))
	server.Save()
	server.Stop()
	server.Start()
	r.expectCaveats(9, 0, caveat.RecordsLost)
}

func TestTheProbeNoticesAFullServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Redis(t, "--maxmemory-policy", "noeviction").Client())
	r.must(r.Probe(t.Context()))
	r.must(r.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if err := r.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "raise its maxmemory") {
		t.Errorf("got %v, want an error that names maxmemory", err)
	}
}
