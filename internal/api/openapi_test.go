package api_test

import (
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/query/meters"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// describedSite has something in every list, so that every schema meets a real reply.
func describedSite(t *testing.T) *site {
	s := newSite(t)
	s.must(s.Store.Ledger.SaveSettings(t.Context()))
	s.catalog([]any{"never", nil, "shop"})
	s.useAs("shop@prod", "a", 1, 0, 2)
	s.addProblems()
	s.flush(func(b *change.Batch, from *change.Source) {
		b.AddUsage(from, &schema.Usage{Category: []byte("config"), Time: s.start(0), Gauges: []schema.Gauge{{Key: []byte("g"), Value: 0.5}}})
		for _, ago := range []int{5, 4, 1} {
			b.AddReading(from, &schema.Reading{
				Site: []byte("S1"), Time: s.start(ago), Value: schema.NewDecimal(int64(99-ago), -1), HasValue: true,
				Values: []schema.Field{{Name: "peak"}}, Attributes: []schema.Attribute{{Name: "quality", Value: "good"}},
			})
		}
	})
	s.describeMeters()
	run := jobs.Run{
		Started: s.Now(), Finished: s.Now(), State: jobs.Complete, Cursor: big.NewInt(7), Range: "1..7", Error: "e", SpotCheck: "c",
	}
	jobs := s.Store.Jobs
	s.must(jobs.Record(t.Context(), "history", "readings", run))
	run.Started, run.Range = run.Started.Add(time.Second), ""
	s.must(jobs.Record(t.Context(), "history", "readings", run))
	return s
}

// describeMeters configures a type, a tariff, and a catalog that also lists a meter without readings.
func (s *site) describeMeters() {
	db := testenv.SQLite(s.TB)
	var err error
	s.Meters, err = meters.Open(meters.Config{
		Types:   map[string]buckets.MeterType{"power": {Meters: []string{"E-*"}, Kind: "register"}},
		Tariffs: map[string]buckets.Tariff{"home": {Bands: map[string]string{"day": "07:00-22:00"}}},
		Catalog: meters.CatalogConfig{DSN: setting.Secret(db.DSN), Query: "SELECT 'S2' AS site, 'north' AS region, 'gas' AS type", Refresh: time.Hour},
	}, s.Store.Layout.Calendar, s.Logger)
	s.must(err)
	var running sync.WaitGroup
	running.Go(func() { s.Meters.Run(s.Context()) })
	s.Cleanup(running.Wait)
}

func TestOpenAPIDescribesTheRealReplies(t *testing.T) {
	s := describedSite(t)
	doc, err := openapi3.NewLoader().LoadFromData(s.get("/openapi.yaml").Body.Bytes())
	s.must(err)
	s.must(doc.Validate(t.Context()))
	// The file lets later releases add fields. This release must describe all it sends.
	for _, object := range doc.Components.Schemas {
		object.Value.WithoutAdditionalProperties()
	}
	check := func(op *openapi3.Operation, w *httptest.ResponseRecorder, status int) {
		s.want(w, status, "")
		response := op.Responses.Value(strconv.Itoa(w.Code))
		if response == nil {
			response = op.Responses.Default()
		}
		media := response.Value.Content.Get(w.Header().Get("Content-Type"))
		if media == nil {
			t.Errorf("%s: %s is not described", op.OperationID, w.Header().Get("Content-Type"))
		} else if media.Schema != nil {
			var body any
			s.must(json.Unmarshal(w.Body.Bytes(), &body))
			if err := media.Schema.Value.VisitJSON(body); err != nil {
				t.Errorf("%s: %v", op.OperationID, err)
			}
		}
	}
	variants := map[string][]string{
		"getDaily":       {"?by=key"},
		"listSeries":     {"?q="},
		"getLatest":      {"?older_than=1h"},
		"getConsumption": {"&kind=register&tariff=home&peak=day&step=day", "&kind=net&group_by=label.region"},
		"getReadings":    {"?step=day&agg=delta", "?step=all&agg=avg&combine=sum&group_by=site"},
	}
	records := map[string]string{"postUsage": `{"key":"a"}`, "postReadings": `{"site":"S1","time":"2020-03-08","value":1}`}
	for path, item := range doc.Paths.Map() {
		if path == "/" || path == "/metrics" {
			continue // other packages answer these
		}
		target := strings.Replace(path, "{category}", "config", 1)
		if item.Post != nil {
			check(item.Post, s.post(target, records[item.Post.OperationID]), http.StatusAccepted)
			check(item.Post, s.post(target, "{}"), http.StatusBadRequest)
		}
		var described []string
		for _, p := range item.Get.Parameters {
			if p.Value.In == "query" {
				described = append(described, p.Value.Name)
			}
		}
		queries := append(variants[item.Get.OperationID], "")
		if item.Get.OperationID == "getKey" {
			queries = []string{"?key=a", "?key=never"}
		}
		if slices.Contains(described, "format") {
			queries = append(queries, "?format=csv")
		}
		for _, query := range queries {
			if item.Get.OperationID == "getConsumption" {
				query = "?days=7" + strings.Replace(query, "?", "&", 1)
			}
			check(item.Get, s.get(target+query), http.StatusOK)
		}
		if strings.HasPrefix(path, "/v1/") {
			// A refusal lists the parameters that the route really takes.
			refusal := s.get(target + "?nonsense=1")
			check(item.Get, refusal, http.StatusBadRequest)
			_, list, _ := strings.Cut(refusal.Body.String(), "this route takes ")
			taken := strings.Fields(strings.NewReplacer(",", "", `"}}`, "", "none", "").Replace(list))
			slices.Sort(taken)
			slices.Sort(described)
			if !slices.Equal(taken, described) {
				t.Errorf("%s takes %v, and is described with %v", path, taken, described)
			}
		}
	}
}
