package main

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func start(t *testing.T, s *apptest.Stack, args ...string) *testenv.Process {
	cmd := exec.Command(testenv.Build(t, "./cmd/backfill"), append(args, "--json", "--config", s.ConfigFile())...)
	cmd.Env = append(os.Environ(), "TZ=Pacific/Auckland") // no result may depend on the machine's zone
	return testenv.StartCmd(t, cmd)
}

// expect runs the command to its end, and wants its output to hold text.
func expect(t *testing.T, s *apptest.Stack, status int, text string, args ...string) {
	t.Helper()
	p := start(t, s, args...)
	if got := p.Wait(); got != status || !strings.Contains(p.Output(), text) {
		t.Fatalf("%q: status %d, want %d with %s", args, got, status, text)
	}
}

// fill creates the table t, and the readings job j for it.
func fill(t *testing.T, s *apptest.Stack, db testenv.Database, rows []string) {
	timeType := map[string]string{"sqlite": "TEXT", "mysql": "DATETIME", "postgres": "TIMESTAMP"}[db.Kind]
	statements := []string{"CREATE TABLE t (id BIGINT PRIMARY KEY, site VARCHAR(20), meter VARCHAR(20), address VARCHAR(20), at " + timeType + ", v DECIMAL(20,7))"}
	for part := range slices.Chunk(rows, 5000) {
		statements = append(statements, "INSERT INTO t VALUES ("+strings.Join(part, "), (")+")")
	}
	for _, statement := range statements {
		if _, err := db.DB.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	set(s, "j", "dsn="+db.DSN, "table=t", "columns.time=at", "columns.site=site", "columns.meter=meter", "columns.address=address", "columns.value=v")
}

func set(s *apptest.Stack, job string, settings ...string) {
	for _, setting := range settings {
		s.Set("backfill.jobs." + job + "." + setting)
	}
}

// awaitCursor waits until a job's cursor is past an ID, and returns it.
func awaitCursor(t *testing.T, s *apptest.Stack, job string, past int64) (cursor int64) {
	testenv.Eventually(t, func() error {
		p := start(t, s, "status", "--job", job)
		p.Wait()
		if cursor = gjson.Get(p.Stdout(), "cursor").Int(); cursor <= past {
			return errors.New(p.Output())
		}
		return nil
	})
	return cursor
}

func TestKilledRepeatedAndRacedRunsEqualOneCleanRun(t *testing.T) {
	const n = 3000
	var rows []string
	for i := range n {
		rows = append(rows, fmt.Sprintf("%d, 's%d', '', '', '2024-01-%02d 00:00:00', 2", i+1, i%500, 1+i/500))
	}
	for _, db := range testenv.Databases(t) {
		t.Run(db.Kind, func(t *testing.T) {
			s := apptest.New(t, "backfill.memory=64KiB", "usage.retention_days=0", "redis.shards=12", "readings.bucket_slots=8")
			fill(t, s, db, rows)
			set(s, "u", "kind=usage", "before=2025-01-01", "dsn="+db.DSN, "table=t", "columns.time=at", "columns.key=site", "columns.count=v")
			for _, job := range []string{"j", "u"} {
				set(s, job, "max_rows_per_second=300")
				p := start(t, s, "--job", job)
				cursor := awaitCursor(t, s, job, 0)
				p.Signal(syscall.SIGKILL)
				p.Wait()

				cursor = awaitCursor(t, s, job, cursor-1)
				p = start(t, s, "run", "--job", job)
				awaitCursor(t, s, job, cursor)
				p.Signal(syscall.SIGTERM)
				status, result := p.Wait(), gjson.Parse(p.Stdout())
				if status != 0 || result.Get("complete").Bool() || result.Get("cursor").Int() != cursor+result.Get("rows").Int() {
					t.Fatalf("from %d, SIGTERM gave status %d and %s", cursor, status, result)
				}
				set(s, job, "max_rows_per_second=0")
			}
			rival := start(t, s)
			expect(t, s, 0, `"cursor":3000,"complete":true}`)
			if rival.Wait() != 0 {
				t.Fatal("the rival failed")
			}
			expect(t, s, 0, `{"job":"u","rows":0,"rejected":0,"cursor":3000,"complete":true}`)
			expect(t, s, 0, `{"job":"j","checked":3000,"missing":0,"different":0,"superseded":0,"repaired":0}`, "verify")
			api := s.StartAPI()
			api.Expect("/v1/usage/config/totals?from=2024-01-01&to=2024-01-31", "total", "6000")
			api.Expect("/v1/readings?step=all&agg=sum&combine=sum", "series.0.points.0.value", "6000")
			api.Expect("/v1/backfills", "jobs.#.cursor", "[3000,3000]")
		})
	}
}

func TestExitStatuses(t *testing.T) {
	s := apptest.New(t, "backfill.listen="+testenv.FreeAddr(t))
	expect(t, s, 2, "no enabled job")
	fill(t, s, testenv.SQLite(t), []string{"-2, 'a', '', '', '2024-01-01', 1", "10, 'b', '', '', '2024-01-01', 1"})
	expect(t, s, 2, "--bogus", "--bogus")
	expect(t, s, 2, "--end-id", "--end-id", "1.5")
	expect(t, s, 2, "cron", "schedule")
	expect(t, s, 0, `"rows":1,"rejected":0,"cursor":null,"complete":true`, "--start-id=-2", "--end-id", "9")
	expect(t, s, 1, `"missing":1`, "verify", "--sample", "5")
	expect(t, s, 0, `"repaired":1`, "verify", "--repair")
	expect(t, s, 0, `"rows":1,"rejected":0,"cursor":-2,"complete":false`, "--max-rows", "1")
	expect(t, s, 2, "--job", "forget")
	expect(t, s, 0, `{"forgotten":true,"job":"j"}`, "forget", "--job", "j")
	expect(t, s, 0, `"cursor":null,"complete":false,"runs":[]`, "status")
	s.Set("redis.shards=3")
	expect(t, s, 2, "redis.shards")
}

func TestAKilledRunIsShownAsFailed(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t) // the embedded Redis expires no key
	s := apptest.New(t)
	var rows []string
	for i := range 1000 {
		rows = append(rows, fmt.Sprintf("%d, 'a', '', '', '2024-01-01', 1", i))
	}
	fill(t, s, testenv.SQLite(t), rows)
	set(s, "j", "max_rows_per_second=1")
	set(s, "alive", "dsn="+s.Config().Backfill.Jobs["j"].DSN, "table=t", "columns.time=at", "columns.site=site", "columns.value=v", "max_rows_per_second=1")
	api := s.StartAPI()
	await := func(states string) {
		testenv.Eventually(t, func() error {
			if got := api.Get("/v1/backfills").Get("jobs.#.runs.0.state").Raw; got != states {
				return fmt.Errorf("the states are %s, want %s", got, states)
			}
			return nil
		})
	}
	start(t, s, "--job", "alive")
	await(`["started"]`)
	killed := start(t, s, "--job", "j")
	await(`["started","started"]`)
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	await(`["started","failed"]`)
	expect(t, s, 0, "it was killed", "status", "--job", "j")
}

