package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// The limits of a JSON reply. Only tests change them.
var (
	maxRows = 1_000_000 // or points
	// maxReplyBytes is for rows that are few enough, but have long keys or attributes.
	maxReplyBytes = 256 << 20
)

// call is one request. A handler reads its parameters, checks c.done(), and
// then returns c.json(…), the result of a table's close, or an error.
type call struct {
	*params
	// ctx ends when the client goes or the query times out.
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request

	timeout time.Duration
	timer   *time.Timer
	started bool  // some of the reply has been sent
	gate    *gate // in which the call has a place, if any

	// caveats are those of the answer, and caveatColumn says whether a CSV file shows them.
	caveats      []caveat.Caveat
	caveatColumn bool
}

type handler func(c *call) error

// route registers a handler whose cost does not grow with the data.
func (s *server) route(pattern string, h handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		c := &call{params: parseParams(r.URL.RawQuery), ctx: ctx, w: w, r: r, timeout: s.Config.QueryTimeout}
		c.timer = time.AfterFunc(c.timeout, func() { cancel(errTimeout) })
		defer c.timer.Stop()
		if err := h(c); err != nil {
			s.fail(c, err)
		}
	})
}

// heavyRoute registers a handler that counts against http.max_queries.
func (s *server) heavyRoute(pattern string, h handler) { s.route(pattern, s.gate.around(h)) }

// json sends a 200.
func (c *call) json(body any) error { return c.jsonStatus(http.StatusOK, body) }

func (c *call) jsonStatus(status int, body any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return &failure{http.StatusInternalServerError, "internal", "encoding the reply: " + err.Error()}
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	c.w.WriteHeader(status)
	_, err = c.Write(append(text, '\n'))
	return err
}

// Write sends part of the reply. Each part restarts the query's timeout, so a long export goes
// on. An export that stalls, in Redis or at the client, still times out.
func (c *call) Write(part []byte) (int, error) {
	c.started = true
	c.timer.Reset(c.timeout)
	// This fails only for a writer without a connection, which cannot stall.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.timeout))
	if c.gate != nil {
		defer c.gate.yieldIfStalled()()
	}
	return c.w.Write(part)
}

const anyPath = "/"

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		other := *r
		other.Method = method
		if _, pattern := s.mux.Handler(&other); pattern != anyPath {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		(&failure{http.StatusNotFound, "not_found", "no such route: /openapi.yaml lists them"}).send(w)
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	(&failure{http.StatusMethodNotAllowed, "method_not_allowed", "this route takes " + strings.Join(allowed, " or ")}).send(w)
}
