package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// dumpStack is the app of the dumps: its settings, and the tables of its jobs.
func dumpStack(t *testing.T) *apptest.Stack {
	t.Helper()
	db := testenv.SQLite(t)
	if _, err := db.DB.Exec(`
		CREATE TABLE reading (id INTEGER PRIMARY KEY, site TEXT, at TEXT, kwh TEXT);
		INSERT INTO reading VALUES (1, 'S1', '2024-03-01', '100.5'), (2, 'S1', '2024-03-02', '1');
		CREATE TABLE access (id INTEGER PRIMARY KEY, name TEXT, at TEXT);
		INSERT INTO access VALUES (7, 'a', '2024-02-28'), (9, 'a', '2024-02-28')`); err != nil {
		t.Fatal(err)
	}
	s := apptest.New(t, "app=dump", "kafka.group="+testenv.Name(t),
		"timezone=Asia/Shanghai", "redis.shards=2", "readings.bucket_slots=4", "usage.retention_days=0")
	for _, setting := range []string{
		"meters.dsn=" + db.DSN, "meters.table=reading", "meters.columns.site=site", "meters.columns.time=at", "meters.columns.value=kwh",
		"uses.dsn=" + db.DSN, "uses.table=access", "uses.kind=usage", "uses.columns.key=name", "uses.columns.time=at", "uses.before=2024-03-01",
	} {
		s.Set("backfill.jobs." + setting)
	}
	return s
}

// A job remembers the file of its table. A dump has this name in its place.
const dumpedTableFile = "/data/test.db"

func tableFile(s *apptest.Stack) string {
	dsn := s.Settings["backfill.jobs.uses.dsn"]
	return filepath.Clean(dsn[strings.Index(dsn, "/"):])
}

func runDumpJobs(t *testing.T, s *apptest.Stack) string {
	t.Helper()
	return runJobsWith(t, s, testenv.Build(t, "./cmd/backfill"))
}

func runJobsWith(t *testing.T, s *apptest.Stack, program string) string {
	t.Helper()
	p := testenv.StartCmd(t, exec.Command(program, "--json", "--config", s.ConfigFile()))
	if p.Wait() != 0 {
		t.Fatal("the backfill failed")
	}
	return p.Stdout()
}

