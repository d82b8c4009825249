package store_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// trickle is a partition of an app with four shards. Only the shards home and busy get records.
type trickle struct {
	*rig
	home, busy, idle int
}

const tricklePartition = "topic/0"

func newTrickle(t *testing.T, storageFormat int) *trickle {
	r := &trickle{rig: newRigWith(t, testenv.Redis(t).Client(), format.Settings{Shards: 4, BucketSlots: 4, Format: storageFormat})}
	r.home = r.Layout.ShardOf([]byte(tricklePartition))
	r.busy, r.idle = (r.home+1)%4, (r.home+2)%4
	return r
}

func positionAt(offset int64) string { return ledger.Position{Log: "log", Offset: offset}.String() }

func (r *trickle) reached() []string {
	positions, err := r.Ledger.Positions(r.Context(), tricklePartition)
	r.must(err)
	return positions[0]
}

func (r *trickle) flush(from []string, to int64, busy ...int) error {
	shards := make([]change.Shard, 4)
	for _, shard := range busy {
		shards[shard].Tallies = map[change.Tally]int64{{Reason: "malformed"}: 1}
	}
	return r.Flush(r.Context(), shards, []ledger.Move{{Source: tricklePartition, From: from, To: slices.Repeat([]string{positionAt(to)}, 4)}})
}

func (r *trickle) expect(shard int, stored, reached int64) {
	r.Helper()
	got := fmt.Sprint(r.Client.HGet(r.Context(), r.Layout.Prefix(shard)+"#ledger", "at:"+tricklePartition).Val(), ", ", r.reached()[shard])
	if want := fmt.Sprint(positionAt(stored), ", ", positionAt(reached)); got != want {
		r.Errorf("shard %d has stored and reached %q, want %q", shard, got, want)
	}
}

func TestAFlushLeavesIdleShardsUnwrittenAndStillCaughtUp(t *testing.T) {
	r := newTrickle(t, 2)
	r.must(r.flush(r.reached(), 10))
	r.must(r.flush(r.reached(), 12, r.busy))
	stale := r.reached()
	r.must(r.flush(r.reached(), 15))
	r.expect(r.idle, 10, 15)
	r.expect(r.busy, 12, 15)
	if err := r.flush(stale, 16, r.idle); !errors.Is(err, ledger.ErrMoved) {
		t.Errorf("a rival that is behind: %v", err)
	}

	// A shard that goes back to before its last record is behind.
	r.must(r.Client.HSet(t.Context(), r.Layout.Prefix(r.busy)+"#ledger", "at:"+tricklePartition, positionAt(10)).Err())
	r.expect(r.busy, 10, 10)
	r.must(r.flush(r.reached(), 15, r.busy))

	// A shard whose write fails stays where it had got to.
	r.must(r.Client.Set(t.Context(), r.Layout.Prefix(r.idle)+"#tallies", "foreign", 0).Err())
	if r.flush(r.reached(), 20, r.idle) == nil {
		t.Fatal("the flush did not fail")
	}
	r.expect(r.idle, 10, 15)
	r.must(r.Client.Del(t.Context(), r.Layout.Prefix(r.idle)+"#tallies").Err())

	// After a truncation, the offsets that were skipped may hold other records.
	r.must(r.flush(r.reached(), 10))
	r.expect(r.idle, 10, 10)

	r.must(r.flush(r.reached(), 5000))
	r.expect(r.idle, 5000, 5000)
}

func TestFormat1StoresEveryPositionForTheFirstRelease(t *testing.T) {
	r := newTrickle(t, 1)
	r.must(r.flush(r.reached(), 10))
	r.must(r.flush(r.reached(), 12))
	r.expect(r.idle, 12, 12)
}

func TestCausesAreUsedAgainOnlyBrieflyAndUntilRedisIsWrittenTo(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	now, asked := time.Now(), 0
	source := &caveat.Source{
		Store: r.Store, Now: func() time.Time { return now }, ReuseFor: time.Second, Topics: map[caveat.Kind][]string{caveat.Readings: {"topic"}},
		Backlog: func(context.Context, []string) (caveat.Backlog, error) { asked++; return caveat.Backlog{}, nil },
	}
	expectLooks := func(when string, want int) {
		t.Helper()
		asked = 0
		for range 2 {
			_, err := source.Causes(t.Context(), caveat.Readings)
			r.must(err)
		}
		if !testenv.Real() {
			want = 2 // The embedded Redis does not count its writes.
		}
		if asked != want {
			t.Errorf("%s: looked %d times, want %d", when, asked, want)
		}
	}
	expectLooks("at first", 1)
	expectLooks("with no change", 0)
	r.write(reading("site", 1))
	expectLooks("after a write", 1)
	r.must(r.Client.FlushAll(t.Context()).Err())
	expectLooks("after FLUSHALL", 1)
	now = now.Add(time.Second)
	expectLooks("a second later", 1)
}
