package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	totals = "/v1/usage/config/totals?limit=0"
	status = "/v1/status"
)

// uses returns n usage records, spread evenly over the given number of keys.
func uses(n, keys int) []string {
	records := make([]string, n)
	for i := range records {
		records[i] = fmt.Sprintf(`{"key":"k%d"}`, i%keys)
	}
	return records
}

// awaitUsesPerKey waits until there are the given number of keys, and the count of every one
// is exactly each.
func awaitUsesPerKey(c *apptest.Instance, keys, each int) {
	c.CatchUp()
	c.Await(totals, fmt.Sprintf("[total,active,keys.#(count!=%d)#]", each), fmt.Sprintf("[%d,%d,[]]", keys*each, keys))
}

func TestBadRecordsAreRejectedByReason(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Usage, 0, `{"key":"a"}`)
	s.Kafka.Produce(t, &kgo.Record{Topic: s.Usage})
	s.Send(s.Usage, 0, `not json`, `{"key":"a","count":-1}`, `{"count":2}`, `{"key":"a","count":2,"colour":1}`, `{"key":"b","colour":2}`)
	c := s.Start()
	c.CatchUp()
	c.Expect(totals, "keys", `[{"key":"a","count":3},{"key":"b","count":1}]`)
	c.Expect(status, "rejected.[empty,malformed,bad_value,missing_field]", "[1,1,1,1]")
	c.Expect("/v1/rejects", "rejects.#.[offset,reason]", `[[4,"missing_field"],[3,"bad_value"],[2,"malformed"],[1,"empty"]]`)
	c.AwaitMetric(3, "tallymeter_records_total")
	c.AwaitMetric(1, "tallymeter_rejected_records_total", `reason="malformed"`)
	if n := strings.Count(c.Log(), "field=colour"); n != 1 {
		t.Errorf("the unknown field was logged %d times", n)
	}
}

func TestALateEventLeavesTheLastUse(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	c := s.Start()
	day := func(ago int) string { return time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) }
	for _, ago := range []int{2, 4, 100} {
		s.Send(s.Usage, 0, `{"key":"a","time":"`+day(ago)+`"}`)
		c.CatchUp()
		c.Expect("/v1/usage/config/report", "keys.0.last_used", `"`+day(2)+`"`)
	}
	c.Expect(totals, "total", "2")
	c.Expect("/v1/usage/config/daily?from="+day(100)+"&to="+day(100), "days.0.count", "1")
}

func TestGaugesKeepTheirValues(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "redis.shards=1")
	s.Send(s.Usage, 0,
		`{"category":"SYSTEM_INFO","gauges":{"MAX_MEM":1,"TINY":5e-324}}`,
		`{"category":"SYSTEM_INFO","gauges":{"MAX_MEM":3817865216}}`,
		`{"category":"SYSTEM_INFO","gauges":{"MAX_MEM":2},"time":"2020-01-01"}`)
	c := s.Start()
	c.CatchUp()
	c.Expect("/v1/usage/SYSTEM_INFO/gauges", "gauges.0.[key,value]", `["MAX_MEM",3817865216]`)
	if got, err := s.Redis.Client().ZScore(t.Context(), s.Settings["app"]+":SYSTEM_INFO", "MAX_MEM").Result(); got != 3817865216 {
		t.Errorf("the plain key holds %v, %v", got, err)
	}
}

func TestADayComesFromTheEventAndTheZone(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "timezone=Asia/Shanghai", "redis.shards=1")
	at := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -3).Add(16*time.Hour + 30*time.Minute)
	day := at.AddDate(0, 0, 1).Format(time.DateOnly)
	// The day is kept through its 30th day, and an hour more.
	expires := at.Add(-30*time.Minute).AddDate(0, 0, 30).Add(time.Hour)
	c := s.Start()
	for n, arrival := range []time.Time{at, at.AddDate(0, 0, 2)} {
		value := `{"category":"API","key":"a","time":"` + at.Format(time.RFC3339) + `"}`
		s.Kafka.Produce(t, &kgo.Record{Topic: s.Usage, Value: []byte(value), Timestamp: arrival})
		c.CatchUp()
		c.Expect("/v1/usage/API/daily", "days.#(count>0)#", fmt.Sprintf(`[{"date":"%s","count":%d}]`, day, n+1))
		ttl := s.Redis.Client().TTL(t.Context(), s.Settings["app"]+":"+day+":API").Val()
		if off := time.Until(expires) - ttl; off.Abs() > time.Minute {
			t.Errorf("the day expires in %v, want %v", ttl, time.Until(expires))
		}
	}
}

func TestSlotsFollowTheZone(t *testing.T) {
	t.Parallel()
	reading := func(at string) string { return `{"site":"s","time":"` + at + `","value":1}` }
	var year []string
	for d := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC); d.Year() == 2024; d = d.AddDate(0, 0, 1) {
		year = append(year, reading(d.Format(time.DateOnly)))
	}
	for name, test := range map[string]struct {
		zone, slot   string
		records      []string
		query, want  string
		badTimeCount string
	}{
		"a year of local midnights": {"Europe/Amsterdam", "1d", year, "series.0.points.#", "366", ""},
		"the repeated hour": {"Europe/Amsterdam", "1h",
			[]string{reading("2024-10-27T02:00:00+02:00"), reading("2024-10-27T02:00:00+01:00"), reading("2024-10-27 02:30:00")},
			"series.0.points.#.time", `["2024-10-27T02:00:00+02:00","2024-10-27T02:00:00+01:00"]`, "1"},
		"an ambiguous time in a daily slot": {"Europe/Amsterdam", "1d", []string{reading("2024-10-27 02:30:00")}, "series.0.points.#", "1", ""},
		"a day without a midnight":          {"America/Sao_Paulo", "1d", []string{reading("2018-11-04")}, "series.0.points.#.time", `["2018-11-04T01:00:00-02:00"]`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := apptest.New(t, "timezone="+test.zone, "readings.slot="+test.slot)
			s.Send(s.Readings, 0, test.records...)
			c := s.Start()
			c.CatchUp()
			c.Expect("/v1/readings", test.query, test.want)
			c.Expect(status, "displaced", "0")
			c.Expect(status, "rejected.bad_time", test.badTimeCount)
		})
	}
}

