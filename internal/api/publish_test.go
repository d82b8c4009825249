package api_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// consumed reads what was published as a consumer would, and forgets it.
func (s *site) consumed() string {
	d, err := schema.NewDecoder(s.Rules)
	s.must(err)
	var uses []string
	for _, r := range s.published {
		u, err := d.Usage(r.Value, r.Timestamp.UnixMilli(), r.Timestamp.UnixMilli()+1e9)
		s.must(err)
		uses = append(uses, fmt.Sprintf("%s/%s=%d@%d", r.Topic, u.Uses[0].Key, u.Uses[0].Count, s.today-s.Store.Layout.Calendar.DayOf(u.Time)))
	}
	s.published = nil
	return strings.Join(uses, " ")
}

func TestPostTakesEveryShapeOfBody(t *testing.T) {
	s := newSite(t)
	a, b := `{"key":"a"}`, "{\n  \"KEY\": \"b\",\n  \"count\": 0, \"time\": \""+s.date(2)+"\"\n}"
	for _, body := range []string{a + "\n" + b, "\uFEFF" + a + "\r\n\r\n" + b + "\r\n", " [" + a + ",\n" + b + "]\n"} {
		s.want(s.post("/v1/usage", body), http.StatusAccepted, `{"accepted":2}`)
		if got := s.consumed(); got != "uses/a=1@0 uses/b=0@2" {
			t.Errorf("%q gave %s", body, got)
		}
	}
	s.want(s.post("/v1/usage", "[]"), http.StatusAccepted, `{"accepted":0}`)
	s.want(s.post("/v1/usage", strings.Repeat(a, 20_001)), http.StatusAccepted, `{"accepted":20001}`)
	if len(s.published) != 20_001 {
		t.Errorf("Kafka got %d records", len(s.published))
	}
}

func TestPostTakesBothTheTopicsNamesAndTheDocumentedOnes(t *testing.T) {
	s := newSite(t)
	s.Rules.UsageFields = map[string][]string{"time": {"meta.ts"}, "count": {"hits"}}
	body := fmt.Sprintf(`{"key":"own","hits":3,"Meta":{"ts":%q}} {"key":"plain","count":4,"time":%q}`, s.date(1), s.date(2))
	s.want(s.post("/v1/usage", body), http.StatusAccepted, "")
	if got := s.consumed(); got != "uses/own=3@1 uses/plain=4@2" {
		t.Errorf("got %s", got)
	}
}

func TestPostedReadingsAreExactAndKeyedBySeries(t *testing.T) {
	s := newSite(t)
	s.want(s.post("/v1/readings", `{"site":"S1","meter":7,"time":"2020-03-08","value":12345678901234567890.123456}`), http.StatusAccepted, "")
	var m schema.MeterReading
	r := s.published[0]
	s.must(schema.Unmarshal(r.Value, &m))
	if got := fmt.Sprintf("%s %s %s %d", r.Topic, r.Key, m.Value, m.Time.Seconds); got != "meters 2:S11:70: 12345678901234567890.123456 1583596800" {
		t.Errorf("got %s", got)
	}
}

func TestAnIdempotencyKeyGivesARepeatedPostTheSameIDs(t *testing.T) {
	s := newSite(t)
	post := func(key, wantReply string) (ids []string) {
		r := request(http.MethodPost, "/v1/usage", strings.NewReader(`{"key":"a"} {"key":"a","id":"own"} {"key":"a","service":"shop","env":"prod"}`))
		r.Header.Set("Idempotency-Key", key)
		s.want(s.do(r), http.StatusAccepted, wantReply)
		var event schema.UsageEvent
		for _, record := range s.published {
			s.must(schema.Unmarshal(record.Value, &event))
			ids = append(ids, event.Id)
		}
		if s.published = nil; event.Service != "shop" || event.Env != "prod" {
			t.Errorf("the last record is %v", &event)
		}
		return ids
	}
	const plain = `{"accepted":3}`
	if ids := post("k", "the Idempotency-Key was ignored"); !slices.Equal(ids, []string{"", "", ""}) {
		t.Errorf("with no window, got %q", ids)
	}
	s = newSite(t)
	s.Rules.DedupeWindow = time.Hour
	if ids := post("", plain); !slices.Equal(ids, []string{"", "own", ""}) {
		t.Errorf("with no key, got %q", ids)
	}
	first, again, other := post("k", plain), post("k", plain), post("k\xff", plain)
	if distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, other)))); !slices.Equal(first, again) || first[1] != "own" || len(distinct) != 5 {
		t.Errorf("got %q, then %q, and for another key %q", first, again, other)
	}
}

