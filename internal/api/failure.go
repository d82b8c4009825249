package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
)

// failure is an error with its own reply. Any other error from a handler means
// that a store could not answer, and is a 503.
type failure struct {
	status  int
	code    string
	message string
}

func (f *failure) Error() string { return f.message }

var errTimeout = &failure{
	http.StatusServiceUnavailable, "timeout", "no answer within http.query_timeout: the query is too large, or a store is slow or down",
}

func badParameter(format string, args ...any) error {
	return &failure{http.StatusBadRequest, "bad_parameter", fmt.Sprintf(format, args...)}
}

// tooManyRows refuses a JSON reply of over maxRows. narrow says how, as in "use a larger step".
func tooManyRows(narrow string) error {
	return &failure{http.StatusBadRequest, "too_many_rows", "the reply would have over 1,000,000 points or rows: " + narrow + ", or use format=csv"}
}

func tooManyBytes(narrow string) error {
	return &failure{http.StatusBadRequest, "too_many_rows", "the reply would be over 256 MiB: " + narrow + ", or use format=csv"}
}

func (f *failure) send(w http.ResponseWriter) {
	if f.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "2")
	}
	w.Header().Del("Content-Disposition")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.status)
	body := map[string]any{"error": map[string]string{"code": f.code, "message": f.message}}
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

// pingTimeout is how long a request that has failed waits to hear whether Redis is the cause.
const pingTimeout = time.Second

// explainOutage names the server that is behind err, since a driver's error often says only "EOF"
// or "i/o timeout". The page shows one line for all messages that begin with the same server.
func (s *server) explainOutage(ctx context.Context, err error) string {
	if errors.As(err, new(*kafka.RequestError)) {
		return fmt.Sprintf("Kafka at %s cannot answer: %v", strings.Join(s.KafkaServers, ", "), err)
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if pingErr := s.Store.Ping(ctx); pingErr != nil {
		return fmt.Sprintf("Redis at %s cannot answer: %v", strings.Join(s.RedisServers, ", "), pingErr)
	}
	return err.Error()
}

func (s *server) fail(c *call, err error) {
	f, known := errors.AsType[*failure](err)
	switch {
	case known:
	case errors.Is(err, buckets.ErrBadQuery):
		f = &failure{http.StatusBadRequest, "bad_parameter", err.Error()}
	case errors.Is(context.Cause(c.ctx), errTimeout):
		f = errTimeout
	default:
		f = &failure{http.StatusServiceUnavailable, "unavailable", s.explainOutage(c.ctx, err)}
	}
	if (c.started || f.status >= http.StatusInternalServerError) && c.r.Context().Err() == nil {
		s.Logger.Warn("request failed", "route", c.r.Pattern, "error", err)
	}
	if c.started {
		// Ending in the usual way would let half a file pass for the whole.
		panic(http.ErrAbortHandler)
	}
	f.send(c.w)
}
