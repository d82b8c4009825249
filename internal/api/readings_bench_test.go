package api

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

// BenchmarkMonthlyBill downloads January's consumption of 100,000 sites as CSV.
func BenchmarkMonthlyBill(b *testing.B) {
	testenv.RequireReal(b)
	const sites = 100_000
	r := newMeterRig(b, 64)
	r.registers(sites, 100)
	server := httptest.NewServer(r.handler)
	defer server.Close()
	runtime.GC()
	r.check(r.client.Do(b.Context(), "config", "set", "slowlog-log-slower-than", 1000).Err())
	r.check(r.client.Do(b.Context(), "slowlog", "reset").Err())

	var peak uint64
	for b.Loop() {
		reply, err := http.Get(server.URL + "/v1/readings?step=month&agg=delta&from=2026-01-01&to=2026-01-31&format=csv")
		r.check(err)
		right := 0
		for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
			if strings.Contains(lines.Text(), ",383.47,31,0,0,") {
				right++
			}
			if right%1000 == 1 {
				var stats runtime.MemStats
				runtime.ReadMemStats(&stats)
				peak = max(peak, stats.HeapAlloc)
			}
		}
		r.check(reply.Body.Close())
		if right != sites {
			b.Fatalf("%d right rows, want %d", right, sites)
		}
	}
	b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
	slow, err := r.client.SlowLogGet(b.Context(), 128).Result()
	r.check(err)
	slowest := 0.0
	for _, entry := range slow {
		slowest = max(slowest, entry.Duration.Seconds()*1000)
	}
	b.ReportMetric(slowest, "slowest-command-ms") // 0 if none took a millisecond
}
