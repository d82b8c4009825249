package e2e

import (
	"io"
	"log/slog"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestAJobIsFlaggedWhenRedisGoesBackPastItsRun(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	db := testenv.SQLite(t)
	exec := func(statement string) {
		_, err := db.DB.Exec(statement)
		noError(t, err)
	}
	exec("CREATE TABLE r (id INTEGER PRIMARY KEY, site TEXT, at TEXT, v REAL); INSERT INTO r VALUES (1, 'S', '2024-01-01', 1)")
	const meters, log = "backfill.jobs.meters.", "backfill.jobs.log."
	s := apptest.New(t,
		meters+"dsn="+db.DSN, meters+"table=r", meters+"columns.time=at", meters+"columns.site=site", meters+"columns.value=v",
		log+"dsn="+db.DSN, log+"table=r", log+"columns.time=at", log+"columns.key=site", log+"kind=usage", log+"before=2025-01-01")
	runJobs := func() {
		noError(t, app.Backfill{Config: s.Config(), Logger: slog.New(slog.DiscardHandler), Out: io.Discard}.Run(t.Context(), backfill.RunOptions{}))
	}
	const sum, sumAndCodes = "/v1/readings?site=S&step=all&agg=sum", "[series.0.points.0.value,caveats.#.code]"
	c := s.Start()
	runJobs()
	s.Redis.Save()
	exec("INSERT INTO r VALUES (2, 'S', '2024-01-02', 100)")
	runJobs()
	s.Send(s.Readings, 0, `{"site":"X","time":"2024-01-16","value":1}`)
	c.CatchUp()
	c.Await(sum, sumAndCodes, "[101,[]]")

	s.Redis.Stop()
	s.Redis.Start()
	c.CatchUp()
	c.Await(sum, sumAndCodes, `[1,["backfill_incomplete"]]`)
	// The usage job's time had passed before its first run.
	c.Expect("/v1/caveats", `caveats.#(id!="")#.code`, `["backfill_incomplete"]`)
	runJobs()
	c.Expect(sum, sumAndCodes, "[101,[]]")
}