// TestEveryStoredFormatOpens holds this release to what earlier ones stored. On real servers, it
// writes the latest format's dump if that is missing. Never do that for a format that is released.
func TestEveryStoredFormatOpens(t *testing.T) {
	t.Parallel()
	for version := 1; version <= format.Version; version++ {
		path := filepath.Join("testdata", fmt.Sprintf("format-%d.txt", version))
		stored, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) && version == format.Version {
			writeDump(t, path)
			t.Fatalf("wrote %s: commit it", path)
		} else if err != nil {
			t.Fatal(err)
		}
		s := dumpStack(t)
		if version >= 2 {
			s.Set(format2Settings...)
		}
		restore(t, s.Redis.Client(), strings.ReplaceAll(string(stored), dumpedTableFile, tableFile(s)))
		// The test's Kafka is another cluster than the dump's, which would stop the consumer.
		noError(t, s.Redis.Client().HDel(t.Context(), "dump:#clusters", "#home").Err())
		if ran := runDumpJobs(t, s); !strings.Contains(ran, `{"job":"uses","rows":0,"rejected":0,"cursor":9`) {
			t.Errorf("the usage job did not resume at its cursor: %s", ran)
		}
		// New records must meet the stored ones by the same rules. The gauge is too old, and in
		// format 1 the readings lose their slots.
		s.Send(s.Usage, 0, `{"key":"a","time":"2024-03-01"}`, `{"category":"host","gauges":{"load":9},"time":"2024-02-01"}`)
		s.Send(s.Readings, 0, `{"site":"S1","time":"2024-03-02 09:00:00","value":9}`, `{"site":"S1","time":"2024-03-03","value":9}`)
		c := s.Start()
		c.CatchUp()

		const march = "?from=2024-02-28&to=2024-03-02"
		c.Expect("/v1/usage/config/totals"+march, "keys", `[{"key":"配置","count":1000000000000},{"key":"a","count":6}]`)
		c.Expect("/v1/usage/config/daily"+march, "days.#.count", "[2,0,4,1000000000000]")
		c.Expect("/v1/usage/config/report", "keys.#.[key,last_used]", `[["a","2024-03-01"],["held","2024-03-02"],["配置","2024-03-02"]]`)
		c.Expect("/v1/usage/host/gauges", "gauges", `[{"key":"load","value":0.25,"time":"2024-03-01T00:00:00+08:00"}]`)
		if version == 1 {
			c.Expect("/v1/usage", "categories", `["config","host"]`)
			c.Expect("/v1/readings?site=S1", "series.0.points.#.[time,value]", `[["2024-03-01T00:00:00+08:00",100.5],`+
				`["2024-03-02T10:00:00.001+08:00",-0.5],["2024-03-04T00:00:00+08:00",12345678901234567890.123456],["2024-03-05T00:00:00+08:00",0]]`)
		} else {
			expectFormat2(s, c)
		}
		c.Expect("/v1/readings?meter=M2", "series.0.points.#.[value,values.peak,attributes.quality]", `[[3,1.25,"estimated"],[2]]`)
		c.Expect("/v1/series?address=310115", "series.#.site", `["S\u00002"]`)
		c.Expect(status, "[rejected.malformed,lost.#.records]", "[1,[1]]")
		c.Expect("/v1/rejects", "rejects.#.reason", `["malformed"]`)
		c.Expect("/v1/backfills", "jobs.#.[job,cursor,runs.#]", `[["meters",2,2],["uses",9,2]]`)
	}
}