func TestScheduleServesMetrics(t *testing.T) {
	addr := testenv.FreeAddr(t)
	s := apptest.New(t, "backfill.listen="+addr)
	fill(t, s, testenv.SQLite(t), []string{"1, 'a', '', '', '2024-01-01', 1"})
	set(s, "j", "cron=* * * * * ?", "repeat=1")
	p := start(t, s, "schedule")
	testenv.Eventually(t, func() error {
		reply, err := http.Get("http://" + addr + "/metrics")
		if err != nil {
			return err
		}
		body, err := io.ReadAll(reply.Body)
		if !strings.Contains(string(body), `tallymeter_backfill_rows_total{backfill_job="j"} 2`) {
			err = errors.New(string(body))
		}
		return errors.Join(err, reply.Body.Close())
	})
	if p.Signal(syscall.SIGTERM); p.Wait() != 0 {
		t.Error("SIGTERM did not end it cleanly")
	}
}

func TestLondonBesideTheStream(t *testing.T) {
	file, err := os.Open(testenv.DataFile(t, "london-half-hourly.jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	db := testenv.MySQL(t)
	lines, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	var rows, records []string
	for decoder := json.NewDecoder(lines); decoder.More(); {
		var record json.RawMessage
		if err := decoder.Decode(&record); err != nil {
			t.Fatal(err)
		}
		f := gjson.GetManyBytes(record, "site", "meter", "address", "time", "value")
		records = append(records, string(record))
		rows = append(rows, fmt.Sprintf("%d, '%s', '%s', '%s', '%s', %s", len(records), f[0].Str, f[1].Str, f[2].Str, strings.TrimSuffix(f[3].Str, "Z"), f[4].Raw))
	}
	// The table has the first 400,000, and the stream those from 350,000 on.
	s := apptest.New(t, "readings.slot=30m", "backfill.memory=1MiB")
	fill(t, s, db, rows[:400_000])
	set(s, "j", "max_rows_per_second=100000")
	consumer, p := s.Start(), start(t, s)
	for part := range slices.Chunk(records[350_000:], 5000) {
		s.Send(s.Readings, 0, part...)
	}
	if p.Wait() != 0 {
		t.Fatal("the backfill failed")
	}
	consumer.CatchUp()
	const sum, first = "/v1/readings?step=all&agg=sum", "series.0.points.0.[count,value]"
	consumer.Expect("/v1/series", "series.#", "29")
	consumer.Expect(sum+"&combine=sum", first, "[484056,115155.0769919]")
	consumer.Expect(sum+"&site=MAC000002", first, "[17520,4214.6480004]")
	consumer.Expect(sum+"&site=MAC000002&from=2013-01-01&to=2013-01-31", "series.0.points.0.value", "359.8720001")
	consumer.Expect("/v1/readings?step=all&agg=max&site=MAC000002", "series.0.points.0.value", "2.994")
	expect(t, s, 0, `"checked":400000,"missing":0,"different":0`, "verify")
}

func TestAConfiguredJobFlagsOnlyTheAnswersThatItCanChange(t *testing.T) {
	t.Parallel()
	s, db := apptest.New(t, "usage.retention_days=0"), testenv.SQLite(t)
	fill(t, s, db, []string{"1, 'a', '', '', '2024-01-01', 1"})
	set(s, "j", "before=2024-06-01")
	set(s, "uses", "kind=usage", "dsn="+db.DSN, "table=t", "columns.time=at", "columns.key=site", "before=2024-06-01")
	api := s.StartAPI()
	flagged := func(path string) bool {
		return strings.Contains(api.Get(path).Get("caveats").Raw, "has never completed")
	}
	answers := map[string]bool{
		"/v1/readings?from=2024-01-01&to=2024-02-01":            true,
		"/v1/readings?from=2024-07-01&to=2024-08-01":            false,
		"/v1/usage/config/totals?from=2024-01-01&to=2024-02-01": true,
		"/v1/usage/config/totals?from=2024-07-01&to=2024-08-01": false,
		"/v1/usage/other/totals?from=2024-01-01&to=2024-02-01":  false,
		"/v1/usage/config/report":                               true, // a key's last use may be in the table
	}
	for path, want := range answers {
		if flagged(path) != want {
			t.Errorf("%s: flagged is %t before the load", path, !want)
		}
	}
	expect(t, s, 0, `"complete":true`)
	for path := range answers {
		if flagged(path) {
			t.Errorf("%s is flagged after the load", path)
		}
	}
}
