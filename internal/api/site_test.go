package api_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/api"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// site is the API on a Redis of its own, with a stand-in for Kafka. Its options
// may be changed until the first request.
type site struct {
	testing.TB
	api.Options
	redis   *testenv.RedisServer
	client  redis.UniversalClient
	today   calendar.Day
	handler func() http.Handler

	status    func(ctx context.Context) (progress.Status, error)
	published []*kgo.Record
	kafkaErr  error
}

func newSite(t testing.TB) *site {
	l, err := format.NewLayout("app", format.Settings{Shards: 4, Timezone: "Asia/Shanghai", BucketSlots: 128})
	s := &site{TB: t, redis: testenv.Redis(t)}
	s.must(err)
	s.client = s.redis.Client()
	now := time.Now()
	s.today = l.Calendar.DayOf(now.UnixMilli())
	s.status = func(context.Context) (progress.Status, error) { return progress.Status{}, nil }
	s.Options = api.Options{
		Options: query.Options{
			Store: store.New(s.client, l, store.Retention{UsageDays: 30}), Now: func() time.Time { return now },
			UsageTopics: []string{"uses"}, ReadingTopics: []string{"meters"}, Progress: s,
		},
		Config: config.Default().HTTP, Publisher: s,
		Rules:  schema.Rules{Zone: l.Calendar.Zone(), MaxFuture: 48 * time.Hour},
		Logger: slog.New(slog.DiscardHandler),
	}
	s.handler = sync.OnceValue(func() http.Handler {
		h, err := api.New(s.Options)
		s.must(err)
		return h
	})
	return s
}

func (s *site) Status(ctx context.Context, _ []string) (progress.Status, error) { return s.status(ctx) }

func (s *site) Publish(_ context.Context, records []*kgo.Record) error {
	if s.kafkaErr == nil {
		s.published = append(s.published, records...)
	}
	return s.kafkaErr
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) flush(fill func(*change.Batch, *change.Source)) {
	s.Helper()
	batch := change.NewBatch(s.Store.Layout, 1<<30)
	fill(batch, &change.Source{Stream: true})
	s.must(s.Store.Flush(s.Context(), batch.Shards(), nil))
}

func (s *site) date(ago int) string { return (s.today - calendar.Day(ago)).String() }

func (s *site) start(ago int) int64 {
	return s.Store.Layout.Calendar.DayStart(s.today - calendar.Day(ago))
}

// use counts a key on each of the days, which are counted back from today.
func (s *site) use(key string, count uint64, ago ...int) {
	s.Helper()
	s.flush(func(b *change.Batch, from *change.Source) {
		for _, day := range ago {
			b.AddUsage(from, &schema.Usage{Category: []byte("config"), Time: s.start(day), Uses: []schema.Use{{Key: []byte(key), Count: count}}})
		}
	})
}

func span(first, last int) (ago []int) {
	for day := first; day <= last; day++ {
		ago = append(ago, day)
	}
	return ago
}

// catalog serves rows of key, creation time and group.
func (s *site) catalog(rows ...[]any) testenv.Database {
	db := testenv.SQLite(s.TB)
	_, err := db.DB.Exec("CREATE TABLE item (name TEXT, created TEXT, service TEXT)")
	s.must(err)
	for _, row := range rows {
		_, err = db.DB.Exec("INSERT INTO item VALUES (?, ?, ?)", row...)
		s.must(err)
	}
	config := report.CatalogConfig{DSN: setting.Secret(db.DSN), Query: "SELECT * FROM item", Refresh: 50 * time.Millisecond}
	s.Catalogs, err = report.OpenCatalogs(map[string]report.CatalogConfig{"config": config}, s.Rules.Zone, s.Logger)
	s.must(err)
	var running sync.WaitGroup
	running.Go(func() { s.Catalogs.Run(s.Context()) })
	s.Cleanup(running.Wait)
	return db
}

func request(method, target string, body io.Reader) *http.Request {
	return httptest.NewRequest(method, "http://localhost"+target, body)
}

func (s *site) do(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.handler().ServeHTTP(w, r)
	return w
}

func (s *site) get(target string) *httptest.ResponseRecorder {
	return s.do(request(http.MethodGet, target, nil))
}

func (s *site) post(target, body string) *httptest.ResponseRecorder {
	return s.do(request(http.MethodPost, target, strings.NewReader(body)))
}

// want checks a reply's status, and that its body has a text.
func (s *site) want(w *httptest.ResponseRecorder, status int, text string) {
	s.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		s.Errorf("got %d %.600s\nwant %d with %s", w.Code, w.Body, status, text)
	}
}
