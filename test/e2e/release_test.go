package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// releasedApp has the first release write an app. expectSame holds an instance to the answers
// that the release gave.
func releasedApp(t *testing.T) (s *apptest.Stack, expectSame func(*apptest.Instance)) {
	t.Helper()
	s = dumpStack(t)
	runJobsWith(t, s, testenv.Release(t, "backfill"))
	sendEveryShape(s)
	release := s.StartProgram(testenv.Release(t, "consumer"))
	release.CatchUp()
	const march = "from=2024-02-28&to=2024-03-02"
	release.Expect("/v1/usage/config/daily?"+march, "days.#.count", "[2,0,3,1000000000000]")
	want := map[string]string{}
	for _, path := range []string{
		"/v1/usage?", "/v1/usage/config/totals?" + march, "/v1/usage/config/daily?" + march, "/v1/usage/config/daily?by=key&" + march,
		"/v1/usage/config/report?", "/v1/usage/host/gauges?", "/v1/series?", "/v1/readings?", "/v1/readings?step=month&agg=sum",
		"/v1/readings?step=all&agg=delta", "/v1/readings/latest?", "/v1/readings/gaps?from=2024-03-01&to=2024-03-06", "/v1/rejects?",
	} {
		want[path] = release.Get(path).Raw
		file, err := release.Try(path + "&format=csv")
		if err != nil {
			t.Fatal(err)
		}
		want[path+"&format=csv"] = file
	}
	// The rest of the status is about the latest backfill runs.
	const progress = "[partitions.#.[topic,partition,applied],rejected.malformed,lost.#]"
	wantProgress := release.Get(status).Get(progress).Raw
	release.Stop()

	return s, func(c *apptest.Instance) {
		t.Helper()
		c.CatchUp()
		c.Expect(status, progress, wantProgress)
		for path, earlier := range want {
			got, err := c.Try(path)
			if err != nil || got != earlier && !holdsFields(decodeJSON(got), decodeJSON(earlier)) {
				t.Errorf("GET %s gives %s (%v)\nThe release gave %s", path, got, err, earlier)
			}
		}
	}
}

func TestAnAppThatTheReleaseWroteGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	s, expectSame := releasedApp(t)
	stored := releasedState(t, s)
	if settings := stored["dump:#settings"]; gjson.Get(settings, "format").Int() != 1 {
		t.Fatalf("the release stored the settings %q", settings)
	}
	current := s.Start()
	expectSame(current)
	runDumpJobs(t, s)
	expectSame(current)
	current.Stop()
	if now := releasedState(t, s); !maps.Equal(now, stored) {
		t.Errorf("the settings and positions are now\n%q\nThe release stored\n%q", now, stored)
	}

	// The way back stays open.
	runJobsWith(t, s, testenv.Release(t, "backfill"))
	expectSame(s.StartProgram(testenv.Release(t, "consumer")))
}

// releasedState returns the app's settings, and each shard's settings and positions in partitions and tables.
func releasedState(t *testing.T, s *apptest.Stack) map[string]string {
	t.Helper()
	ctx, client := t.Context(), s.Redis.Client()
	state := map[string]string{"dump:#settings": client.Get(ctx, "dump:#settings").Val()}
	for _, key := range []string{"dump:{0}:#ledger", "dump:{1}:#ledger"} {
		for _, field := range []string{"settings", "at:" + s.Usage + "/0", "at:" + s.Readings + "/0", "at:backfill:meters", "at:backfill:uses"} {
			value, err := client.HGet(ctx, key, field).Result()
			if err != nil {
				t.Fatalf("%s of %s: %v", field, key, err)
			}
			state[key+" "+field] = value
		}
	}
	return state
}

// decodeJSON keeps every digit of a number. Text that is not JSON is returned as it is.
func decodeJSON(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return text
	}
	return value
}

// holdsFields reports whether got equals want, apart from caveats and from fields that want lacks.
func holdsFields(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, value := range want {
			ok = ok && (name == "caveats" || holdsFields(object[name], value))
		}
		return ok
	case []any:
		list, ok := got.([]any)
		ok = ok && len(list) == len(want)
		for i := range want {
			ok = ok && holdsFields(list[i], want[i])
		}
		return ok
	}
	return reflect.DeepEqual(got, want)
}

// mixedApp sends records, and keeps what the answers must be.
type mixedApp struct {
	*apptest.Stack
	dice         *rand.Rand
	day          time.Time
	counts, sums map[string]int64
}

