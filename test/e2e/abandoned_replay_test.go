package e2e

import (
	"testing"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestTheReplayOfATopicThatLeftTheConfigurationCanBeAcknowledged(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Readings, 0, `{"site":"S","time":"2024-01-01","value":7}`)
	c := s.Start()
	c.CatchUp()
	c.Stop()
	// This mark is what a consumer leaves if it stops in the middle of a replay.
	noError(t, s.Redis.Client().HSet(t.Context(), s.Settings["app"]+":#replays", "removed/0", `{"kind":"readings","log":"L","to":5}`).Err())

	finder, err := buckets.Open(t.Context(), s.Redis.Client(), s.Settings["app"])
	noError(t, err)
	expectFinderCaveats := func(want int) {
		t.Helper()
		caveats, err := finder.Caveats(t.Context(), buckets.Query{}, buckets.Aggregation{})
		if err != nil || len(caveats) != want {
			t.Errorf("the Finder has the caveats %v, %v; want %d", caveats, err, want)
		}
	}
	api := s.StartAPI()
	api.Expect("/v1/readings", "caveats.#.code", `["records_lost"]`)
	api.Expect(totals, "caveats", "[]")
	expectFinderCaveats(1)

	acknowledgeLosses(t, s, api)
	api.Expect("/v1/readings", "caveats", "[]")
	expectFinderCaveats(0)
}