func TestTheLaterTimeKeepsTheSlot(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	c := s.Start()
	at := func(site, clock, rest string) string {
		return `{"site":"` + site + `","time":"2024-03-08 ` + clock + `:00",` + rest + `}`
	}
	// The two readings of site a compete for their slot in Redis, and those of site b within
	// one batch.
	s.Send(s.Readings, 0, at("a", "18:00", `"value":18`))
	c.CatchUp()
	s.Send(s.Readings, 0, at("a", "10:00", `"value":10`), at("b", "18:00", `"value":18`), at("b", "10:00", `"value":10`))
	c.CatchUp()
	c.Expect("/v1/readings", "series.#.points.#.value", "[[18],[18]]")
	c.Expect(status, "displaced", "2")

	s.Send(s.Readings, 0, at("a", "18:00", `"erase":true`), at("b", "18:00", `"value":19`))
	c.CatchUp()
	s.Send(s.Readings, 0, at("a", "17:00", `"value":17`))
	c.CatchUp()
	c.Expect("/v1/readings", "series.#.points.#.value|@flatten", "[19]")
}

func TestValuesComeBackExactly(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	for i, value := range []string{`0`, `-0.5`, `1e-05`, `"12345678901234567890.123456"`, `"NaN"`, `"1,5"`} {
		s.Send(s.Readings, 0, fmt.Sprintf(`{"site":"s","time":"2024-01-0%d","value":%s}`, i+1, value))
	}
	message, err := schema.Marshal(&schema.MeterReading{Site: "p", Time: timestamppb.New(time.Date(2024, 1, 1, 0, 0, 0, 123e6, time.UTC)),
		Values: map[string]string{"peak": "1.50", "off_peak": "2"}, Attributes: map[string]string{"quality": "估计"}})
	if err != nil {
		t.Fatal(err)
	}
	s.Send(s.Readings, 0, string(message))
	c := s.Start()
	c.CatchUp()
	c.Expect("/v1/readings?site=s", "series.0.points.#.value", "[0,-0.5,0.00001,12345678901234567890.123456]")
	c.Expect("/v1/readings/latest?site=p", "series.0.points.0.[time,values.peak,values.off_peak,attributes.quality]",
		`["2024-01-01T00:00:00.123Z",1.5,2,"估计"]`)
	c.Expect(status, "rejected.bad_value", "2")
}

func TestSeriesNeverCollide(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	names := [][2]string{{"a_b", "c"}, {"a", "b_c"}, {"a:b", "c"}, {"a", "b:c"}, {"{a}", "*"}, {"}", "{"}, {"上海", "表"}, {"a\x00b", "c"}, {"a", "b\x00c"}, {"a\x01\x01b", "c"}}
	for i, name := range names {
		var record bytes.Buffer
		if err := json.NewEncoder(&record).Encode(map[string]any{"site": name[0], "meter": name[1], "time": "2024-01-01", "value": i}); err != nil {
			t.Fatal(err)
		}
		s.Send(s.Readings, 0, record.String())
	}
	c := s.Start()
	c.CatchUp()
	c.Expect("/v1/series", "series.#", fmt.Sprint(len(names)))
	for i, name := range names {
		c.Expect("/v1/readings?"+url.Values{"site": {name[0]}, "meter": {name[1]}}.Encode(), "series.#.points.#.value", fmt.Sprintf("[[%d]]", i))
	}
}

func TestEmptyYearsCostNothing(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	for _, year := range []string{"1991", "2026", "2099"} {
		s.Send(s.Readings, 0, `{"site":"s","time":"`+year+`-01-01","value":`+year+`}`)
	}
	c := s.Start()
	c.CatchUp()
	c.Expect("/v1/readings", "series.0.points.#.value", "[1991,2026]")
	c.Expect(status, "rejected.future", "1")
	if lists, _, err := s.Redis.Client().ScanType(t.Context(), 0, "*#r:*", 1000, "list").Result(); len(lists) != 2 {
		t.Errorf("the buckets are %q, %v", lists, err)
	}
}

func TestFieldsReadAnExistingTopic(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "usage.fields.key=namespace,name", "usage.fields.count=meta.hits")
	s.Send(s.Usage, 0, `{"namespace":"shop","name":"timeout","meta":{"hits":7}}`)
	s.Start().Await(totals, "keys", `[{"key":"shop:timeout","count":7}]`)
}

func TestPostedRecordsGoThroughKafka(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "http.token=open-sesame-0123456789")
	api := s.StartAPI()
	for path, body := range map[string]string{
		"/v1/usage":    `[{"key":"a"},{"key":"a","count":2}]`,
		"/v1/readings": `{"site":"s","time":"2024-01-01","value":1.5}` + "\n" + `{"site":"s","time":"2024-01-01","value":2.5}`,
	} {
		if code, reply, err := api.Do("POST", path, body); code != 202 {
			t.Fatalf("POST %s: %d %s %v", path, code, reply, err)
		}
	}
	api.Expect(status, "[caught_up,lag]", "[false,4]")
	s.Start()
	api.CatchUp()
	api.Expect(totals, "total", "3")
	api.Expect("/v1/readings", "series.0.points.#.value", "[2.5]")
}
