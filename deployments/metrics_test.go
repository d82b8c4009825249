package deployments

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

type rule struct{ Alert, Expr string }

func alerts(t *testing.T) []rule {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal([]byte(read(t, "prometheus/alerts.yml")), &file); err != nil || len(file.Groups) != 1 {
		t.Fatalf("want one group of rules: %v", err)
	}
	return file.Groups[0].Rules
}

func dashboardQueries(t *testing.T) []string {
	t.Helper()
	dashboard := read(t, "grafana/dashboards/tallymeter.json")
	var queries []string
	for _, query := range gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array() {
		queries = append(queries, strings.ReplaceAll(query.Str, "$__rate_interval", "1m"))
	}
	if !gjson.Valid(dashboard) || len(queries) == 0 {
		t.Fatal("the dashboard is not JSON with queries")
	}
	return queries
}

func TestPrometheusAcceptsTheRulesAndQueries(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	promtool := testenv.Program(t, "promtool")
	run(t, exec.Command(promtool, "check", "config", "prometheus/prometheus.yml"))
	run(t, exec.Command(promtool, "test", "rules", "prometheus/alerts_test.yml"))

	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	run(t, exec.Command(promtool, "check", "rules", write(t, "dashboard.yml", rules)))
}

func TestEachAlertHasATestAndAdvice(t *testing.T) {
	t.Parallel()
	tests, manual := read(t, "prometheus/alerts_test.yml"), read(t, "../docs/operations.md")
	for _, r := range alerts(t) {
		if !strings.Contains(tests, "alertname: "+r.Alert+"\n        exp_alerts:") {
			t.Errorf("no rule test makes %s fire", r.Alert)
		}
		if !strings.Contains(manual, "`"+r.Alert+"`") {
			t.Errorf("docs/operations.md does not explain %s", r.Alert)
		}
	}
}

func TestEveryMetricNamedIsExported(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	db, scheduler := testenv.SQLite(t), testenv.FreeAddr(t)
	if _, err := db.DB.Exec(`CREATE TABLE reading (id INTEGER PRIMARY KEY, at TEXT, site TEXT, kwh TEXT);
		INSERT INTO reading VALUES (1, '2024-01-01', 'S', '1')`); err != nil {
		t.Fatal(err)
	}
	const job = "backfill.jobs.history."
	s := apptest.New(t, "backfill.listen="+scheduler, job+"dsn="+db.DSN, job+"table=reading", job+"cron=* * * * * ?",
		job+"columns.time=at", job+"columns.site=site", job+"columns.value=kwh")
	consumer := s.StartProcess()
	testenv.Start(t, testenv.Build(t, "./cmd/backfill"), "schedule", "--config", s.ConfigFile())

	queries := dashboardQueries(t)
	for _, r := range alerts(t) {
		queries = append(queries, r.Expr)
	}
	names := regexp.MustCompile(`\b(tallymeter|process|go)_\w+`).FindAllString(strings.Join(queries, " "), -1)
	testenv.Eventually(t, func() error {
		exported, err := scrape(consumer.URL, "http://"+scheduler)
		if err != nil {
			return err
		}
		for _, name := range names {
			if !strings.Contains(exported, "\n"+name+" ") && !strings.Contains(exported, "\n"+name+"{") {
				return fmt.Errorf("neither program exports %s", name)
			}
		}
		return nil
	})
}

func scrape(urls ...string) (string, error) {
	var text strings.Builder
	for _, url := range urls {
		reply, err := http.Get(url + "/metrics")
		if err != nil {
			return "", err
		}
		_, err = io.Copy(&text, reply.Body)
		_ = reply.Body.Close()
		if err != nil {
			return "", err
		}
	}
	return text.String(), nil
}
