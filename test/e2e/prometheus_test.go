package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// startPrometheus runs the shipped configuration and rules against target, with
// only their intervals and "for" durations shortened. It returns its address.
func startPrometheus(t *testing.T, target string) string {
	t.Helper()
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		shipped, err := os.ReadFile("../../deployments/prometheus/" + name)
		if err != nil {
			t.Fatal(err)
		}
		text := regexp.MustCompile(`(?m)^( *(?:for|\w+_interval)): \w+$`).ReplaceAllString(string(shipped), "$1: 1s")
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "consumer:8080", target)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Start(t, testenv.Program(t, "prometheus"), "--web.listen-address="+addr,
		"--config.file="+filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path="+filepath.Join(dir, "data"))
	return addr
}

// awaitPromQL waits until a query gives one sample, with the value want.
func awaitPromQL(t *testing.T, prometheus, query, want string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		reply, err := http.Get("http://" + prometheus + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		body, err := io.ReadAll(reply.Body)
		if err == nil && gjson.GetBytes(body, "data.result.#.value.1").Raw != `["`+want+`"]` {
			return fmt.Errorf("%s gives %s, want %s", query, body, want)
		}
		return err
	})
}

func TestTheLagAlertFiresWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	s := apptest.New(t)
	s.Send(s.Usage, 0, `{"key":"a"}`)
	c := s.StartProcess()
	prometheus := startPrometheus(t, strings.TrimPrefix(c.URL, "http://"))
	awaitPromQL(t, prometheus, "sum(tallymeter_records_total)", "1")
	awaitPromQL(t, prometheus, "absent(ALERTS)", "1")

	s.Redis.Stop()
	// Lag in seconds is the age of a record, so this one is past the rule's threshold at once.
	s.Kafka.Produce(t, &kgo.Record{Topic: s.Usage, Value: []byte(`{"key":"a"}`), Timestamp: time.Now().Add(-10 * time.Minute)})
	awaitPromQL(t, prometheus, `ALERTS{alertstate="firing",alertname="TallymeterLag",topic="`+s.Usage+`"}`, "1")
	awaitPromQL(t, prometheus, `ALERTS{alertstate="firing",alertname="TallymeterWaiting",cause="redis"}`, "1")

	s.Redis.Start()
	c.Await("/v1/usage/config/totals", "total", "2")
	awaitPromQL(t, prometheus, `absent(ALERTS{alertname=~"Tallymeter(Lag|Waiting)"})`, "1")
}
