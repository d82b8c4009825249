package store_test

import (
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// The lifetimes that are not a number of days, as TTL gives them.
const (
	forEver = -1
	gone    = -2
)

// expectLifetime wants the whole days that the counts of key "a" on one day have left.
func (r *rig) expectLifetime(ago, want int) {
	r.Helper()
	ttl, err := r.Client.TTL(r.Context(), r.Layout.Prefix(r.Layout.ShardOf([]byte("a")))+daysAgo(ago)+":config").Result()
	r.must(err)
	if ttl > 0 {
		ttl = (ttl - time.Hour) / (24 * time.Hour)
	}
	if int(ttl) != want {
		r.Errorf("the counts of %d days ago have the lifetime %d, want %d", ago, ttl, want)
	}
}

func TestAChangedRetentionReachesStoredDays(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	r.startConsumer(store.Retention{UsageDays: 30})
	r.write(use("a", 20), use("a", 1))
	r.expectLifetime(20, 9)
	r.startConsumer(store.Retention{UsageDays: 365})
	r.expectLifetime(20, 344)
	r.startConsumer(store.Retention{})
	r.expectLifetime(20, forEver)
	r.startConsumer(store.Retention{UsageDays: 3})
	r.expectLifetime(20, gone)
	r.expectLifetime(1, 1)
}

func TestTheConsumerThatStartedLastDecidesTheRetention(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	r.startConsumer(store.Retention{UsageDays: 30})
	earlier := *r
	r.startConsumer(store.Retention{UsageDays: 365})
	earlier.write(use("a", 60))
	r.expectLifetime(60, 304)

	r.must(r.Client.FlushAll(t.Context()).Err())
	earlier.write(use("a", 20))
	r.write(use("a", 60))
	r.expectLifetime(60, 304)
}

func TestAWriterRemovesNothingBeforeAConsumerHasStoredTheRetention(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	r.Retention = store.Retention{UsageDays: 30}
	r.write(use("a", 60), use("a", 1))
	r.expectLifetime(60, forEver)
	r.startConsumer(store.Retention{UsageDays: 10})
	r.expectLifetime(60, gone)
	r.expectLifetime(1, 8)
}

func TestOnlyARangeThatMayLackExpiredReadingsIsFlagged(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	r.startConsumer(store.Retention{ReadingDays: 30})
	r.write(reading("s", 20))
	r.expectCaveats(1000, 0)

	r.startConsumer(store.Retention{})
	r.write(reading("s", 100))
	r.expectCaveats(1000, 0)

	r.startConsumer(store.Retention{ReadingDays: 30})
	r.expectCaveats(100, 100, caveat.RangeCut)
	r.expectCaveats(31, 0)
	r.expectCaveats(1000, 104)

	// A longer retention brings nothing back.
	r.startConsumer(store.Retention{})
	r.expectCaveats(100, 100, caveat.RangeCut)
	r.expectCaveats(31, 0)
	r.acknowledge(caveat.RangeCut)
	r.expectCaveats(1000, 0)
}

func TestReadingsThatExpiredUnderTheFirstReleaseAreFlagged(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	r.startConsumer(store.Retention{ReadingDays: 30})
	for ago := range 60 {
		r.write(reading("s", ago))
	}
	r.startConsumer(store.Retention{ReadingDays: 30})
	// What the first release leaves has neither of these keys.
	r.must(r.Client.Del(t.Context(), r.Layout.App+":#retention-days", r.Layout.Prefix(0)+"#oldest", r.Layout.Prefix(1)+"#oldest").Err())
	if days := r.Client.Get(t.Context(), ledger.SweptRetentionKey(r.Layout, 0)).Val(); days != "30" {
		t.Fatalf("the sweep's mark is %q", days)
	}
	r.startConsumer(store.Retention{})
	r.expectCaveats(50, 50, caveat.RangeCut)
	r.expectCaveats(31, 0)
}
