package config

import (
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/query/report"
)

func loadText(t *testing.T, name, text string, environ ...string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, environ)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// full is what the files in testdata say.
func full(t *testing.T) Config {
	c := Default()
	c.App, c.Timezone, c.Earliest, c.MaxFuture = "billing", "Asia/Shanghai", "2001-02-03", 48*time.Hour
	c.Kafka.Brokers, c.Kafka.Group = []string{"a.invalid:9092", "b.invalid:9092"}, "billing"
	c.Kafka.SASL = kafka.SASL{Mechanism: "SCRAM-SHA-256", Username: "me", Password: "1e3"}
	c.Redis.Password, c.Redis.Shards = "007", 8
	c.Batch.Memory, c.Backfill.Memory = 1<<30, 64<<20
	c.Usage.Topics = nil
	c.Usage.Fields = map[string][]string{"time": {"meta.ts"}, "key": {"namespace", "name"}}
	c.Usage.Catalogs = map[string]report.CatalogConfig{"API.v2": {
		DSN: "mysql://reader:p%40%2F%2541%20%24%7BX%7D@db.invalid:3306/settings", Query: "SELECT name, '$.a' FROM 配置", Refresh: 5 * time.Minute,
	}}
	c.Readings.Slot, _ = calendar.ParseSlot("15m")
	job := backfill.DefaultJob()
	job.DSN, job.Table, job.Timezone, job.Cron = "sqlite:///var/data/meters.db", "reading", "Asia/Shanghai", "20 39 16 * * ?"
	job.Columns = backfill.Columns{ID: "id", Time: "Read Time", Site: "site_no", Values: []string{"peak", "off_peak"}}
	job.EndID = new(big.Int).SetUint64(1<<64 - 1)
	job.LowPower = backfill.LowPower{From: "07:00", To: "22:00", Workers: 1, MaxRowsPerSecond: 20000}
	c.Backfill.Jobs = map[string]backfill.Job{"Old-Meters": job}
	if err := c.Validate(); err != nil {
		t.Fatal(err)
	}
	return c
}

const dbPassword = "DB_PASSWORD=p@/%41 ${X}"

func same(t *testing.T, got Config, err error, want Config) {
	t.Helper()
	got.calendar, want.calendar, got.earliest, want.earliest = nil, nil, got.earliest.UTC(), want.earliest.UTC()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := full(t)
	for _, name := range []string{"full.yaml", "full.properties"} {
		clean := read(t, "testdata/"+name)
		for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean)} {
			got, err := loadText(t, name, text, dbPassword)
			same(t, got, err, want)
		}
	}
	if rules := want.Rules(); rules.Earliest.UTC().Format(time.RFC3339) != "2001-02-02T16:00:00Z" || rules.CalendarSlots {
		t.Errorf("rules: %+v", rules)
	}
}

