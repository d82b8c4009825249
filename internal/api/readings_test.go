package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// meterRig is the API over daily readings in Amsterdam.
type meterRig struct {
	t        testing.TB
	redis    *testenv.RedisServer
	client   redis.UniversalClient
	store    *store.Store
	handler  http.Handler
	kafkaErr error
}

func (r *meterRig) Status(context.Context, []string) (progress.Status, error) {
	return progress.Status{}, r.kafkaErr
}

func (r *meterRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func newMeterRig(t testing.TB, shards int) *meterRig { return newMeterRigKeeping(t, shards, false) }

func newMeterRigKeeping(t testing.TB, shards int, all bool) *meterRig {
	r := &meterRig{t: t, redis: testenv.Redis(t)}
	l, err := format.NewLayout("meters", format.Settings{Shards: shards, Timezone: "Europe/Amsterdam", BucketSlots: 128, KeepAll: all})
	r.check(err)
	r.client = r.redis.Client()
	r.store = store.New(r.client, l, store.Retention{})
	r.handler, err = New(Options{Config: config.Default().HTTP, Options: query.Options{Store: r.store, Progress: r, ReadingTopics: []string{"readings"}}})
	r.check(err)
	return r
}

func (r *meterRig) flush(fill func(add func(*schema.Reading))) {
	batch := change.NewBatch(r.store.Layout, 1<<40)
	fill(func(reading *schema.Reading) { batch.AddReading(&change.Source{Stream: true}, reading) })
	r.check(r.store.Ledger.SaveSettings(r.t.Context()))
	r.check(r.store.Flush(r.t.Context(), batch.Shards(), nil))
}

func (r *meterRig) write(records string) {
	decoder, err := schema.NewDecoder(schema.Rules{Zone: r.store.Layout.Calendar.Zone()})
	r.check(err)
	r.flush(func(add func(*schema.Reading)) {
		for record := range strings.Lines(strings.TrimSpace(records)) {
			reading, err := decoder.Reading([]byte(record), 0, time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
			r.check(err)
			add(reading)
		}
	})
}

func (r *meterRig) get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://127.0.0.1/v1/"+target, nil))
	return w
}

func (r *meterRig) expect(target string, status int, part string) {
	r.t.Helper()
	if w := r.get(target); w.Code != status || !strings.Contains(w.Body.String(), part) {
		r.t.Errorf("%s:\n got %d %.2000s\nwant %d %s", target, w.Code, w.Body, status, part)
	}
}

const someMeters = `
{"site":"S1","meter":"gas","time":"2026-01-01","value":100}
{"site":"S1","meter":"gas","time":"2026-01-03 00:05:00","value":0}
{"site":"S1","meter":"gas","time":"2026-02-01","value":160.50}
{"site":"S2","meter":"gas","address":"浦东","time":"2026-01-01","value":1,"values":{"peak":-0.5},"attributes":{"note":"a<b"}}
{"site":"S2","meter":"gas","address":"浦东","time":"2026-01-02","value":3}
{"site":"=1+1","meter":"door","time":"2026-01-02","attributes":{"state":"open"}}`

func TestReadingsAsJSON(t *testing.T) {
	r := newMeterRig(t, 4)
	r.expect("readings", 200, `{"series":[],"next":"","caveats":[]}`)
	r.expect("series", 200, `{"series":[],"next":"","caveats":[]}`)
	r.write(someMeters)
	const s1, s2 = `{"site":"S1","meter":"gas","address":"",`, `{"site":"S2","meter":"gas","address":"浦东",`
	for target, series := range map[string]string{
		"readings?site=none": ``,
		"readings?site=S1&meter=gas&address=&from=2026-03-01": s1 + `"points":[]}`,
		"readings?site=S1&from=2026-01-03&to=2026-01-03":      s1 + `"points":[{"time":"2026-01-03T00:05:00+01:00","value":0}]}`,
		"readings?site=S1&to=2026-01-03T00:05:00%2B01:00":     s1 + `"points":[{"time":"2026-01-01T00:00:00+01:00","value":100}]}`,
		"readings?site=S1&to=0001-01-01T00:00:00Z":            s1 + `"points":[]}`,
		"readings?address_prefix=浦&to=2026-01-01": s2 +
			`"points":[{"time":"2026-01-01T00:00:00+01:00","value":1,"values":{"peak":-0.5},"attributes":{"note":"a\u003cb"}}]}`,
		"readings?meter=door": `{"site":"=1+1","meter":"door","address":"","points":[{"time":"2026-01-02T00:00:00+01:00","attributes":{"state":"open"}}]}`,
		"readings/latest?site_prefix=S": s1 + `"points":[{"time":"2026-02-01T00:00:00+01:00","value":160.5}]},` +
			s2 + `"points":[{"time":"2026-01-02T00:00:00+01:00","value":3}]}`,
		"readings/gaps?site=S2&from=2026-01-01&to=2026-01-31": s2 + `"gaps":[{"from":"2026-01-03T00:00:00+01:00","to":"2026-02-01T00:00:00+01:00","slots":29}]}`,
		"readings/gaps?site=S2&to=2026-01-01&every=6h":        s2 + `"gaps":[{"from":"2026-01-01T06:00:00+01:00","to":"2026-01-02T00:00:00+01:00","slots":3}]}`,
		"readings?site=S2&step=week&agg=min&field=peak":       s2 + `"points":[{"time":"2025-12-29T00:00:00+01:00","value":-0.5,"count":1}]}`,
		"readings?site=S1&step=month&agg=delta&from=2026-01-01&to=2026-01-31": s1 + `"points":[{"time":"2026-01-01T00:00:00+01:00","value":60.5,"count":1,` +
			`"skipped":1,"resets":0,"first":{"time":"2026-01-01T00:00:00+01:00","value":100},"last":{"time":"2026-02-01T00:00:00+01:00","value":160.5}}]}`,
		"readings?step=all&agg=sum&combine=sum&limit=1": `{"site":"","meter":"","address":"","points":[{"time":"2026-01-01T00:00:00+01:00","value":264.5,"count":5}]}`,
		"readings?step=year&agg=delta&combine=sum&group_by=meter&max_rise=50": `{"site":"","meter":"door","address":"","points":[]},` +
			`{"site":"","meter":"gas","address":"","points":[{"time":"2026-01-01T00:00:00+01:00","value":2,"count":2,"skipped":1,"resets":1}]}`,
	} {
		r.expect(target, 200, `{"series":[`+series+`],"next":"","caveats":[]}`)
	}
}

func TestReadingsAsCSV(t *testing.T) {
	r := newMeterRig(t, 4)
	r.write(someMeters)
	for target, want := range map[string]string{
		"series?": "site,meter,address\n'=1+1,door,\nS1,gas,\nS2,gas,浦东\n",
		"readings?site=S2&field=peak": "site,meter,address,time,value,values,attributes\n" +
			`S2,gas,浦东,2026-01-01T00:00:00+01:00,-0.5,"{""peak"":-0.5}","{""note"":""a<b""}"` + "\n",
		"readings/latest?limit=1": "site,meter,address,time,value,values,attributes\n" + `'=1+1,door,,2026-01-02T00:00:00+01:00,,,"{""state"":""open""}"` + "\n",
		"readings?site=S1&step=month&agg=delta": "site,meter,address,time,value,count,skipped,resets,first_time,first_value,last_time,last_value\n" +
			"S1,gas,,2026-01-01T00:00:00+01:00,60.5,1,1,0,2026-01-01T00:00:00+01:00,100,2026-02-01T00:00:00+01:00,160.5\n",
		"readings?site=S2&step=month&agg=avg": "site,meter,address,time,value,count\nS2,gas,浦东,2026-01-01T00:00:00+01:00,2,2\n",
		"readings/gaps?site=S1&to=2026-01-03": "site,meter,address,from,to,slots\nS1,gas,,2026-01-02T00:00:00+01:00,2026-01-03T00:00:00+01:00,1\n",
	} {
		if got := r.get(target + "&format=csv").Body.String(); got != "\uFEFF"+want {
			t.Errorf("%s:\n got %s\nwant %s", target, got, want)
		}
	}
}

func TestReadingsArePagedByNext(t *testing.T) {
	r := newMeterRig(t, 4)
	r.write(someMeters)
	for target, want := range map[string]string{
		"series?limit=2":             "[{=1+1 door } {S1 gas }][{S2 gas 浦东}]",
		"series?limit=3":             "[{=1+1 door } {S1 gas } {S2 gas 浦东}]",
		"readings?limit=1&meter=gas": "[{S1 gas }][{S2 gas 浦东}]",
		"readings?limit=1&step=all&agg=sum&combine=sum&group_by=address": "[{  }][{  浦东}]",
	} {
		var page struct {
			Series []seriesJSON
			Next   string
		}
		got := ""
		for more := true; more && len(got) < 1000; more = page.Next != "" {
			r.check(json.Unmarshal(r.get(target+"&after="+page.Next).Body.Bytes(), &page))
			got += fmt.Sprint(page.Series)
		}
		if got != want {
			t.Errorf("%s: pages %s, want %s", target, got, want)
		}
	}
}

func TestReadingsRefuseBadParameters(t *testing.T) {
	r := newMeterRig(t, 4)
	r.write(someMeters)
	for target, cause := range map[string]string{
		"readings?step=day": "both step and agg", "readings?combine=sum": "both step and agg",
		"readings?step=fortnight&agg=sum": "step:", "readings?step=day&agg=sum&group_by=site": "needs combine",
		"readings?step=day&agg=sum&rollover=10": "delta only", "readings?step=day&agg=delta&max_rise=0": "max_rise:",
		"readings/gaps?every=hourly": `every: \"hourly\" is not an interval`, "readings?every=1h": "unknown parameter",
		"readings/latest?step=day": "unknown parameter", "series?after=S1": "after:",
		"series?format=csv" + strings.Repeat("&site=a", 1001): "limit is 1000",
		"readings/gaps?" + strings.Repeat("&meter=a", 1001):   "limit is 1000",
	} {
		r.expect(target, 400, cause)
	}
}

func TestReadingsReportCaveatsAndFailures(t *testing.T) {
	r := newMeterRig(t, 4)
	r.write(someMeters)
	r.check(r.client.Del(t.Context(), "meters:#settings").Err())
	r.expect("readings", 503, "settings")
	r.write(someMeters)

	r.kafkaErr = errors.New("no broker")
	r.expect("readings/latest", 200, `"caveats":[{"code":"lagging"`)
	if got := r.get("readings?format=csv").Header().Get("Tallymeter-Caveats"); got != "lagging" {
		t.Errorf("the caveats of a CSV reply are %q", got)
	}

	for _, key := range r.client.Keys(t.Context(), "*#r:S2*").Val() {
		r.check(r.client.LSet(t.Context(), key, 0, "\x3f").Err())
	}
	r.expect("readings", 503, "not a stored reading")
	r.redis.Stop()
	r.expect("series", 503, "unavailable")
}

// registers stores a reading for each of so many days, from 15 November 2025 on.
func (r *meterRig) registers(sites, days int) {
	const first = 20407
	for start := 0; start < sites; start += 5000 {
		r.flush(func(add func(*schema.Reading)) {
			for site := start; site < min(start+5000, sites); site++ {
				reading := schema.Reading{Site: fmt.Append(nil, "site-", site), Meter: []byte("power"), HasValue: true}
				for day := range int64(days) {
					reading.Time, reading.Value = r.store.Layout.SlotStart(first+day), schema.NewDecimal(int64(site)+1+day*1237, -2)
					add(&reading)
				}
			}
		})
	}
}

func TestReadingsPastTheLimitAreRefusedAsJSON(t *testing.T) {
	defer func(limit int) { maxRows = limit }(maxRows)
	maxRows = 100
	r := newMeterRig(t, 4)
	r.registers(11, 10)
	r.expect("readings?limit=10", 200, `"site":"site-8"`)
	r.expect("readings?limit=0", 400, "format=csv")
	r.expect("readings?format=csv", 200, "site-9,")
}

func TestLongRepliesAreRefusedAsJSON(t *testing.T) {
	defer func(limit int) { maxReplyBytes = limit }(maxReplyBytes)
	maxReplyBytes = 2500
	r := newMeterRig(t, 4)
	r.registers(10, 10)
	r.expect("readings", 400, "256 MiB")

	batch := change.NewBatch(r.store.Layout, 1<<20)
	for day := range 3 {
		batch.AddUsage(&change.Source{Stream: true}, &schema.Usage{
			Category: []byte("config"), Time: time.Date(2026, 3, 1+day, 12, 0, 0, 0, time.UTC).UnixMilli(),
			Uses: []schema.Use{{Key: []byte(strings.Repeat("k", 1000)), Count: 1}},
		})
	}
	r.check(r.store.Flush(t.Context(), batch.Shards(), nil))
	r.expect("usage/config/daily?by=key&from=2026-03-01&to=2026-03-02", 200, "kkk")
	r.expect("usage/config/daily?by=key&from=2026-03-01&to=2026-03-03", 400, "256 MiB")
}

func TestABillFailsIfACaveatArisesWhileItIsRead(t *testing.T) {
	r := newMeterRig(t, 4)
	r.write(someMeters)
	var now time.Time
	var err error
	r.handler, err = New(Options{Config: config.Default().HTTP, Options: query.Options{Store: r.store, Progress: r, ReadingTopics: []string{"readings"}, Now: func() time.Time {
		if !now.IsZero() {
			r.kafkaErr = errors.New("no broker")
		}
		now = now.Add(time.Second)
		return now
	}}})
	r.check(err)
	for _, query := range []string{"&format=csv", "&limit=1", "&combine=sum"} {
		now, r.kafkaErr = time.Time{}, nil
		r.expect("readings?step=month&agg=delta"+query, 503, "ask again")
	}
}
