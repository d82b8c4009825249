package usage_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// cost is what has been spent so far. CPU time suffers little from a busy machine.
type cost struct{ goSeconds, redisSeconds, redisBytes, calls float64 }

func (r *readRig) cost() cost {
	var self syscall.Rusage
	r.must(syscall.Getrusage(syscall.RUSAGE_SELF, &self))
	info := r.client.Info(r.Context(), "all").Val()
	figure := func(name string) float64 {
		_, text, _ := strings.Cut(info, "\n"+name)
		n, _ := strconv.ParseFloat(text[:max(strings.IndexAny(text, ",\r"), 0)], 64)
		return n
	}
	return cost{
		float64(self.Utime.Nano()+self.Stime.Nano()) / 1e9, figure("used_cpu_sys:") + figure("used_cpu_user:"),
		figure("used_memory:"), figure("cmdstat_evalsha:calls="),
	}
}

// BenchmarkWrite batches and flushes uses of 100,000 keys with a Zipf distribution.
func BenchmarkWrite(b *testing.B) {
	testenv.RequireReal(b)
	keys, services := make([][]byte, 100_000), make([][]byte, 200)
	for i := range keys {
		keys[i], services[i%200] = fmt.Appendf(nil, "service-%d.setting.%d", i%200, i), fmt.Append(nil, "service-", i%200)
	}
	prod := []byte("prod")
	for _, c := range []struct {
		name  string
		label func(u *schema.Usage, key, n int)
	}{
		{"plain", func(*schema.Usage, int, int) {}},
		{"own service", func(u *schema.Usage, key, _ int) { u.Service = services[key%200] }},
		{"own service and env", func(u *schema.Usage, key, _ int) { u.Service, u.Env = services[key%200], prod }},
		{"any service", func(u *schema.Usage, _, n int) { u.Service = services[n%200] }},
		{"ID", func(u *schema.Usage, _, n int) { u.ID = strconv.AppendInt(u.ID[:0], int64(n), 10) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			r, zipf := newReadRig(b, 64), rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, uint64(len(keys)-1))
			picks := make([]int32, b.N)
			for n := range picks {
				picks[n] = int32(zipf.Uint64())
			}
			u, from := &schema.Usage{Category: []byte("config"), Time: r.noon(1), Uses: make([]schema.Use, 1)}, &change.Source{Stream: true}
			before := r.cost()
			b.ResetTimer()
			for n := 0; n < b.N; { // A batch under a backlog has up to a few million records.
				batch := change.NewBatch(r.store.Layout, 64<<20)
				for end := min(n+2_500_000, b.N); n < end && !batch.Full(); n++ {
					u.Time, u.Uses[0] = u.Time+1, schema.Use{Key: keys[picks[n]], Count: 1}
					if c.label(u, int(picks[n]), n); len(u.ID) > 0 {
						batch.AddIdentified(from, u, u.Time, change.Tally{Usage: true})
					} else {
						batch.AddUsage(from, u)
					}
				}
				if len(u.ID) > 0 {
					batch.SetWindow(&change.Window{Length: time.Hour})
				}
				r.must(r.store.Flush(b.Context(), batch.Shards(), nil))
			}
			after := r.cost()
			b.ReportMetric(1e9*(after.goSeconds-before.goSeconds)/float64(b.N), "go-cpu-ns/op")
			b.ReportMetric(1e9*(after.redisSeconds-before.redisSeconds)/float64(b.N), "redis-cpu-ns/op")
			b.ReportMetric(1e3*(after.redisSeconds-before.redisSeconds)/max(after.calls-before.calls, 1), "redis-cpu-ms/call")
			b.ReportMetric((after.redisBytes-before.redisBytes)/(1<<20), "redis-MiB")
		})
	}
}