func TestEnvironmentOverrides(t *testing.T) {
	want := full(t)
	want.Redis.Password, want.Kafka.Brokers, want.Readings.Topics = "a${b}", []string{"[::1]:1", "b:2"}, nil
	want.Usage.Catalogs["API.v2"] = report.CatalogConfig{DSN: "sqlite:///a.db", Query: "SELECT 1", Refresh: 5 * time.Minute}
	want.Usage.Catalogs["new_one"] = report.CatalogConfig{DSN: "sqlite:///b.db", Query: "SELECT 2", Refresh: 5 * time.Minute}
	job := want.Backfill.Jobs["Old-Meters"]
	job.Workers, job.LowPower.Workers, job.EndID, job.Enabled = 7, 3, nil, false
	want.Backfill.Jobs["Old-Meters"] = job

	got, err := Load("testdata/full.yaml", []string{ // DB_PASSWORD is unset, and no longer needed
		"TALLYMETER_REDIS_PASSWORD=a${b}", "TALLYMETER_KAFKA_BROKERS=[::1]:1,b:2", "TALLYMETER_READINGS_TOPICS=[]",
		"TALLYMETER_USAGE_CATALOGS_API_V2_DSN=sqlite:///a.db", "TALLYMETER_USAGE_CATALOGS_API_V2_QUERY=SELECT 1",
		"TALLYMETER_USAGE_CATALOGS_NEW_ONE_DSN=sqlite:///b.db", "TALLYMETER_USAGE_CATALOGS_NEW_ONE_QUERY=SELECT ${TALLYMETER_MINE}",
		"TALLYMETER_BACKFILL_JOBS_OLD_METERS_WORKERS=7", "TALLYMETER_BACKFILL_JOBS_OLD_METERS_LOW_POWER_WORKERS=3",
		"TALLYMETER_BACKFILL_JOBS_OLD_METERS_END_ID=", "TALLYMETER_BACKFILL_JOBS_OLD_METERS_ENABLED=false",
		"TALLYMETER_MINE=2", "TALLYMETER_TEST_SERVERS=local",
		"TALLYMETER_SERVICE_HOST=h", "TALLYMETER_SERVICE_PORT_HTTP=80", "TALLYMETER_PORT=tcp://h:80",
		"TALLYMETER_PORT_80_TCP_ADDR=h", "TALLYMETER_REDIS_PORT=tcp://h:6379", "TALLYMETER_REDIS_SERVICE_PORT=6379",
	})
	same(t, got, err, want)
}

func TestEveryKeyHasItsOwnVariable(t *testing.T) {
	for _, k := range keys {
		if k.section {
			continue
		}
		s, name := settings{}, k.name("my_name")
		err := s.readEnvironment(environment{variablePrefix + variableFor(name): "x"})
		if err != nil || s[name].text != "x" {
			t.Errorf("%s: set %v, %v", name, sortedKeys(s), err)
		}
	}
}

