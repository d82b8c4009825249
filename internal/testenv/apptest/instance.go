package apptest

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

var httpClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{}}

// Instance is a running consumer.
type Instance struct {
	URL string
	// Log returns what it has logged so far.
	Log func() string
	// Stop ends it as a signal would, and fails the test unless that is clean.
	Stop func()
	// Process is nil unless it came from StartProcess.
	Process *testenv.Process

	t     testing.TB
	token string
}

// Do sends a request with the token, and returns the reply's status and body.
func (i *Instance) Do(method, path, body string) (int, string, error) {
	req, err := http.NewRequest(method, i.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	if i.token != "" {
		req.Header.Set("Authorization", "Bearer "+i.token)
	}
	reply, err := httpClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text), err
}

// Try returns the body of a GET, or an error unless the status is 200.
func (i *Instance) Try(path string) (string, error) {
	status, body, err := i.Do(http.MethodGet, path, "")
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("GET %s: status %d: %s", path, status, body)
	}
	return body, err
}

// Get returns the JSON reply to a GET, and fails the test unless the status is 200.
func (i *Instance) Get(path string) gjson.Result {
	i.t.Helper()
	body, err := i.Try(path)
	if err != nil {
		i.t.Fatal(err)
	}
	return gjson.Parse(body)
}

func (i *Instance) match(path, query, want string) error {
	body, err := i.Try(path)
	if got := gjson.Get(body, query).Raw; err == nil && got != want {
		return fmt.Errorf("GET %s: %s is %s, want %s in %.2000s", path, query, got, want, body)
	}
	return err
}

// Expect fails the test unless the gjson query finds the JSON text want in the
// reply to a GET.
func (i *Instance) Expect(path, query, want string) {
	i.t.Helper()
	if err := i.match(path, query, want); err != nil {
		i.t.Error(err)
	}
}

// Await is Expect that waits.
func (i *Instance) Await(path, query, want string) {
	i.t.Helper()
	testenv.Eventually(i.t, func() error { return i.match(path, query, want) })
}

// CatchUp waits until all that is in the topics has been applied.
func (i *Instance) CatchUp() {
	i.t.Helper()
	i.Await("/v1/status", "caught_up", "true")
}

// AwaitLog waits until the log holds text.
func (i *Instance) AwaitLog(text string) {
	i.t.Helper()
	testenv.Eventually(i.t, func() error {
		if !strings.Contains(i.Log(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

// Metric returns the sum of the series whose lines hold all of labels, such as
// `topic="a"`, and how many there are.
func (i *Instance) Metric(name string, labels ...string) (sum float64, series int, err error) {
	body, err := i.Try("/metrics")
lines:
	for line := range strings.Lines(body) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue lines
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, 0, err
		}
		sum, series = sum+value, series+1
	}
	return sum, series, err
}

// AwaitMetric waits until Metric finds some series, with the sum want.
func (i *Instance) AwaitMetric(want float64, name string, labels ...string) {
	i.t.Helper()
	testenv.Eventually(i.t, func() error {
		sum, series, err := i.Metric(name, labels...)
		if err == nil && (sum != want || series == 0) {
			return fmt.Errorf("%s%v is %v in %d series, want %v", name, labels, sum, series, want)
		}
		return err
	})
}
