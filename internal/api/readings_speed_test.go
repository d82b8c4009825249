package api

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// timedQuery is a request, and a part of its right answer.
type timedQuery struct{ name, target, part string }

var registerQueries = []timedQuery{
	{"one-year", "readings?site=S000042&meter=M0000294&address=310042&from=2025-01-01&to=2025-12-31", `"2025-12-31T00:00:00Z"`},
	{"one-year-by-site", "readings?site=S000042&from=2025-01-01&to=2025-12-31", `"2025-12-31T00:00:00Z"`},
	{"june-delta", "readings?from=2025-06-01&to=2025-06-30&step=month&agg=delta&limit=0", `"count":30,`},
	{"june-delta-csv", "readings?from=2025-06-01&to=2025-06-30&step=month&agg=delta&format=csv", `,30,0,0,`},
	{"june-sum", "readings?from=2025-06-01&to=2025-06-30&step=month&agg=sum&limit=0", `"count":30}`},
	{"fleet-sum", "readings?from=2025-01-01&to=2025-12-31&step=day&agg=sum&combine=sum", `"2025-12-31T00:00:00Z"`},
	{"fleet-delta", "readings?from=2025-01-01&to=2025-12-31&step=day&agg=delta&combine=sum", `"2025-12-30T00:00:00Z"`},
	{"latest", "readings/latest?limit=0", `"2025-12-31T00:00:00Z"`},
	{"series", "series?limit=0", `"S009999"`},
}

var londonQueries = []timedQuery{
	{"one-year", "readings?site=MAC000002&meter=import&address=block-1&from=2013-01-01&to=2013-12-31", `"2013-12-31T23:30:00Z"`},
	{"fleet-sum", "readings?from=2013-01-01&to=2013-12-31&step=day&agg=sum&combine=sum", `"2013-12-31T00:00:00Z"`},
}

// BenchmarkRegisters asks about a sealed year of 10,000 daily registers.
func BenchmarkRegisters(b *testing.B) {
	testenv.RequireReal(b)
	r := newDefaultRig(b, testenv.Redis(b).Client(), "registers")
	r.yearOfRegisters(10_000)
	r.timeQueries(b, registerQueries)
}

// BenchmarkLondon asks about a sealed year of 29 households' half-hours.
func BenchmarkLondon(b *testing.B) {
	testenv.RequireReal(b)
	r := newDefaultRig(b, testenv.Redis(b).Client(), "london")
	r.writeFile(testenv.DataFile(b, "london-half-hourly.jsonl.gz"))
	r.timeQueries(b, londonQueries)
}

// newDefaultRig returns an app with the default settings.
func newDefaultRig(t testing.TB, client redis.UniversalClient, app string) *meterRig {
	r := &meterRig{t: t, client: client}
	l, err := format.NewLayout(app, format.Settings{Shards: 64, Timezone: "UTC", BucketSlots: 128, KeepAll: true})
	r.check(err)
	r.store = store.New(client, l, store.Retention{})
	r.handler, err = New(Options{Config: config.Default().HTTP, Options: query.Options{Store: r.store, Progress: r, ReadingTopics: []string{"readings"}, ReuseCausesFor: 200 * time.Millisecond}})
	r.check(err)
	return r
}

func (r *meterRig) sealAll() { r.check(r.store.Seal(r.t.Context(), time.Now().AddDate(50, 0, 0))) }

func (r *meterRig) yearOfRegisters(count int) {
	random := rand.New(rand.NewPCG(2, 2))
	for first := 0; first < count; first += 1000 {
		r.flush(func(add func(*schema.Reading)) {
			for i := first; i < first+1000; i++ {
				reading := schema.Reading{
					Site: fmt.Appendf(nil, "S%06d", i), Meter: fmt.Appendf(nil, "M%07d", i*7), Address: fmt.Append(nil, 310000+i%500), HasValue: true,
				}
				value := random.Int64N(90_000_00)
				for day := range 365 {
					value += random.Int64N(30_00)
					reading.Time, reading.Value = time.Date(2025, 1, 1+day, 0, 0, 0, 0, time.UTC).UnixMilli(), schema.NewDecimal(value, -2)
					add(&reading)
				}
			}
		})
		r.sealAll()
	}
}

func (r *meterRig) writeFile(path string) {
	file, err := os.Open(path)
	r.check(err)
	defer func() { _ = file.Close() }()
	records, err := gzip.NewReader(bufio.NewReader(file))
	r.check(err)
	text, err := io.ReadAll(records)
	r.check(err)
	r.write(string(text))
	r.sealAll()
}

// timeQueries also reports CPU times, which stay true on a busy machine. That of this process
// includes the HTTP client's.
func (r *meterRig) timeQueries(b *testing.B, queries []timedQuery) {
	server := httptest.NewServer(r.handler)
	defer server.Close()
	for _, q := range queries {
		b.Run(q.name, func(b *testing.B) {
			r.expect(q.target, http.StatusOK, q.part)
			b.ReportAllocs()
			ownBefore, redisBefore := r.cpuSeconds()
			for b.Loop() {
				reply, err := server.Client().Get(server.URL + "/v1/" + q.target)
				r.check(err)
				_, err = io.Copy(io.Discard, reply.Body)
				r.check(err)
				r.check(reply.Body.Close())
			}
			ownAfter, redisAfter := r.cpuSeconds()
			b.ReportMetric((ownAfter-ownBefore)*1000/float64(b.N), "go-cpu-ms/op")
			b.ReportMetric((redisAfter-redisBefore)*1000/float64(b.N), "redis-cpu-ms/op")
		})
	}
}

func (r *meterRig) cpuSeconds() (own, ofRedis float64) {
	var usage syscall.Rusage
	r.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	info, err := r.client.Info(r.t.Context(), "cpu").Result()
	r.check(err)
	for line := range strings.FieldsSeq(info) {
		if name, value, _ := strings.Cut(line, ":"); name == "used_cpu_sys" || name == "used_cpu_user" {
			seconds, err := strconv.ParseFloat(value, 64)
			r.check(err)
			ofRedis += seconds
		}
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(), ofRedis
}
