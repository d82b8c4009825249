package backfill_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// eraseSite erases a site up to the end of January 2024, as a consumer would.
func (r *rig) eraseSite(site string) {
	r.Helper()
	s, filter := r.store(), readings.Filter{}
	filter[readings.BySite].OneOf = []string{site}
	plan, err := s.PlanErases(r.Context(), filter, time.Date(2024, 2, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	r.must(err)
	s.Erases.Learn(plan.Erases...)
	r.must(s.Erases.Save(r.Context()))
	r.must(s.ApplyErases(r.Context()))
}

func TestAnErasedSeriesIsNeitherLoadedAgainNorReported(t *testing.T) {
	t.Parallel()
	for _, keep := range []string{"latest", "all"} {
		r := sqliteRig(t)
		r.settings.Keep = keep
		r.createKeyed("'kept', '2024-01-01', 1", "'private', '2024-01-01', 2", "'private', '2024-01-02', 'broken'", "'sold', '2024-01-01', 3", "'sold', '2024-03-01', 4")
		r.runToEnd(everyJob)
		r.eraseSite("private")
		r.logs.text.Reset()

		want := backfill.Verdict{Checked: 4, Superseded: 2}
		// This erase comes after the verify has read the rows.
		r.verify(backfill.VerifyOptions{Repair: true, Progress: func(string, int64, float64) { r.eraseSite("sold") }}, want)
		r.verify(prune, want)
		r.run(everyJob, result{Rows: 5, Cursor: 10, Complete: true})
		r.run(backfill.RunOptions{Clear: true}, result{Rows: 5, Cursor: 5, Complete: true})
		r.wantReadings("kept 2024-01-01T00:00:00Z 1", "sold 2024-03-01T00:00:00Z 4")
		rejects, err := r.store().Ledger.Rejects(t.Context())
		r.must(err)
		if text := fmt.Sprint(rejects, r.logs); strings.Contains(text, "private") || strings.Contains(text, "WARN") {
			t.Errorf("the rejections and the log are %s", text)
		}
	}
}

func TestNothingIsClearedOrVerifiedUntilTheErasesAreInRedis(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'kept', '2024-01-01', 1", "2, 'private', '2024-01-01', 2")
	r.runToEnd(everyJob)
	r.settings.EraseTopic, r.job.Retries = "erases", 0
	_, clearErr := r.loader().Run(t.Context(), backfill.RunOptions{Clear: true})
	_, verifyErr := r.loader().Verify(t.Context(), everyRow)
	if !errors.Is(clearErr, erases.ErrMissing) || !errors.Is(verifyErr, erases.ErrMissing) {
		t.Errorf("the clear gives %v, and the verify %v", clearErr, verifyErr)
	}
	r.wantReadings("kept 2024-01-01T00:00:00Z 1", "private 2024-01-01T00:00:00Z 2")
	r.eraseSite("private")
	r.runToEnd(backfill.RunOptions{Clear: true})
	r.wantReadings("kept 2024-01-01T00:00:00Z 1")
}
