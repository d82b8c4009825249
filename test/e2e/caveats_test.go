package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestAKeyWhoseRowsWereRejectedIsUnknown(t *testing.T) {
	t.Parallel()
	db := testenv.SQLite(t)
	_, err := db.DB.Exec("CREATE TABLE uses (id INTEGER PRIMARY KEY, day TEXT, name TEXT, n TEXT)")
	noError(t, err)
	insert := func(ago int, key, count string) {
		_, err := db.DB.Exec("INSERT INTO uses (day, name, n) VALUES (?, ?, ?)", daysAgo(ago).Format(time.DateOnly), key, count)
		noError(t, err)
	}
	insert(20, "busy", "900")
	insert(20, "dead", "1")
	for ago := 20; ago > 0; ago-- {
		insert(ago, "live", "5")
		if ago <= 13 {
			insert(ago, "busy", "1,200")
		}
	}
	const job = "backfill.jobs.log."
	s := apptest.New(t, job+"kind=usage", job+"dsn="+db.DSN, job+"table=uses", job+"before="+daysAgo(0).Format(time.DateOnly),
		job+"columns.id=id", job+"columns.time=day", job+"columns.key=name", job+"columns.count=n")
	c := s.Start()
	c.CatchUp()
	out, _ := exec.Command(testenv.Build(t, "./cmd/backfill"), "--config", s.ConfigFile()).CombinedOutput()
	if !strings.Contains(string(out), "13 rejected") {
		t.Fatalf("the backfill said: %s", out)
	}
	const report = "/v1/usage/config/report?days=14&sort=key"
	c.Expect(report, "keys.#.[key,state]", `[["busy","unknown"],["dead","unused"],["live","active"]]`)
	c.Expect(report, "caveats.#.code", `["records_rejected"]`)
	c.Expect("/v1/usage/config/totals?key=live", "caveats", "[]")
}

func TestAFinderGivesTheCaveatsOfItsQuery(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Readings, 0, `{"site":"S1","time":"2026-01-01","value":1}`, `{"site":"S1","time":"2026-02-01","value":"1,5"}`,
		`{"site":"S1","time":"2026-03-02","value":3}`, `{"site":"S1","time":"2026-04-02","value":4}`)
	s.Start().CatchUp()
	finder, err := buckets.Open(t.Context(), s.Redis.Client(), s.Settings["app"])
	noError(t, err)
	february := time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		site     string
		from, to time.Time
		agg      string
		want     int
	}{
		{site: "S1", want: 1}, {site: "S2"}, {site: "S1", to: february, agg: "sum"}, {site: "S1", to: february, agg: "delta", want: 1},
		{site: "S1", from: february.AddDate(0, 1, 0), agg: "delta", want: 1}, {site: "S1", from: february.AddDate(0, 2, 0), agg: "delta"},
	} {
		q := buckets.Query{Filter: buckets.Filter{Sites: []string{test.site}}, From: test.from, To: test.to}
		caveats, err := finder.Caveats(t.Context(), q, buckets.Aggregation{Step: "all", Agg: test.agg})
		if err != nil || len(caveats) != test.want || test.want > 0 && caveats[0].Code != "records_rejected" {
			t.Errorf("%+v: got %v, %v", test, caveats, err)
		}
	}
}

func TestAnOperatorCanAcknowledgeALossAndANewOneIsFlaggedAgain(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	reading := func(day int) string { return fmt.Sprintf(`{"site":"S1","time":"2026-01-%02d","value":10}`, day) }
	const sum = "/v1/readings?step=all&agg=sum"
	s.Send(s.Readings, 0, reading(1))
	c := s.Start()
	c.CatchUp()
	loseUnread := func(end int64, records ...string) {
		c.Stop()
		s.Send(s.Readings, 0, records...)
		s.Kafka.DeleteRecords(t, s.Readings, 0, end)
		s.Send(s.Readings, 0, records...) // the producer sends them again
		c = s.Start()
		c.CatchUp()
		c.Expect(sum, "caveats.#.code", `["records_lost"]`)
	}
	loseUnread(3, reading(2), reading(3))

	id := c.Get("/v1/caveats").Get("caveats.0.id").Str
	if message := c.Get(sum).Get("caveats.0.message").Str; !strings.HasSuffix(message, "consumer --acknowledge "+id) {
		t.Errorf("the caveat does not give the command: %s", message)
	}
	expectExit(t, s.StartProcess("--caveats"), 0, id+"  records_lost")
	expectExit(t, s.StartProcess("--acknowledge", id+",0123456789"), 1, `no open caveat has the ID or code "0123456789"`)
	c.Expect(sum, "caveats.#", "1")
	expectExit(t, s.StartProcess("--acknowledge", id), 0, "ended")
	c.Expect(sum, "[series.0.points.0.value,caveats]", "[30,[]]")

	loseUnread(6, reading(4))
	s.Send(s.Readings, 0, `{"site":"S1","time":"2026-01-05","value":"ten"}`)
	c.CatchUp()
	expectExit(t, s.StartProcess("--acknowledge", "records_lost,records_rejected"), 0, "ended")
	expectExit(t, s.StartProcess("--caveats"), 0, "No caveat is open.")
	s.Send(s.Readings, 0, `{"site":"S1","time":"2026-01-05","value":"ten"}`)
	c.Await(sum, "caveats.#.code", `["records_rejected"]`)
}
