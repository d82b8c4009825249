package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// unchangingAnswers are about data that is in every shard and no longer changes,
// so a reply that misses any part of a shard is wrong. There are 40 keys, used
// 3 times each, and 40 series that read 1, 2 and 4 on 1, 2 and 4 January.
var unchangingAnswers = []struct{ path, query, want string }{
	{"/v1/usage", "categories", `["SYSTEM_INFO","config","live"]`},
	{totals, "[total,active,keys.#(count!=3)#]", "[120,40,[]]"},
	{"/v1/usage/config/totals?key=k1&key=k2", "total", "6"},
	{"/v1/usage/config/daily", "days.#(count>0)#.count", "[120]"},
	{"/v1/usage/config/daily?by=key", "days.#(count>0).[count,keys.#]", "[120,40]"},
	{"/v1/usage/config/report", "[total,active,keys.#(count!=3)#]", "[40,40,[]]"},
	{"/v1/usage/SYSTEM_INFO/gauges", "[gauges.#,gauges.#(value!=7)#]", "[40,[]]"},
	{"/v1/series?meter=settled", "series.#", "40"},
	{"/v1/readings?meter=settled", "series.#.points.#.value", fortyTimes("[1,2,4]")},
	{"/v1/readings?meter=settled&step=all&agg=delta&combine=sum", "series.0.points.0.value", "120"},
	{"/v1/readings/latest?meter=settled", "series.#.points.0.value", fortyTimes("4")},
	{"/v1/readings/gaps?meter=settled&from=2026-01-01&to=2026-01-04", "series.#.gaps.#.slots", fortyTimes("[1]")},
	{status, "[rejected.malformed,lost]", "[1,[]]"},
	{"/v1/rejects", "rejects.#.reason", `["malformed"]`},
	{"/v1/backfills", `jobs.#(job=="settled").cursor`, "80"},
}

func fortyTimes(item string) string { return "[" + strings.Repeat(item+",", 39) + item + "]" }

const troubleTables = `
CREATE TABLE reading (id INTEGER PRIMARY KEY, at TEXT, site TEXT, meter TEXT, value INTEGER);
CREATE TABLE use (id INTEGER PRIMARY KEY, at TEXT, category TEXT, name TEXT);
CREATE VIEW n AS WITH RECURSIVE r(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < 1999) SELECT i FROM r;
INSERT INTO reading SELECT NULL, '2026-01-0' || (1 + i / 40), 's' || (i % 40), 'settled', 1 + i / 40 FROM n WHERE i < 80;
INSERT INTO use SELECT NULL, date('now', '-5 days'), 'live', 'old' || (i % 40) FROM n;`

// faultRun keeps the consumer and a backfill working, and keeps querying them, while a test
// breaks Redis.
type faultRun struct {
	*apptest.Stack
	t        *testing.T
	consumer *apptest.Instance
	loading  *testenv.Process
	written  int
	rounds   atomic.Int64 // of all unchangingAnswers
}

func startFaultRun(t *testing.T, settings ...string) *faultRun {
	s := &faultRun{Stack: apptest.NewOn(t, testenv.Kafka(t)), t: t}
	file := filepath.Join(t.TempDir(), "history.db")
	db, err := sql.Open("sqlite", file)
	s.must(err)
	_, err = db.Exec(troubleTables)
	s.must(err)
	s.must(db.Close())
	s.Set(settings...)
	for job, settings := range map[string]string{
		"settled": "table=reading columns.site=site columns.meter=meter columns.value=value",
		"live": "table=use kind=usage columns.category=category columns.key=name page_size=50 max_rows_per_second=400 " +
			"before=" + time.Now().AddDate(0, 0, -2).Format(time.DateOnly),
	} {
		for _, setting := range append(strings.Fields(settings), "columns.time=at", "dsn=sqlite://"+file) {
			s.Set("backfill.jobs." + job + "." + setting)
		}
	}
	s.Set("backfill.memory=64KiB")

	var gauges, readings []string
	for i := range 40 {
		gauges = append(gauges, fmt.Sprintf(`{"category":"SYSTEM_INFO","gauges":{"g%d":7}}`, i))
		readings = append(readings, fmt.Sprintf(`{"site":"s%d","meter":"settled","time":"2026-01-04","value":4}`, i))
	}
	s.Send(s.Usage, 0, uses(120, 40)...)
	s.Send(s.Usage, 1, append(gauges, "not a record")...)
	s.Send(s.Readings, 0, readings...)
	s.write()
	s.consumer = s.Start()
	s.mustBackfill("run", "settled")
	s.consumer.CatchUp()
	for _, a := range unchangingAnswers {
		s.consumer.Expect(a.path, a.query, a.want)
	}
	if t.Failed() {
		t.FailNow()
	}
	return s
}