func TestABadPostWritesNothing(t *testing.T) {
	s := newSite(t)
	const good = `{"key":"a"}`
	for body, want := range map[string]string{
		" \n":                                    "empty",
		good + "\n\n" + `{"key":"a","count":-1}`: "record 2 (line 3): bad_value: count",
		"[" + good + ",\n{}]":                    "record 2 (line 2): missing_field",
		good + "\nnot json":                      "record 2 (line 2): malformed",
		"[" + good + ",7]":                       "is not a JSON object",
		"[" + good + ",]":                        "malformed",
		"[" + good:                               "malformed",
		"[" + good + "]" + good:                  "stray text",
		good + "]":                               "stray text",
		good + `{"key":"` + strings.Repeat("x", 2<<20) + `"}`: "too_large",
	} {
		s.want(s.post("/v1/usage", body), http.StatusBadRequest, want)
	}
	declared := request(http.MethodPost, "/v1/usage", iotest.ErrReader(errors.New("the body was read")))
	declared.ContentLength = 160 << 20
	s.want(s.do(declared), http.StatusRequestEntityTooLarge, "16 MiB")
	chunked := io.MultiReader(strings.NewReader(strings.Repeat(" ", 16<<20)), strings.NewReader(good))
	s.want(s.do(request(http.MethodPost, "/v1/usage", chunked)), http.StatusRequestEntityTooLarge, "16 MiB")
	s.kafkaErr = errors.New("no such topic")
	s.want(s.post("/v1/usage", good), http.StatusServiceUnavailable, "no such topic")
	if len(s.published) > 0 {
		t.Errorf("%d records were written", len(s.published))
	}
}

func (s *site) postAs(target, body string, headers ...string) *httptest.ResponseRecorder {
	r := request(http.MethodPost, target, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return s.do(r)
}

func gzipped(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestAPostCanBeCSVGzippedOrMapped(t *testing.T) {
	s := newSite(t)
	s.Rules.UsageInputs = map[string]schema.Input{"log": {Mapping: schema.Mapping{
		Fields: map[string][]string{"key": {"Name"}, "count": {"Hits"}}, Only: map[string][]string{"Env": {"prod"}},
	}}}
	const csv, accepted = "text/csv", http.StatusAccepted
	plain := fmt.Sprintf("\uFEFFKey;Count;Time\r\nä;3;%s\r\n", s.date(2))
	s.want(s.postAs("/v1/usage", plain, "Content-Type", csv), accepted, `{"accepted":1}`)
	s.want(s.postAs("/v1/usage", gzipped(plain), "Content-Type", csv, "Content-Encoding", "gzip"), accepted, `{"accepted":1}`)
	mapped := fmt.Sprintf("Name,Hits,Env,Time\n\xe4,3,prod,%[1]s\nb,1,test,%[1]s\n", s.date(2))
	s.want(s.postAs("/v1/usage?input=log", mapped, "Content-Type", csv+"; charset=windows-1252"), accepted, `{"accepted":1,"filtered":1}`)
	s.want(s.post("/v1/usage?input=log", fmt.Sprintf(`[{"name":"ä","hits":3,"env":"prod","time":%q},{"env":"test"}]`, s.date(2))), accepted, `{"accepted":1,"filtered":1}`)
	if got := s.consumed(); got+" " != strings.Repeat("uses/ä=3@2 ", 4) {
		t.Errorf("got %s", got)
	}
	s.want(s.postAs("/v1/readings", "site,time,value\nS,2024-01-01,N/A\nS,2024-01-02,1\nS,2024-01-02,2\n", "Content-Type", csv), accepted, `{"accepted":2,"blank":1,"warning":`)

	s.published = nil
	s.want(s.postAs("/v1/readings", "site,time,value\nS,2024-01-01,1\nS,2024-01-02,x\n", "Content-Type", csv), 400, "line 3: bad_value")
	s.want(s.postAs("/v1/readings", "site,time,value\nS,01/02/2024,1\n", "Content-Type", csv), 400, "time_format")
	s.want(s.postAs("/v1/usage?input=log", mapped, "Content-Type", csv), 400, "encoding")
	s.want(s.post("/v1/usage?input=lag", `{"key":"a"}`), 400, "which has log")
	s.want(s.post("/v1/usage", gzipped(`{"key":"a"}`)), 400, "Content-Encoding: gzip")
	s.want(s.postAs("/v1/usage", gzipped(strings.Repeat(`{"key":"a"}`, 99))[:30], "Content-Encoding", "gzip"), 400, "cannot be read")
	if len(s.published) > 0 {
		t.Errorf("%d records were written", len(s.published))
	}
}

func TestAGzippedBodyIsRefusedAsSoonAsItPassesTheLimit(t *testing.T) {
	s := newSite(t)
	// Each member holds 1 MiB, so the limit is passed long before the error.
	members := strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 64)
	r := request(http.MethodPost, "/v1/usage", io.MultiReader(strings.NewReader(members), iotest.ErrReader(errors.New("the whole body was read"))))
	r.Header.Set("Content-Encoding", "gzip")
	s.want(s.do(r), http.StatusRequestEntityTooLarge, "16 MiB")
}
