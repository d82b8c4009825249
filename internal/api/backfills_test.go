package api_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// load records that a job, named for its kind, has come to row 7.
func (s *site) load(kind string, complete bool) {
	s.Helper()
	shards, source := s.Store.Layout.Shards, jobs.Source(kind)
	from, err := s.Store.Ledger.Positions(s.Context(), source)
	s.must(err)
	to := jobs.Position{Cursor: rowid.Signed(7), Complete: complete, Definition: "d"}
	s.must(s.Store.Flush(s.Context(), make([]change.Shard, shards),
		[]ledger.Move{{Source: source, From: from[0], To: slices.Repeat([]string{to.String()}, shards)}}))
	s.must(s.Store.Jobs.Record(s.Context(), kind, kind,
		jobs.Run{Started: s.Now(), State: jobs.Started, Rows: 7, Cursor: to.Cursor.Big()}))
}

func TestAHalfLoadedTableIsACaveat(t *testing.T) {
	s := newSite(t)
	s.use("live", 1, span(0, 29)...)
	s.use("rare", 1, 40)
	for _, step := range []struct {
		kind             string
		complete         bool
		report, readings string
	}{
		{"usage", false, "short_history rare=unknown", "]"},
		{"usage", true, "rare=unused", "]"},
		{"readings", false, "rare=unused", `{"code":"backfill_incomplete"`},
		{"readings", true, "rare=unused", "]"},
	} {
		s.load(step.kind, step.complete)
		if got := s.reportStates("?prefix=rare"); got != step.report {
			t.Errorf("%+v: the report is %s", step, got)
		}
		s.want(s.get("/v1/readings"), http.StatusOK, `"caveats":[`+step.readings)
	}
}

func TestBackfillRunsAsCSV(t *testing.T) {
	s := newSite(t)
	s.load("usage", false)
	s.want(s.get("/v1/backfills?format=csv"), http.StatusOK, "+08:00,,started,7,0,7,,\n")
}
