package store_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// storedStages are the settings of an app of two shards, in the order in which upgrades raise
// them. The first stands for a place that Redis has lost.
var storedStages = []string{
	"",
	`{"format":1,"shards":2,"timezone":"UTC","slot":"1d","bucket_slots":4}`,
	`{"format":2,"shards":2,"timezone":"UTC","slot":"1d","bucket_slots":4,"keep":"latest"}`,
	`{"format":2,"shards":2,"timezone":"UTC","slot":"1d","bucket_slots":4,"keep":"all"}`,
}

const lostStage, format1Stage, latestStage, allStage = 0, 1, 2, 3

// appAtStages stores an app whose #settings and two shards are at the given stages, and returns
// a program that has just been started on it.
func appAtStages(t *testing.T, client redis.UniversalClient, keepAll bool, settings int, shards ...int) *rig {
	t.Helper()
	r := &rig{T: t, Client: client}
	l, err := format.NewLayout(testenv.Name(t), format.Settings{Shards: 2, Timezone: "UTC", BucketSlots: 4, KeepAll: keepAll})
	r.must(err)
	r.Store = store.New(client, l, store.Retention{})
	if settings != lostStage {
		r.must(client.Set(t.Context(), l.App+":#settings", storedStages[settings], 0).Err())
	}
	for shard, stage := range shards {
		if stage != lostStage {
			r.must(client.HSet(t.Context(), l.Prefix(shard)+"#ledger", "settings", storedStages[stage]).Err())
		}
	}
	return r
}

// expectShard wants a shard's stage, and whether its lists are marked for sealing.
func (r *rig) expectShard(shard, stage int, marked bool) {
	r.Helper()
	prefix := r.Layout.Prefix(shard)
	if got := r.Client.HGet(r.Context(), prefix+"#ledger", "settings").Val(); got != storedStages[stage] {
		r.Errorf("shard %d has the settings %q, want %q", shard, got, storedStages[stage])
	}
	if got := r.Client.ZScore(r.Context(), prefix+"#unsealed", "").Err() == nil; got != marked {
		r.Errorf("shard %d is marked for sealing: %v, want %v", shard, got, marked)
	}
}

func TestAWriterRaisesEveryPlaceToTheHighestStage(t *testing.T) {
	t.Parallel()
	client := testenv.Redis(t).Client()
	for n := 1; n < 4*4*4; n++ {
		settings, shards := n/16, []int{n / 4 % 4, n % 4}
		highest := max(settings, shards[0], shards[1])
		t.Run(fmt.Sprint(settings, shards), func(t *testing.T) {
			other := appAtStages(t, client, highest != allStage, settings, shards...)
			if err := other.Ledger.SaveSettings(t.Context()); err == nil || !strings.Contains(err.Error(), "readings.keep") {
				t.Errorf("a program with the other readings.keep gets %v", err)
			}
			r := appAtStages(t, client, highest == allStage, settings, shards...)
			r.must(r.Ledger.SaveSettings(t.Context()))
			if got := client.Get(t.Context(), r.Layout.App+":#settings").Val(); got != storedStages[highest] || r.Ledger.Format() != min(highest, 2) {
				t.Errorf("the app is in format %d with the settings %s, want %s", r.Ledger.Format(), got, storedStages[highest])
			}
			for shard, stage := range shards {
				other.expectShard(shard, stage, false)
				if stage == lostStage {
					r.expectShard(shard, lostStage, false)
				} else {
					r.expectShard(shard, highest, stage < highest)
				}
			}

			// The program restores a lost app as it knew it.
			r.must(client.FlushAll(t.Context()).Err())
			r.must(r.Ledger.SaveSettings(t.Context()))
			if got := client.Get(t.Context(), r.Layout.App+":#settings").Val(); got != storedStages[highest] {
				t.Errorf("the lost app is restored with the settings %s, want %s", got, storedStages[highest])
			}
		})
	}
}

func TestAFlushLeavesEachShardInItsFormat(t *testing.T) {
	t.Parallel()
	client := testenv.Redis(t).Client()
	r := appAtStages(t, client, false, latestStage, format1Stage, latestStage)
	for i := range 8 {
		r.write(reading(fmt.Sprint("S", i), 30))
	}
	r.expectShard(0, format1Stage, false)
	r.expectShard(1, latestStage, false)
	for shard, want := range []int64{0, 1} {
		if got := client.Exists(t.Context(), r.Layout.Prefix(shard)+"#unsealed").Val(); got != want {
			t.Errorf("shard %d has %d indexes of unsealed buckets, want %d", shard, got, want)
		}
	}

	// A shared slot must never reach a shard that keeps one reading in each.
	r = appAtStages(t, client, true, allStage, latestStage, allStage)
	err := r.Flush(t.Context(), make([]change.Shard, 2), []ledger.Move{{Source: "source", From: []string{"", ""}, To: []string{"1", "1"}}})
	if !errors.Is(err, ledger.ErrMoved) {
		t.Errorf("a flush of all readings to a shard that is behind gives %v, want ErrMoved", err)
	}
	r.expectShard(0, latestStage, false)
}

func TestAnUpgradeOfAClusterReachesAShardWithNoLedger(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	r := appAtStages(t, testenv.RedisCluster(t, 3, 0).Client(), false, format1Stage, format1Stage, lostStage)
	_, err := r.Ledger.Upgrade(t.Context())
	r.must(err)
	r.expectShard(0, latestStage, true)
	r.expectShard(1, latestStage, true)
}
