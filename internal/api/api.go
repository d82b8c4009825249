// Package api owns Tallymeter's HTTP routes and the page. It reads a request's parameters,
// asks package query for the answer, and writes the reply as JSON or CSV. docs/api.md
// describes the routes.
//
// It guarantees that an unknown or malformed parameter is refused, and that a reply which
// fails halfway cannot be mistaken for a complete one.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/schema"
)

// kafkaTimeout is the longest that a query waits for Kafka.
const kafkaTimeout = 3 * time.Second

// Publisher returns once Kafka has all the records. It is idempotent, and
// partitions by the murmur2 hash of the key.
type Publisher interface {
	Publish(ctx context.Context, records []*kgo.Record) error
}

// Options are what the routes need. Config, Store and Progress are required.
type Options struct {
	// New sets KafkaTimeout itself. A POST goes to the first topic of its kind.
	query.Options
	Config config.HTTP
	// Rules are the consumer's.
	Rules     schema.Rules
	Publisher Publisher
	// EraseTopic is nil if the app has none.
	EraseTopic EraseTopic
	// Metrics serves /metrics, which needs no token.
	Metrics http.Handler
	Logger  *slog.Logger
	// RedisServers and KafkaServers are the configured addresses, which a failure names.
	RedisServers, KafkaServers []string
}

type server struct {
	Options
	calendar *calendar.Calendar
	mux      *http.ServeMux
	gate     *gate
	queries  *query.Service
}

// New returns the handler of every route. It does no I/O.
func New(o Options) (http.Handler, error) {
	if o.Store == nil || o.Progress == nil {
		return nil, errors.New("the API needs a store and a source of progress")
	}
	if err := o.Config.Validate(); err != nil {
		return nil, err
	}
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	o.KafkaTimeout = min(kafkaTimeout, o.Config.QueryTimeout/2)
	s := &server{
		Options: o, queries: query.New(o.Options), calendar: o.Store.Layout.Calendar,
		mux: http.NewServeMux(), gate: newGate(o.Config.MaxQueries),
	}
	s.readingRoutes()
	s.heavyRoute("DELETE /v1/series", func(c *call) error { return s.deleteSeries(c, s.EraseTopic) })
	s.statusRoutes()
	s.route("GET /openapi.yaml", getOpenAPI)
	s.usageRoutes()
	if err := s.publishRoutes(); err != nil {
		return nil, err
	}
	if o.Metrics != nil {
		s.mux.Handle("GET /metrics", o.Metrics)
	}
	s.mux.Handle("GET /{$}", pageHandler())
	s.mux.Handle("GET /ui/", pageHandler())
	s.mux.HandleFunc(anyPath, s.noRoute)
	return s.checkAccess(s.mux), nil
}

// timeText spells Unix milliseconds as replies do.
func (s *server) timeText(ms int64) string { return s.calendar.Time(ms).Format(time.RFC3339Nano) }
