package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

func (s *site) withHeader(method, target, name, value string) *httptest.ResponseRecorder {
	r := request(method, target, strings.NewReader(`{"key":"a"}`))
	r.Header.Set(name, value)
	if name == "Host" {
		r.Host = value
	}
	return s.do(r)
}

func TestWithoutATokenOnlyLocalPagesAreServed(t *testing.T) {
	s := newSite(t)
	for host, status := range map[string]int{"127.0.0.1:8080": 200, "[::1]:8080": 200, "LOCALHOST": 200, "localhost.example": 403, "example.test:8080": 403} {
		s.want(s.withHeader("GET", "/v1/usage", "Host", host), status, "")
	}
	s.want(s.withHeader("POST", "/v1/usage", "Origin", "http://localhost:3000"), 403, "forbidden_origin")
	s.want(s.withHeader("POST", "/v1/usage", "Sec-Fetch-Site", "cross-site"), 403, "forbidden_origin")
	s.want(s.withHeader("POST", "/v1/usage", "Origin", "http://localhost"), 202, "")
	s.want(s.get("/v1/nothing"), 404, "not_found")
	s.want(s.post("/v1/status", ""), 405, "takes GET")
}

func TestTheTokenGuardsV1Only(t *testing.T) {
	s := newSite(t)
	s.Config.Token = "sesame"
	s.Metrics = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for header, status := range map[string]int{"Bearer sesame": 200, "bearer sesame": 200, "Bearer sesam": 401, "Basic sesame": 401, "": 401} {
		s.want(s.withHeader("GET", "/v1/usage", "Authorization", header), status, "")
	}
	s.want(s.get("/%761/usage"), 401, "unauthorized")
	s.want(s.post("/v1/usage", `{"key":"a"}`), 401, "unauthorized")
	for _, target := range []string{"/", "/ui/usage.js", "/metrics", "/healthz", "/readyz"} {
		s.want(s.withHeader("GET", target, "Host", "tally.example"), 200, "")
	}
}

func TestACachedAnswerIsNotServedWhileRedisIsDown(t *testing.T) {
	s := newSite(t)
	s.use("a", 1, 0)
	s.want(s.get("/v1/usage/config/totals"), 200, `"total":1`)
	s.redis.Stop()
	for _, target := range []string{"/v1/usage/config/totals", "/v1/usage/config/report?format=csv", "/readyz"} {
		w := s.get(target)
		s.want(w, 503, `"code":"unavailable"`)
		if w.Header().Get("Retry-After") == "" {
			t.Errorf("%s has no Retry-After", target)
		}
	}
	s.want(s.get("/healthz"), 200, "ok")
}

func TestAFullGateRefusesQueriesUntilAClientGoes(t *testing.T) {
	s := newSite(t)
	s.Config.MaxQueries = 1
	entered, release, ended := make(chan context.Context, 9), make(chan struct{}), make(chan struct{})
	s.status = func(ctx context.Context) (progress.Status, error) {
		entered <- ctx
		<-release
		return progress.Status{}, ctx.Err()
	}
	ctx, leave := context.WithCancel(t.Context())
	var first *httptest.ResponseRecorder
	go func() {
		defer close(ended)
		first = s.do(request("GET", reportRoute, nil).WithContext(ctx))
	}()
	<-entered
	s.want(s.get("/v1/usage/config/totals"), 503, "busy")
	s.want(s.post("/v1/usage", `{"key":"a"}`), 202, "")
	leave()
	close(release)
	<-ended
	s.want(first, 503, "context canceled")
	s.want(s.get("/v1/usage/config/totals"), 200, "")
}

// hangingHook makes a Redis client wait for ever.
type hangingHook struct{}

func (hangingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (hangingHook) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, _ redis.Cmder) error { <-ctx.Done(); return ctx.Err() }
}

func (hangingHook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, _ []redis.Cmder) error { <-ctx.Done(); return ctx.Err() }
}

func TestASlowQueryTimesOut(t *testing.T) {
	s := newSite(t)
	s.Config.QueryTimeout = 10 * time.Millisecond
	s.client.AddHook(hangingHook{})
	s.want(s.get("/v1/status"), 503, `"code":"timeout"`)
}

// onWrite calls a function when a reply begins.
type onWrite struct {
	http.ResponseWriter
	first *func()
}

func (w onWrite) Write(part []byte) (int, error) {
	(*w.first)()
	*w.first = func() {}
	return w.ResponseWriter.Write(part)
}

func TestHalfACSVCannotPassForTheWhole(t *testing.T) {
	s := newSite(t)
	for i := range 40 {
		s.use(fmt.Sprint(i, strings.Repeat("x", 1000)), 1, 0, 1)
	}
	breakStore := func() { _ = s.Store.Close() }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.handler().ServeHTTP(onWrite{w, &breakStore}, r)
	}))
	defer server.Close()
	reply, err := server.Client().Get(server.URL + "/v1/usage/config/daily?by=key&format=csv")
	s.must(err)
	defer func() { _ = reply.Body.Close() }()
	if _, err := io.ReadAll(reply.Body); reply.StatusCode != 200 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("status %d, and the read ended with %v", reply.StatusCode, err)
	}
}

// addProblems gives the site lag, a missing topic, a loss and a rejection.
func (s *site) addProblems() {
	s.status = func(context.Context) (progress.Status, error) {
		return progress.Status{Partitions: []progress.Partition{{Topic: "uses", Applied: 5, End: 7, Lag: 2}}, Missing: []string{"meters"}}, nil
	}
	s.flush(func(b *change.Batch, from *change.Source) {
		b.Count(from, change.Tally{Reason: schema.ReasonEmpty}, 1)
		b.Note(from, change.Reject{Source: "backfill:h", Offset: "18446744073709551615", Reason: schema.ReasonEmpty, Time: s.start(0)})
		b.Lose(0, change.Loss{Topic: "uses", From: 100, To: 200, Until: s.start(0)})
	})
}

func TestStatusAndRejects(t *testing.T) {
	s := newSite(t)
	s.status = func(context.Context) (progress.Status, error) { return progress.Status{Missing: []string{"uses"}}, nil }
	s.want(s.get("/v1/status"), 200, `{"caught_up":true,"lag":0,"partitions":[],"missing_topics":["uses"],"lost":[],"rejected":{},"displaced":0,`+
		`"topics":{"usage":["uses"],"readings":["meters"]},"format":2,"sealed":true,"duplicate":0,"filtered":0}`)
	s.want(s.get("/v1/rejects"), 200, `{"rejects":[]}`)
	s.addProblems()
	s.want(s.get("/v1/status"), 200, `{"caught_up":false,"lag":2,"partitions":[{"topic":"uses","partition":0,"applied":5,"end":7,"lag":2,`)
	s.want(s.get("/v1/status"), 200, `"from":100,"to":200,"records":100,`)
	s.want(s.get("/v1/status"), 200, `"rejected":{"empty":1}`)
	s.want(s.get("/v1/rejects"), 200, `"offset":18446744073709551615,"reason":"empty"`)
	s.status = func(context.Context) (progress.Status, error) { return progress.Status{}, errors.New("no broker") }
	s.want(s.get("/v1/status"), 503, "no broker")
}