// sendWave sends uses and a new day's readings to every partition.
func (m *mixedApp) sendWave() {
	m.day = m.day.AddDate(0, 0, 1)
	for partition := range int32(apptest.Partitions) {
		var uses, readings []string
		for i := range 10 {
			key, site, n := fmt.Sprint("key-", m.dice.IntN(40)), fmt.Sprint("S", partition, i), 1+m.dice.Int64N(1000)
			m.counts[key] += n
			m.sums[site] += n
			uses = append(uses, fmt.Sprintf(`{"key":%q,"count":%d}`, key, n))
			readings = append(readings, fmt.Sprintf(`{"site":%q,"time":%q,"value":%d}`, site, m.day.Format(time.DateOnly), n))
		}
		m.Send(m.Usage, partition, uses...)
		m.Send(m.Readings, partition, readings...)
	}
}

// sendUntilBothApply sends waves until one is shared between the two consumers, in both topics.
func (m *mixedApp) sendUntilBothApply(t *testing.T, a, b *apptest.Instance) {
	t.Helper()
	applied := func() (sums []float64) {
		for _, c := range []*apptest.Instance{a, b} {
			for _, topic := range []string{m.Usage, m.Readings} {
				sum, _, _ := c.Metric("tallymeter_records_total", `topic="`+topic+`"`) // 0 until it serves
				sums = append(sums, sum)
			}
		}
		return sums
	}
	testenv.Eventually(t, func() error {
		before := applied()
		m.sendWave()
		a.CatchUp()
		for i, after := range applied() {
			if after == before[i] {
				return errors.New("the consumers do not share the partitions of both topics")
			}
		}
		return nil
	})
}

func (m *mixedApp) expectExact(t *testing.T, consumers ...*apptest.Instance) {
	t.Helper()
	for _, c := range consumers {
		c.CatchUp()
		for _, answer := range []struct {
			path, rows string
			want       map[string]int64
		}{
			{"/v1/usage/config/totals?limit=0", "keys.#.[key,count]", m.counts},
			{"/v1/readings?step=all&agg=sum", "series.#.[site,points.0.value]", m.sums},
		} {
			reply, got := c.Get(answer.path), map[string]int64{}
			for _, row := range reply.Get(answer.rows).Array() {
				got[row.Get("0").Str] = row.Get("1").Int()
			}
			if !maps.Equal(got, answer.want) {
				t.Fatalf("GET %s gives %v, want %v", answer.path, got, answer.want)
			}
			// The sign of a replay may outlast it by a moment.
			if reply.Get("caveats").Exists() {
				c.Await(answer.path, "caveats", "[]")
			}
		}
	}
}

func TestTheReleaseRunsBesideThisBuild(t *testing.T) {
	t.Parallel()
	consumer := testenv.Release(t, "consumer")
	m := &mixedApp{
		Stack: apptest.New(t, "kafka.session_timeout=3s"), dice: rand.New(rand.NewPCG(1, 1)),
		day: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), counts: map[string]int64{}, sums: map[string]int64{},
	}
	// This build creates the app, so the release must accept what it stores.
	m.Set("redis.format=1")
	current := m.Start()
	delete(m.Settings, "redis.format") // the release refuses a key that it does not know
	m.sendWave()
	current.CatchUp()
	release := m.StartProgram(consumer)
	m.sendUntilBothApply(t, current, release)
	m.expectExact(t, current, release)

	// Each replays its own partitions.
	if err := m.Redis.Client().FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	m.sendWave()
	m.expectExact(t, current, release)

	// Each goes on from the other's positions.
	m.sendWave()
	current.Stop()
	m.sendWave()
	m.expectExact(t, release)
	current = m.Start()
	m.sendWave()
	release.Process.Kill()
	m.sendWave()
	m.expectExact(t, current)
}

func TestAReadingThatTheReleaseRejectedFlagsOnlyReadings(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Usage, 0, `{"key":"a"}`)
	s.Send(s.Readings, 0, `{"site":"S1","time":"2024-01-01","value":"ten"}`)
	release := s.StartProgram(testenv.Release(t, "consumer"))
	release.CatchUp()
	release.Stop()
	current := s.StartAPI()
	current.Await("/v1/readings", "caveats.#.code", `["records_rejected"]`)
	current.Expect("/v1/usage/config/totals", "[total,caveats]", "[1,[]]")
}