func TestYAMLAnchorsAndDottedKeys(t *testing.T) {
	c, err := loadText(t, "c.yml", `---
redis.password: a$b$${c}
kafka:
backfill:
  jobs:
    a: &base {dsn: "sqlite:///m.db", table: one, workers: 4, columns: {time: t, site: s, value: v}}
    b: {<<: *base, table: two}
---
`)
	if b := c.Backfill.Jobs["b"]; err != nil || b.Table != "two" || b.Workers != 4 || c.Redis.Password != "a$b${c}" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	const job = "backfill.jobs.j: {dsn: 'sqlite:///a', table: t, kind: usage, columns: {time: t, key: k}, "
	for _, c := range []struct{ source, text, want string }{
		{"yaml", "redis:\n  pasword: hunter2", `^redis.pasword: unknown key .*line 2.*password`},
		{"yaml", "reddis: {}", `^reddis: unknown key.* redis,`},
		{"yaml", "redis: hunter2", `^redis: is a section.*addrs`},
		{"yaml", "redis: {password:hunter2}", `space after each colon`},
		{"yaml", "redis: {password: a,hunter2}", `quotes`},
		{"yaml", "redis:\n  password:hunter2", `^redis: is a section`},
		{"yaml", "redis:\n  password: *hunter2", `quotes`},
		{"yaml", "redis:\n  password: !hunter2", `^redis.password: .*quotes`},
		{"yaml", "redis:\n  password: &hunter2", `^redis.password: .*quotes`},
		{"yaml", "redis:\n  password: {hunter2}", `^redis.password: .*quotes`},
		{"yaml", "redis:\n  password: [hunter2]", `^redis.password: .*quotes`},
		{"yaml", "redis:\n  password: ${MISSING}", `^redis.password: .*MISSING is not set`},
		{"yaml", "redis:\n  password: ${P:-hunter2}", `^redis.password: .*no default`},
		{"yaml", "redis:\n  addrs: redis://:hunter2@h:1", `^redis.addrs: .*host:port`},
		{"yaml", "redis: {db: 1}\nredis: {shards: 2}", `^redis: is set twice.*line 1.*line 2`},
		{"yaml", "redis: {mode: cluster, shards: 1}", `^redis.shards: `},
		{"yaml", "redis: {mode: sentinel}", `^redis.master_name: `},
		{"yaml", "app: a\n---\napp: b", `second YAML document`},
		{"yaml", "app=a", `\.properties`},
		{"yaml", "app: a:b", `^app: `},
		{"yaml", "timezone: Local", `^timezone: `},
		{"yaml", "earliest: 1990", `^earliest: `},
		{"yaml", "max_future: 24", `^max_future: .*unit`},
		{"yaml", "batch: {memory: 256}", `^batch.memory: .*unit`},
		{"yaml", "http: {listen: ':8080'}", `^http.token: `},
		{"yaml", "kafka: {sasl: {username: u, password: hunter2}}", `^kafka.sasl.mechanism: .*scram-sha-512`},
		{"yaml", "kafka: {dead_letter_topic: config-usage}", `^usage.topics: .*dead_letter_topic`},
		{"yaml", "readings: {topics: [config-usage]}", `^usage.topics: .*readings.topics`},
		{"yaml", "readings: {slot: 2d}", `^readings.slot: .*1mo`},
		{"yaml", "readings: {bucket_slots: 1}", `^readings.bucket_slots: `},
		{"yaml", "usage: {fields: {when: ts}}", `^usage.fields.when: .*time`},
		{"yaml", "usage: {catalogs: {c: {dns: hunter2}}}", `^usage.catalogs.c.dns: unknown key.*dsn`},
		{"yaml", "usage: {catalogs: {c: {dsn: 'mysql://u:hunter2@h', query: q}}}", `^usage.catalogs.c.dsn: `},
		{"yaml", "usage: {catalogs: {c: &c {x: *c}}}", `too deep`},
		{"yaml", "backfill: {jobs: {j: {}}}", `^backfill.jobs.j.dsn: `},
		{"yaml", job + "before: soon}", `^backfill.jobs.j.before: `},
		{"yaml", job + "colums: {id: i}}", `^backfill.jobs.j.colums: unknown key.*columns`},
		{"yaml", strings.Repeat("#", 1<<20+1), `larger than 1MiB`},
		{"properties", "redis.shards=many", `^redis.shards: .*whole number`},
		{"properties", "usage.retention_days=", `^usage.retention_days: `},
		{"properties", "redis.pasword=hunter2", `^redis.pasword: unknown key`},
		{"properties", "redis.password=hunter2\\u12", `backslash`},
		{"properties", "app=caf\xe9", `UTF-8`},
		{"env", "TALLYMETER_REDIS_PASWORD=hunter2", `^TALLYMETER_REDIS_PASWORD: .*password`},
		{"env", "TALLYMETER_REDIS_PORT=6380", `^TALLYMETER_REDIS_PORT: .*addrs`},
		{"env", "TALLYMETER_TIMEZOEN=UTC", `^TALLYMETER_TIMEZOEN: .*timezone`},
		{"env", "TALLYMETER_REDIS_DB=hunter2", `^redis.db: .*TALLYMETER_REDIS_DB`},
		{"env", "TALLYMETER_HTTP_TOKEN=hunter2\n", `^http.token: `},
	} {
		_, err := loadText(t, "c."+c.source, c.text)
		if c.source == "env" {
			_, err = Load("", []string{c.text})
		}
		var wrong *setting.Error
		if !errors.As(err, &wrong) || !regexp.MustCompile(c.want).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestTheManualGivesEveryKeyAndItsDefault(t *testing.T) {
	manual := read(t, "../../docs/configuration.md")
	for _, k := range keys {
		name := k.name("NAME")
		if !k.section && !strings.HasPrefix(name, "backfill.jobs.") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
	rows := regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| `([^`]+)` \\|").FindAllStringSubmatch(manual, -1)
	if len(rows) < 20 {
		t.Fatalf("found only %d defaults", len(rows))
	}
	var text string
	for _, row := range rows {
		text += row[1] + "=" + row[2] + "\n"
	}
	want, err := Load("", nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := loadText(t, "manual.properties", text)
	same(t, got, err, want)
}