func (s *faultRun) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *faultRun) backfill(command, job string) *testenv.Process {
	return testenv.Start(s.t, testenv.Build(s.t, "./cmd/backfill"), command, "--job", job, "--config", s.ConfigFile())
}

func (s *faultRun) mustBackfill(command, job string) {
	s.t.Helper()
	if exit := s.backfill(command, job).Wait(); exit != 0 {
		s.t.Fatalf("backfill %s --job %s exited with status %d", command, job, exit)
	}
}

// write sends one more use of 40 keys, and one more reading of 40 series.
func (s *faultRun) write() {
	s.written++
	var usage, readings []string
	for i := range 40 {
		usage = append(usage, fmt.Sprintf(`{"category":"live","key":"new%d"}`, i))
		readings = append(readings, fmt.Sprintf(`{"site":"s%d","meter":"live","time":"2025-01-%02d","value":1}`, i, s.written))
	}
	s.Send(s.Usage, int32(s.written%apptest.Partitions), usage...)
	s.Send(s.Readings, 1, readings...)
}

// begin starts a slow backfill, and repeats the queries of unchangingAnswers until the test
// ends.
func (s *faultRun) begin() {
	s.loading = s.backfill("run", "live")
	ctx, stop := context.WithCancel(context.Background())
	var asking sync.WaitGroup
	asking.Go(func() {
		answered, refused := 0, 0
		for ; ctx.Err() == nil && !s.t.Failed(); s.rounds.Add(1) {
			for _, a := range unchangingAnswers {
				code, body, err := s.consumer.Do(http.MethodGet, a.path, "")
				switch {
				case err == nil && code == http.StatusOK && gjson.Get(body, a.query).Raw == a.want:
					answered++
				case err == nil && code == http.StatusServiceUnavailable && gjson.Get(body, "error.code").Exists():
					refused++
				default:
					s.t.Errorf("GET %s: want a 503, or %s at %s; got %d %v %.2000s", a.path, a.want, a.query, code, err, body)
				}
			}
			time.Sleep(10 * time.Millisecond) // leaves the processor to other tests
		}
		s.t.Logf("%d right answers and %d refusals", answered, refused)
	})
	s.t.Cleanup(func() {
		stop()
		asking.Wait()
	})
}

// awaitQuestions waits until each of those queries has been made once more.
func (s *faultRun) awaitQuestions() {
	enough := s.rounds.Load() + 2
	testenv.Eventually(s.t, func() error {
		if s.rounds.Load() < enough && !s.t.Failed() {
			return fmt.Errorf("only %d rounds of questions", s.rounds.Load())
		}
		return nil
	})
}

// crash kills a master that has applied records which its replica lacks.
func (s *faultRun) crash(pair local.Pair) {
	s.must(pair.CutReplication())
	s.write()
	s.consumer.CatchUp()
	s.consumer.Await("/v1/usage/live/totals?prefix=old", `[active].#(>0)#|#`, "1")
	pair.Master.Kill()
	s.must(pair.AwaitPromotion())
	s.awaitQuestions()
}

