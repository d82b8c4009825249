package buckets_test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

func TestAnOpenFinderNoticesThatTheAppNowKeepsAll(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	a.write(record(home, "2026-01-01", `"value":10`), record(home, "2026-01-02 06:00:00", `"value":15`))
	days := func() string {
		return spell(items(t, a.Aggregate(t.Context(), buckets.Query{}, buckets.Aggregation{Step: "day", Agg: "delta"})), func(p buckets.Period) string {
			return fmt.Sprint(p.Start.Day(), ": ", p.Value)
		})
	}
	expect(t, "before", days(), "1: 5")

	old := a.store.Layout
	a.store = store.New(a.client, must(format.NewLayout(old.App, keepingAll(old.Settings))), store.Retention{})
	must(a.store.Ledger.Upgrade(t.Context()))
	a.write(record(home, "2026-01-02", `"value":14`))
	expect(t, "after", days(), "1: 4; 2: 1")
}

func TestAMetersClockMayBeALittleOffWithoutAGap(t *testing.T) {
	a := newAppKeepingAll(t, "Europe/Amsterdam")
	for _, clock := range []string{"09:00:01", "09:59:59", "11:00:00", "11:59:58", "13:00:02"} {
		a.write(record(home, "2026-11-02 "+clock, `"value":1`))
	}
	q := buckets.Query{From: a.at("2026-11-02 09:00:00"), To: a.at("2026-11-02 16:00:00"), Every: "1h"}
	expect(t, "gaps", spell(items(t, a.Gaps(t.Context(), q)), func(g buckets.Gap) string {
		return fmt.Sprint(g.From.Hour(), g.To.Hour(), g.Slots)
	}), "14 16 2")
}

// countingConn counts the bytes that a client receives.
type countingConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func TestAnHourOfADenseSeriesIsReadWithoutTheRest(t *testing.T) {
	t.Run("six days", func(t *testing.T) { checkDenseSeries(t, 6) })
	t.Run("a month", func(t *testing.T) {
		testenv.RequireLong(t)
		checkDenseSeries(t, 31)
	})
}

func checkDenseSeries(t *testing.T, days int64) {
	var received atomic.Int64
	options := *testenv.Redis(t).Client().Options()
	client := redis.NewClient(&redis.Options{Addr: options.Addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := options.Dialer(ctx, network, addr)
		return countingConn{conn, &received}, err
	}})
	defer func() { _ = client.Close() }()
	a := newAppOn(t, client, keepingAll(settings("UTC", "1d", 1, 128)))

	// A register is read every second. Its rises are irregular, so that its blocks are not tiny.
	start, register := a.at("2026-03-01"), func(second int64) int64 { return 1 + 100_000*second + second*second%99_991 }
	for day := range days {
		batch := change.NewBatch(a.store.Layout, 1<<40)
		for second := day * 86400; second < (day+1)*86400; second++ {
			batch.AddReading(&change.Source{Stream: true}, &schema.Reading{
				Site: []byte("dense"), Time: start.UnixMilli() + 1000*second, Value: schema.NewDecimal(register(second), 0), HasValue: true,
			})
		}
		a.check(a.store.Flush(t.Context(), batch.Shards(), nil))
	}
	fetchedBy := func(query func()) int64 {
		received.Store(0)
		query()
		return received.Load()
	}
	aggregate := func(q buckets.Query, agg string) string {
		return spell(items(t, a.Aggregate(t.Context(), q, buckets.Aggregation{Step: "all", Agg: agg})), countedText)
	}
	whole := fetchedBy(func() {
		expect(t, "the whole", aggregate(buckets.Query{}, "delta"), fmt.Sprint(register(days*86400-1)-register(0), " of ", days*86400-1))
	})

	const first = 3*86400 + 7*3600
	hour := buckets.Query{From: start.Add(first * time.Second), To: start.Add((first + 3600) * time.Second), Every: "1s"}
	for name, query := range map[string]func(){
		"points": func() {
			expect(t, "points", fmt.Sprint(len(must(a.Points(t.Context(), buckets.Series{Site: "dense"}, hour.From, hour.To)))), "3600")
		},
		"max": func() { expect(t, "max", aggregate(hour, "max"), fmt.Sprint(register(first+3599), " of 3600")) },
		"delta": func() {
			expect(t, "delta", aggregate(hour, "delta"), fmt.Sprint(register(first+3600)-register(first), " of 3600"))
		},
		"gaps": func() { expect(t, "gaps", fmt.Sprint(items(t, a.Gaps(t.Context(), hour))), "[]") },
		"latest": func() {
			expect(t, "latest", spell(items(t, a.Latest(t.Context(), hour)), pointText), fmt.Sprint("2026-03-04T07:59:59Z ", register(first+3599)))
		},
	} {
		const threeBlocks = 3 << 16
		bytes := fetchedBy(query)
		t.Logf("%s fetched %d bytes of %d", name, bytes, whole)
		if bytes > min(threeBlocks, whole/4) {
			t.Errorf("%s fetched %d bytes, and the whole series has %d", name, bytes, whole)
		}
	}
}
