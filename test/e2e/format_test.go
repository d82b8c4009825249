package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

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

// TestEveryStoredFormatOpens holds this release to what earlier ones stored.
func TestEveryStoredFormatOpens(t *testing.T) {
	t.Parallel()
	for version := 1; version <= format.Version; version++ {
		path := filepath.Join("testdata", fmt.Sprintf("format-%d.txt", version))
		dump, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) && version == format.Version {
			writeDump(t, path)
			t.Fatalf("wrote %s: commit it", path)
		} else if err != nil {
			t.Fatal(err)
		}
		s := dumpStack(t)
		restore(t, s.Redis.Client(), string(dump))
		if ran := runDumpJobs(t, s); !strings.Contains(ran, `{"job":"uses","rows":0,"rejected":0,"cursor":9`) {
			t.Errorf("the usage job did not resume at its cursor: %s", ran)
		}
		// New records must meet the stored ones by the same rules: only the use wins.
		s.Send(s.Usage, 0, `{"key":"a","time":"2024-03-01"}`, `{"category":"host","gauges":{"load":9},"time":"2024-02-01"}`)
		s.Send(s.Readings, 0, `{"site":"S1","time":"2024-03-02 09:00:00","value":9}`, `{"site":"S1","time":"2024-03-03","value":9}`)
		c := s.Start()
		c.CatchUp()

		const march = "?from=2024-02-28&to=2024-03-02"
		c.Expect("/v1/usage", "categories", `["config","host"]`)
		c.Expect("/v1/usage/config/totals"+march, "keys", `[{"key":"配置","count":1000000000000},{"key":"a","count":6}]`)
		c.Expect("/v1/usage/config/daily"+march, "days.#.count", "[2,0,4,1000000000000]")
		c.Expect("/v1/usage/config/report", "keys.#.[key,last_used]", `[["a","2024-03-01"],["held","2024-03-02"],["配置","2024-03-02"]]`)
		c.Expect("/v1/usage/host/gauges", "gauges", `[{"key":"load","value":0.25,"time":"2024-03-01T00:00:00+08:00"}]`)
		c.Expect("/v1/readings?site=S1", "series.0.points.#.[time,value]", `[["2024-03-01T00:00:00+08:00",100.5],`+
			`["2024-03-02T10:00:00.001+08:00",-0.5],["2024-03-04T00:00:00+08:00",12345678901234567890.123456],["2024-03-05T00:00:00+08:00",0]]`)
		c.Expect("/v1/readings?meter=M2", "series.0.points.#.[value,values.peak,attributes.quality]", `[[3,1.25,"estimated"],[2]]`)
		c.Expect("/v1/series?address=310115", "series.#.site", `["S\u00002"]`)
		c.Expect(status, "[rejected.malformed,lost.#.records]", "[1,[1]]")
		c.Expect("/v1/rejects", "rejects.#.reason", `["malformed"]`)
		c.Expect("/v1/backfills", "jobs.#.[job,cursor,runs.#]", `[["meters",2,2],["uses",9,2]]`)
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

// writeDump stores every kind of key and element, and saves Redis as commands.
func writeDump(t *testing.T, path string) {
	s := dumpStack(t)
	runDumpJobs(t, s)
	sendEveryShape(s)
	c := s.Start()
	c.CatchUp()
	c.Stop()
	s.Send(s.Usage, 1, "lost")
	s.Kafka.DeleteRecords(t, s.Usage, 1, 1)
	s.Start().CatchUp()

	ctx, client := t.Context(), s.Redis.Client()
	var dump strings.Builder
	for _, key := range slices.Sorted(slices.Values(client.Keys(ctx, "*").Val())) {
		var command []string
		switch client.Type(ctx, key).Val() {
		case "string":
			command = []string{"SET", key, client.Get(ctx, key).Val()}
		case "list":
			command = append([]string{"RPUSH", key}, client.LRange(ctx, key, 0, -1).Val()...)
		case "set":
			command = append([]string{"SADD", key}, client.SMembers(ctx, key).Val()...)
		case "hash":
			command = []string{"HSET", key}
			for field, value := range client.HGetAll(ctx, key).Val() {
				command = append(command, field, value)
			}
		case "zset":
			command = []string{"ZADD", key}
			for _, z := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				score, _ := json.Marshal(z.Score)
				command = append(command, string(score), z.Member.(string))
			}
		}
		for i, word := range command {
			command[i] = strconv.Quote(word)
		}
		dump.WriteString(strings.Join(command, "\t") + "\n")
	}
	if err := os.WriteFile(path, []byte(dump.String()), 0o644); err != nil {
		t.Fatal(err)
	}
}

// restore runs a dump: one command a line, its words quoted as in Go, with tabs between.
func restore(t *testing.T, client *redis.Client, dump string) {
	t.Helper()
	for line := range strings.Lines(dump) {
		var command []any
		for quoted := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
			word, err := strconv.Unquote(quoted)
			if err != nil {
				t.Fatal(err)
			}
			command = append(command, word)
		}
		if err := client.Do(t.Context(), command...).Err(); err != nil {
			t.Fatal(err)
		}
	}
}
