package buckets_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// yearOfDays stores a register for each day of 2025, seals it, and returns a query for them.
func yearOfDays(t testing.TB) (*app, func()) {
	a := newAppOn(t, testenv.Redis(t).Client(), settings("Europe/Amsterdam", "1d", 64, 128))
	var records []string
	for day := range 365 {
		records = append(records, record(home, calendar.Date(2025, 1, 1+day).String(), fmt.Sprintf(`"value":%de-2`, 5000000+day*1237)))
	}
	a.write(records...)
	a.seal()
	from, to := a.at("2025-01-01"), a.at("2026-01-01")
	return a, func() {
		if points, err := a.Points(t.Context(), home, from, to); len(points) != 365 {
			t.Fatalf("%d points, %v", len(points), err)
		}
	}
}

func TestAYearOfDaysIsOneRoundTrip(t *testing.T) {
	a, query := yearOfDays(t)
	if testenv.Real() { // the embedded server's own allocations would count
		if n := testing.AllocsPerRun(20, query); n > 365/2 { // the race detector empties some pools
			t.Errorf("%v allocations for 365 points", n)
		}
	}
	query()
	var seen traffic
	a.client.AddHook(&seen)
	query()
	if seen.trips.Load() != 1 {
		t.Errorf("%d round trips", seen.trips.Load())
	}
}

// BenchmarkYearOfDays sets a query beside the floor, a round trip that does nothing.
func BenchmarkYearOfDays(b *testing.B) {
	testenv.RequireReal(b)
	a, query := yearOfDays(b)
	b.ReportAllocs()
	var queries, pings []time.Duration
	for b.Loop() {
		start := time.Now()
		must(a.client.Ping(b.Context()).Result())
		middle := time.Now()
		query()
		pings, queries = append(pings, middle.Sub(start)), append(queries, time.Since(middle))
	}
	for unit, times := range map[string][]time.Duration{"points-p50-µs": queries, "ping-p50-µs": pings} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds()), unit)
	}
}

func TestAUserWithoutMGETGetsTheSameAnswers(t *testing.T) {
	testenv.RequireReal(t)
	server := testenv.Redis(t)
	a := newAppOn(t, server.Client(), settings("UTC", "1d", 4, 8))
	for site := range 40 {
		a.write(daily(buckets.Series{Site: fmt.Sprint(site)}, "1 2 3")...)
	}
	a.seal()
	a.check(a.client.Do(t.Context(), "acl", "setuser", "reader", "on", ">secret", "~*", "+@all", "-mget", "-exists").Err())
	limited := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "reader", Password: "secret"})
	defer func() { _ = limited.Close() }()
	finder := must(buckets.Open(t.Context(), limited, a.store.Layout.App))
	sum := items(t, finder.Aggregate(t.Context(), buckets.Query{}, buckets.Aggregation{Step: "all", Agg: "sum", Combine: "sum"}))
	expect(t, "the sum", spell(sum, countedText), "240 of 120")
	if denials := must(a.client.Do(t.Context(), "acl", "log").Slice()); len(denials) == 0 {
		t.Error("the query did not try MGET")
	}
}
