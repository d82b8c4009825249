package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// sitesValuesAndCodes picks these from the answer of /v1/readings.
const sitesValuesAndCodes = "[series.#.site,series.#.points.#.value,caveats.#.code]"

func withEraseTopic(t *testing.T, settings ...string) (s *apptest.Stack, topic string) {
	s = apptest.New(t, settings...)
	topic = s.Kafka.CreateTopic(t, 1, "retention.ms=-1")
	s.Set("readings.erase_topic=" + topic)
	return s, topic
}

func customerReading(site, at string, value any) string {
	return fmt.Sprintf(`{"address":"%s Lane 7","site":%q,"time":%q,"value":%v}`, site, site, at, value)
}

func expectErase(t *testing.T, c *apptest.Instance, filter string, wantStatus int, wantText string) gjson.Result {
	t.Helper()
	status, reply, err := c.Do(http.MethodDelete, "/v1/series?"+filter, "")
	if status != wantStatus || !strings.Contains(reply, wantText) {
		t.Fatalf("erasing %q: got %d %s (%v), want %d with %q", filter, status, reply, err, wantStatus, wantText)
	}
	return gjson.Parse(reply)
}

func expectNotInRedis(t *testing.T, s *apptest.Stack, name string) {
	t.Helper()
	for line := range strings.Lines(dump(t, s.Redis.Client())) {
		if strings.Contains(line, name) {
			t.Fatalf("%q is still in %s", name, line)
		}
	}
}

func TestAnErasedCustomerStaysErased(t *testing.T) {
	t.Parallel()
	s, _ := withEraseTopic(t, "readings.keep=all")
	db, file := testenv.SQLite(t), filepath.Join(t.TempDir(), "export.csv")
	_, err := db.DB.Exec(`CREATE TABLE reading (site TEXT NOT NULL, at TEXT NOT NULL, kwh TEXT, PRIMARY KEY (site, at));
		INSERT INTO reading VALUES ('Jansen', '2024-01-01', '1'), ('Jansen', '2024-01-02', 'Jansen'), ('Bakker', '2024-01-01', '1')`)
	noError(t, err)
	noError(t, os.WriteFile(file, []byte("site,time,value\nJansen,2023-01-01,5\nBakker,2023-01-01,5\n"), 0o600))
	for _, setting := range []string{"dsn=" + db.DSN, "table=reading", "columns.id=[site, at]", "columns.site=site", "columns.time=at", "columns.value=kwh"} {
		s.Set("backfill.jobs.table." + setting)
	}
	for _, setting := range []string{"file=" + file, "columns.site=site", "columns.time=time", "columns.value=value"} {
		s.Set("backfill.jobs.export." + setting)
	}
	backfill := func(args ...string) (int, string) {
		return runProgram(t, testenv.Build(t, "./cmd/backfill"), append(args, "--config", s.ConfigFile())...)
	}
	s.Send(s.Readings, 0, customerReading("Jansen", "2025-03-08", 2), customerReading("Smit", "2025-03-08", 3))
	s.Send(s.Readings, 1, customerReading("Jansen", "2025-03-08 06:00:00", 2), customerReading("Jansen", "2025-03-09", `"Jansen"`))
	s.Send(s.Readings, 2, customerReading("Jansen", "Jansen", 2), `{"site":"Jansen","time":"2025-03-10","value":1,`)
	c, rival := s.Start(), s.Start()
	c.CatchUp()
	expectBackfill(t, s)
	c.Expect("/v1/status", "rejected|@values", "[1,2,1]")

	expectErase(t, c, "site=Jansen", http.StatusAccepted, `"series":2,"later":0`)
	expectOthersOnly := func() {
		t.Helper()
		rival.CatchUp()
		expectNotInRedis(t, s, "Jansen")
		rival.Await("/v1/readings", sitesValuesAndCodes, `[["Bakker","Smit"],[[5,1],[3]],[]]`)
		if code, output := backfill("verify"); code != 0 {
			t.Errorf("verify exits with %d: %s", code, output)
		}
	}
	expectOthersOnly()

	c.Stop()
	rival.Stop()
	noError(t, s.Redis.Client().FlushAll(t.Context()).Err())
	s.Set("backfill.jobs.table.retries=0", "backfill.jobs.export.retries=0")
	if code, output := backfill(); code == 0 || !strings.Contains(output, "readings.erase_topic") {
		t.Errorf("a backfill before any consumer exits with %d: %s", code, output)
	}
	rival = s.Start()
	rival.CatchUp()
	expectBackfill(t, s)
	expectOthersOnly()

	s.Send(s.Readings, 1, customerReading("Jansen", time.Now().Add(time.Second).Format(time.RFC3339Nano), 9))
	rival.Await("/v1/readings?site=Jansen", sitesValuesAndCodes, `[["Jansen"],[[9]],[]]`)
}

func TestAnEraseThatNoConsumerHasAppliedIsFlagged(t *testing.T) {
	t.Parallel()
	s, topic := withEraseTopic(t)
	s.Send(s.Readings, 0, customerReading("Jansen", "2025-03-08", 2))
	c := s.Start()
	c.CatchUp()
	c.Stop()
	reader := s.StartAPI()
	reader.Await("/v1/readings", sitesValuesAndCodes, `[["Jansen"],[[2]],[]]`)
	expectErase(t, reader, "address_prefix=Jansen", http.StatusAccepted, `"series":1`)
	reader.Expect("/v1/readings", sitesValuesAndCodes, `[["Jansen"],[[2]],["lagging"]]`)
	reader.Expect("/v1/status", "caught_up", "false")
	c = s.Start()
	reader.Await("/v1/readings", sitesValuesAndCodes, `[[],[],[]]`)

	// A running consumer remembers the erase, even if both Kafka and Redis lose it.
	s.Kafka.DeleteRecords(t, topic, 0, 1)
	noError(t, s.Redis.Client().FlushAll(t.Context()).Err())
	c.CatchUp()
	c.Await("/v1/readings", sitesValuesAndCodes, `[[],[],[]]`)
	expectNotInRedis(t, s, "Jansen")

	c.Stop()
	reader.Stop()
	noError(t, s.Redis.Client().FlushAll(t.Context()).Err())
	s.Start().Await("/v1/readings", sitesValuesAndCodes, `[["Jansen"],[[2]],["records_lost"]]`)
}

func TestAnEraseThatIsUnclearOrWouldNotLastIsRefused(t *testing.T) {
	t.Parallel()
	s, _ := withEraseTopic(t)
	s.Send(s.Readings, 0, customerReading("Jansen", "2025-03-08", 2))
	c := s.Start()
	c.CatchUp()
	for _, filter := range []string{"", "site=", "meter=", "site_prefix=", "site=&meter=m", "site=Jansen&to=2024-01-01", "sight=Jansen"} {
		expectErase(t, c, filter, http.StatusBadRequest, "")
	}
	s.Set("readings.erase_topic=" + s.Kafka.CreateTopic(t, 1, "retention.ms=86400000"))
	expectErase(t, s.StartAPI(), "site=Jansen", http.StatusBadRequest, "retention.ms")
	delete(s.Settings, "readings.erase_topic")
	expectErase(t, s.StartAPI(), "site=Jansen", http.StatusBadRequest, "readings.erase_topic is not set")
	c.Expect("/v1/readings", sitesValuesAndCodes, `[["Jansen"],[[2]],[]]`)

	old, _ := withEraseTopic(t, "redis.format=1")
	c = old.Start()
	c.CatchUp()
	expectErase(t, c, "site=Jansen", http.StatusBadRequest, "--upgrade")
}
