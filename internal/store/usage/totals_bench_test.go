package usage_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// BenchmarkTop100 asks for the top 100 of 30 days on each of which 100,000 keys
// were used. It takes the worst case: before every query, a flush has changed
// today in every shard. The baseline has one plain sorted set for each day.
func BenchmarkTop100(b *testing.B) {
	testenv.RequireReal(b)
	const keys, days, top = 100_000, 30, 100
	r, random := newReadRig(b, 64), rand.New(rand.NewPCG(1, 1))
	plain := testenv.Redis(b).Client()
	add := func(uses []use) {
		r.add(uses...)
		p := plain.Pipeline()
		for _, u := range uses {
			p.ZIncrBy(b.Context(), fmt.Sprint(int(u.ago)), float64(u.count), u.key)
		}
		if _, err := p.Exec(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	name := func(i int) string { return fmt.Sprintf("service.setting.%d", i) }
	for ago := range calendar.Day(days) {
		for first := 0; first < keys; first += 10_000 {
			uses := make([]use, 10_000)
			for i := range uses {
				uses[i] = use{name(first + i), ago, 1 + random.Uint64N(uint64(1+keys/(first+i+1)))}
			}
			add(uses)
		}
	}
	baseline := func() []usage.KeyCount {
		p, sums := plain.Pipeline(), make(map[string]uint64, keys)
		replies := make([]*redis.ZSliceCmd, days)
		for ago := range replies {
			replies[ago] = p.ZRangeWithScores(b.Context(), fmt.Sprint(ago), 0, -1)
		}
		if _, err := p.Exec(b.Context()); err != nil {
			b.Fatal(err)
		}
		for _, reply := range replies {
			for _, z := range reply.Val() {
				sums[z.Member.(string)] += uint64(z.Score)
			}
		}
		return ranked(sums, top)
	}
	plain.Options().ReadTimeout = time.Minute
	timed := func(f func()) float64 {
		start := time.Now()
		f()
		return time.Since(start).Seconds() * 1000
	}
	var got, want []usage.KeyCount
	ask := func() { got = r.totals(r.query(days), top).Keys }
	cold := timed(ask)

	const queries = 10 // for each of the baseline's
	var changed, unchanged, theirs, rounds float64
	for b.Loop() {
		for range queries {
			uses := make([]use, 2000)
			for i := range uses {
				uses[i] = use{name(random.IntN(keys)), 0, 1}
			}
			add(uses)
			changed += timed(ask) / queries
			unchanged += timed(ask) / queries
		}
		theirs += timed(func() { want = baseline() })
		rounds++
		if !reflect.DeepEqual(got, want) {
			b.Fatalf("got %v, want %v", got, want)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cold, "cold-ms")
	b.ReportMetric(changed/rounds, "changed-ms")
	b.ReportMetric(unchanged/rounds, "unchanged-ms")
	b.ReportMetric(theirs/rounds, "baseline-ms")
	b.ReportMetric(theirs/changed, "x-quicker")
}