// finish checks that everything written during the faults has been counted.
func (s *faultRun) finish() {
	s.write()
	if exit := s.loading.Wait(); exit != 0 && exit != 1 {
		s.t.Errorf("the backfill exited with status %d", exit)
	}
	c := s.consumer
	c.CatchUp()
	s.mustBackfill("run", "live")
	s.mustBackfill("verify", "settled")
	// The failover could have taken a run of any job, so each is flagged until it has run again.
	s.mustBackfill("run", "settled")
	c.Expect("/v1/usage/live/totals?prefix=old", "keys.#.count", fortyTimes("50"))
	c.Expect("/v1/usage/live/totals?prefix=new", "keys.#.count", fortyTimes(fmt.Sprint(s.written)))
	c.Expect("/v1/readings?meter=live", "series.#.points.#", fortyTimes(fmt.Sprint(s.written)))
	for _, a := range unchangingAnswers {
		c.Expect(a.path, a.query, a.want)
	}
	c.Await("/v1/readings?meter=settled", `caveats.#(code!="records_rejected")#`, "[]")
	if rewinds, _, err := c.Metric("tallymeter_rewinds_total"); rewinds == 0 {
		s.t.Errorf("the consumer never went back to what Redis holds: %v", err)
	}
}

func TestRedisClusterThroughReshardingAndFailover(t *testing.T) {
	t.Parallel()
	cluster := testenv.RedisCluster(t, 3, 1)
	s := startFaultRun(t, "redis.mode=cluster", "redis.addrs="+strings.Join(cluster.Addrs, ","))
	s.begin()
	const shard = "{0}"
	pairs, err := cluster.Pairs(shard)
	s.must(err)
	moved, err := local.MoveSlot(shard, pairs[0].Master, pairs[1].Master, 4, func() {
		s.write()
		s.awaitQuestions()
	})
	s.must(err)
	if moved == 0 {
		t.Error("the slot held no keys")
	}
	s.crash(pairs[1])
	s.finish()
}

func TestRedisSentinelThroughFailover(t *testing.T) {
	t.Parallel()
	sentinel := testenv.RedisSentinel(t)
	s := startFaultRun(t, "redis.mode=sentinel", "redis.master_name="+sentinel.MasterName, "redis.addrs="+sentinel.Addrs[0])
	s.begin()
	s.crash(local.Pair{Master: sentinel.Master, Replica: sentinel.Replica})
	s.finish()
}

func TestKeysLostWithAMasterInASlotMoveAreFlagged(t *testing.T) {
	t.Parallel()
	cluster := testenv.RedisCluster(t, 3, 1)
	s := &faultRun{Stack: apptest.NewOn(t, testenv.Kafka(t)), t: t}
	s.Set("redis.mode=cluster", "redis.addrs="+strings.Join(cluster.Addrs, ","))
	s.write()
	c := s.Start()
	c.CatchUp()
	const shard, readings, lost = "{0}", "/v1/readings?meter=live", `caveats.#(code=="records_lost").code`
	pairs, err := cluster.Pairs(shard)
	s.must(err)
	source, target := pairs[0], pairs[1]

	// The target's replica gets the first half of the keys, and never the rest.
	_, err = local.MoveSlot(shard, source.Master, target.Master, 2, sync.OnceFunc(func() { s.must(target.CutReplication()) }))
	s.must(err)
	_, err = cluster.Pairs(shard)
	s.must(err)
	c.Await(readings, "[series.#,caveats]", "[40,[]]")
	target.Master.Kill()
	s.must(target.AwaitPromotion())

	c.Await(readings, lost, `"records_lost"`)
	c.Await("/v1/usage/live/totals", lost, `"records_lost"`)

	// Recover in the way that the caveat's message advises.
	client := cluster.Client()
	testenv.Eventually(t, func() error {
		client.ReloadState(t.Context())
		return client.Eval(t.Context(), "return redis.call('DEL', unpack(redis.call('KEYS', '*' .. KEYS[1] .. '*')))", []string{shard}).Err()
	})
	c.Await(readings, "[series.#.points.#,caveats]", "["+fortyTimes("1")+",[]]")
	c.Await("/v1/usage/live/totals", "[keys.#.count,caveats]", "["+fortyTimes("1")+",[]]")
}
