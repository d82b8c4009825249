package buckets_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func compareSeries(a, b buckets.Series) int {
	return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Meter, b.Meter), cmp.Compare(a.Address, b.Address))
}

func matches(f buckets.Filter, s buckets.Series) bool {
	among := func(values []string, value string) bool { return len(values) == 0 || slices.Contains(values, value) }
	return among(f.Sites, s.Site) && among(f.Meters, s.Meter) && among(f.Addresses, s.Address) &&
		strings.HasPrefix(s.Site, f.SitePrefix) && strings.HasPrefix(s.Address, f.AddressPrefix)
}

// pages lists series a page at a time, each page with a query of its own.
func (a *app) pages(f buckets.Filter, size int) (all []buckets.Series) {
	for {
		page := 0
		for s, err := range a.Series(a.t.Context(), f) {
			all = append(all, must(s, err))
			page++
			if page == size {
				break
			}
		}
		if page < size {
			return all
		}
		f.After = &all[len(all)-1]
	}
}

func TestFiltersPagesAndGroupsMatchTheModel(t *testing.T) {
	checkFilters(t, newApp(t, "UTC", "1d"))
}

func TestOnACluster(t *testing.T) {
	cluster := testenv.RedisCluster(t, 3, 0)
	a := newAppOn(t, cluster.Client(), settings("UTC", "1d", 16, 128))
	checkFilters(t, a)

	// A client that takes one node for the owner of all keys is redirected for most.
	misled := redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{{Start: 0, End: 16383, Nodes: []redis.ClusterNode{{Addr: cluster.Addrs[0]}}}}, nil
	}})
	t.Cleanup(func() { _ = misled.Close() })
	f := must(buckets.Open(t.Context(), misled, a.store.Layout.App))
	expect(t, "redirected", spell(items(t, f.Readings(t.Context(), buckets.Query{})), pointText), spell(items(t, a.Readings(t.Context(), buckets.Query{})), pointText))
}

func checkFilters(t *testing.T, a *app) {
	random := rand.New(rand.NewPCG(2, 2))
	part := func() string { return pick(random, "", "a", "a\x00", "a\x01", "ab", "a b", "b", "电") }
	some := func() (values []string) {
		for range pick(random, 0, 0, 0, 1, 1, 4) {
			values = append(values, part())
		}
		return values
	}
	rises := map[buckets.Series]int{}
	var records []string
	for range 250 {
		if s := (buckets.Series{Site: part(), Meter: part(), Address: part()}); s != (buckets.Series{}) {
			rises[s] = random.IntN(1000)
			records = append(records, daily(s, fmt.Sprint(5, 5+rises[s]))...)
		}
	}
	a.write(records...)
	for range 150 {
		f := buckets.Filter{Sites: some(), Meters: some(), Addresses: some(), SitePrefix: pick(random, "", "", part()), AddressPrefix: pick(random, "", part())}
		want := slices.DeleteFunc(slices.SortedFunc(maps.Keys(rises), compareSeries), func(s buckets.Series) bool { return !matches(f, s) })
		if got := a.pages(f, 1+random.IntN(9)); !slices.Equal(got, want) {
			t.Fatalf("%#v:\n got %q\nwant %q", f, got, want)
		}

		by, sums := pick(random, "", "site", "meter", "address"), map[buckets.Series]int{}
		for _, s := range want {
			sums[map[string]buckets.Series{"site": {Site: s.Site}, "meter": {Meter: s.Meter}, "address": {Address: s.Address}}[by]] += rises[s]
		}
		var got []string
		for more := true; more; { // one group to a page
			more = false
			for result, err := range a.Aggregate(t.Context(), buckets.Query{Filter: f}, buckets.Aggregation{Step: "month", Agg: "delta", Combine: "sum", GroupBy: by}) {
				got = append(got, fmt.Sprintf("%q %s", must(result, err).Series, spell(collect(t, result.Items), func(p buckets.Period) string { return p.Value.String() })))
				f.After, more = &result.Series, true
				break
			}
		}
		expect(t, fmt.Sprintf("%#v by %s", f, by), strings.Join(got, "; "),
			spell(slices.SortedFunc(maps.Keys(sums), compareSeries), func(s buckets.Series) string { return fmt.Sprintf("%q %d", s, sums[s]) }))
	}
}

// traffic counts a client's pipelines, and the index members in their replies.
type traffic struct{ trips, members atomic.Int64 }

func (*traffic) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *traffic) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.trips.Add(1)
		return next(ctx, cmd)
	}
}

func (c *traffic) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		c.trips.Add(1)
		for _, cmd := range cmds {
			if page, ok := cmd.(*redis.StringSliceCmd); ok {
				c.members.Add(int64(len(page.Val())))
			}
		}
		return err
	}
}

func TestPagingReadsEachSeriesAFewTimesAtMost(t *testing.T) {
	testenv.RequireReal(t) // the embedded server sorts a whole index for each command
	const n = 30_000
	a := newAppOn(t, testenv.Redis(t).Client(), settings("UTC", "1d", 8, 2))
	all := make([]buckets.Series, n)
	var records []string
	for i := range all {
		all[i] = buckets.Series{Site: fmt.Sprintf("%05d", min(i, n/2)), Meter: fmt.Sprint("m", i%2), Address: fmt.Sprint("a", i%3)}
		if i >= n/2 { // one site has half of all series
			all[i].Address = fmt.Sprint("b", i)
		}
		records = append(records, daily(all[i], "1")...)
	}
	a.write(records...)
	slices.SortFunc(all, compareSeries)
	var seen traffic
	a.client.AddHook(&seen)
	for _, f := range []buckets.Filter{{}, {Meters: []string{"m0", "m1"}}, {Addresses: []string{"a0", "a2"}}, {AddressPrefix: "b"}, {AddressPrefix: "b151"}} {
		seen.members.Store(0)
		want := slices.DeleteFunc(slices.Clone(all), func(s buckets.Series) bool { return !matches(f, s) })
		if got := a.pages(f, 1000); !slices.Equal(got, want) || seen.members.Load() > int64(5*len(want)) {
			t.Errorf("%+v: read %d members for %d series, want %d series", f, seen.members.Load(), len(got), len(want))
		}
	}
	q := buckets.Query{Filter: buckets.Filter{AddressPrefix: "b"}}
	periods := items(t, a.Aggregate(t.Context(), q, buckets.Aggregation{Step: "all", Agg: "sum", Combine: "sum", GroupBy: "meter"}))
	expect(t, "by meter", spell(periods, countedText), "7500 of 7500; 7500 of 7500")
}