func TestFormat1IsWrittenAsTheReleaseWroteIt(t *testing.T) {
	t.Parallel()
	s := dumpStack(t)
	s.Set("redis.format=1")
	runDumpJobs(t, s)
	sendEveryShape(s)
	s.Start().CatchUp()
	// The other keys hold times, tokens and the names of topics.
	lines := regexp.MustCompile(`(?m)^\S+\t"\S*#(settings|[rwb]:|shapes|sites|meters|addresses|unsealed|shared-bytes).*$`)
	other := testenv.Redis(t).Client()
	restore(t, other, fileText(t, "testdata/format-1.txt"))
	got, want := lines.FindAllString(dump(t, s.Redis.Client()), -1), lines.FindAllString(dump(t, other), -1)
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("this build stored\n%s\nThe release stored\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// sendEveryShape sends records that make every kind of key and element.
func sendEveryShape(s *apptest.Stack) {
	s.Send(s.Usage, 0, `{"key":"a","count":3,"time":"2024-03-01"}`, `{"counts":{"配置":1000000000000,"held":0},"time":"2024-03-02"}`,
		`{"category":"host","gauges":{"load":0.25},"time":"2024-03-01"}`, "not json")
	s.Send(s.Readings, 0,
		`{"site":"S1","time":"2024-03-02T10:00:00.001+08:00","value":-0.5}`,
		`{"site":"S1","time":"2024-03-03 12:00:00","erase":true}`,
		`{"site":"S1","time":"2024-03-04","value":"12345678901234567890.123456"}`,
		`{"site":"S1","time":"2024-03-05","value":0}`,
		`{"site":"S\u00002","meter":"M2","address":"310115","time":"2024-03-01","value":3,"values":{"peak":1.25},"attributes":{"quality":"estimated"}}`,
		`{"site":"S\u00002","meter":"M2","address":"310115","time":"2024-03-02","values":{"peak":2}}`)
}

// The window for IDs is a hundred years, so that it still holds those of the dump.
var format2Settings = []string{"readings.keep=all", "usage.dedupe_window=876000h"}

const useWithID = `{"category":"shop","key":"k","count":2,"time":"2024-03-01 08:00:00","service":"cart","env":"prod","id":"use-1"}`

// denseReadings is more than one block holds.
const denseReadings = format.MaxBlockEntries + 10

// expectFormat2 checks what writeDump adds to the records of sendEveryShape.
func expectFormat2(s *apptest.Stack, c *apptest.Instance) {
	s.Send(s.Usage, 0, useWithID)
	c.CatchUp()
	c.Expect("/v1/usage", "categories", `["config","host","shop"]`)
	c.Expect("/v1/usage/shop/totals?from=2024-03-01&to=2024-03-01", "total", "2")
	c.Expect("/v1/usage/shop/key?key=k", "readers.#.[service,env,last_used]", `[["cart","prod","2024-03-01T08:00:00+08:00"]]`)
	c.Expect("/v1/usage/shop/services", "services.#.[service,env]", `[["cart","prod"]]`)

	c.Expect("/v1/readings?site=S1", "series.0.points.#.[time,value]", `[["2024-03-01T00:00:00+08:00",100.5],["2024-03-02T00:00:00+08:00",1],`+
		`["2024-03-02T09:00:00+08:00",9],["2024-03-02T10:00:00.001+08:00",-0.5],["2024-03-03T00:00:00+08:00",9],`+
		`["2024-03-04T00:00:00+08:00",12345678901234567890.123456],["2024-03-05T00:00:00+08:00",0],["2024-03-05T06:00:00+08:00",6]]`)
	c.Expect("/v1/readings?site=open", "series.0.points.#.value", "[1,3]")
	c.Expect("/v1/readings?site=dense&step=all&agg=sum", "series.0.points.0.value", "16493")
}

// writeDump stores every kind of key and element, and saves Redis as commands.
func writeDump(t *testing.T, path string) {
	testenv.RequireReal(t)
	s := dumpStack(t)
	s.Set(format2Settings...)
	runDumpJobs(t, s)
	sendEveryShape(s)
	s.Send(s.Usage, 0, useWithID)
	dense, midnight := make([]string, denseReadings), time.Date(2024, 3, 2, 0, 0, 0, 0, time.UTC)
	for i := range dense {
		dense[i] = fmt.Sprintf(`{"site":"dense","time":%q,"value":1}`, midnight.Add(time.Duration(i)*time.Second).Format(time.DateTime))
	}
	s.Send(s.Readings, 0, dense...)
	c := s.Start()
	c.CatchUp()
	c.Await(status, "sealed", "true")
	c.Stop()

	// The consumer is stopped before it seals these.
	s.Send(s.Readings, 0,
		`{"site":"S1","time":"2024-03-05 06:00:00","value":6}`,
		`{"site":"dense","time":"2024-03-02 00:00:05","value":101}`, `{"site":"dense","time":"2024-03-02 04:33:10","erase":true}`)
	s.Send(s.Usage, 1, "lost")
	s.Kafka.DeleteRecords(t, s.Usage, 1, 1)
	c = s.Start()
	c.CatchUp()
	// In a consumer's first batch, a new bucket would be written as a block.
	s.Send(s.Readings, 0, `{"site":"open","time":"2024-03-02 01:00:00","value":1}`,
		`{"site":"open","time":"2024-03-02 02:00:00","value":2}`, `{"site":"open","time":"2024-03-02 02:00:00","value":3}`)
	c.CatchUp()
	c.Stop()

	text := strings.ReplaceAll(dump(t, s.Redis.Client()), tableFile(s), dumpedTableFile)
	text = regexp.MustCompile(`(?m)^.*#backfill-alive:.*\n`).ReplaceAllString(text, "") // they would never expire
	for what, pattern := range map[string]string{
		"block": `"SET"\t"\S*#r:`, "split block": `"ZADD"\t"\S*#r:`, "second list": `"RPUSH"\t"\S*#w:`, "shared slot": `"RPUSH"\t"\S*#r:.*\t"\$`,
	} {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Fatalf("the dump has no %s", what)
		}
	}
	noError(t, os.WriteFile(path, []byte(text), 0o644))
}
