package e2e

import (
	"net/http"
	"testing"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestDisplacedReadingsAreFlaggedUnlessThatIsWanted(t *testing.T) {
	t.Parallel()
	const sum, sumAndCodes = "/v1/readings?step=all&agg=sum", "[series.0.points.0.value,caveats.#.code]"
	s := apptest.New(t, "readings.keep=latest")
	records := []string{`{"site":"S1","time":"2024-03-08 06:00:00","value":1}`, `{"site":"S1","time":"2024-03-08 18:00:00","value":2}`}
	s.Send(s.Readings, 0, records...)
	c := s.Start()
	c.CatchUp()
	c.Expect(sum, sumAndCodes, "[2,[]]")
	finder, err := buckets.Open(t.Context(), s.Redis.Client(), s.Settings["app"])
	noError(t, err)
	if caveats, err := finder.Caveats(t.Context(), buckets.Query{}, buckets.Aggregation{}); len(caveats) > 0 || err != nil {
		t.Errorf("a Finder has the caveats %q (%v)", caveats, err)
	}
	c.Stop()

	delete(s.Settings, "readings.keep")
	c = s.Start()
	c.Await(sum, sumAndCodes, `[2,["readings_displaced"]]`)
	c.Stop()

	s.Set("readings.keep=all", "readings.bucket_slots=128")
	consumer := testenv.Build(t, "./cmd/consumer")
	if code, output := runProgram(t, consumer, "--config", s.ConfigFile(), "--upgrade"); code != 0 {
		t.Fatal(output)
	}
	s.Send(s.Readings, 0, records...)
	c = s.Start()
	c.CatchUp()
	c.Await(sum, sumAndCodes, `[3,["readings_displaced"]]`)
	if code, output := runProgram(t, consumer, "--config", s.ConfigFile(), "--acknowledge", "readings_displaced"); code != 0 {
		t.Fatal(output)
	}
	c.Expect(sum, sumAndCodes, "[3,[]]")
}

func TestKeepingAllRefusesAClockTimeThatOccursTwiceOrNever(t *testing.T) {
	t.Parallel()
	db := testenv.SQLite(t)
	_, err := db.DB.Exec(`CREATE TABLE reading (id INTEGER PRIMARY KEY, site TEXT, at TEXT, kwh TEXT);
		INSERT INTO reading VALUES (1, 'S1', '2024-10-27 02:30:00', '1'), (2, 'S1', '2024-03-31 02:30:00', '1'), (3, 'S1', '2024-10-27 03:30:00', '1')`)
	noError(t, err)
	s := apptest.New(t, "readings.keep=all", "timezone=Europe/Amsterdam")
	for _, setting := range []string{"dsn=" + db.DSN, "table=reading", "columns.site=site", "columns.time=at", "columns.value=kwh"} {
		s.Set("backfill.jobs.meters." + setting)
	}
	runProgram(t, testenv.Build(t, "./cmd/backfill"), "--config", s.ConfigFile())
	reading := func(at string) string { return `{"site":"S1","time":"` + at + `","value":1}` }
	bad := []string{reading("2024-10-27 02:30:00"), reading("2024-03-31 02:30:00")}
	s.Send(s.Readings, 0, append(bad, reading("2024-10-27T02:30:00+02:00"), reading("2024-10-27T02:30:00+01:00"))...)
	c := s.Start()
	for _, record := range bad {
		expectPost(t, c, "/v1/readings", record, http.StatusBadRequest)
	}
	c.CatchUp()
	c.Expect(status, "rejected.bad_time", "4")
	c.Expect("/v1/readings", "series.0.points.#.time", `["2024-10-27T02:30:00+02:00","2024-10-27T02:30:00+01:00","2024-10-27T03:30:00+01:00"]`)
}
