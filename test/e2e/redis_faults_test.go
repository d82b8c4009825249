package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func awaitAtLeast(t *testing.T, c *apptest.Instance, least float64, metric string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if sum, _, err := c.Metric(metric); sum < least {
			return fmt.Errorf("%s is %v, want %v or more: %w", metric, sum, least, err)
		}
		return nil
	})
}

func TestALostReplyCountsOnce(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	link := testenv.Proxy(t, s.Redis.Addr)
	s.Set("redis.addrs=" + link.Addr())
	c := s.Start()
	s.Send(s.Usage, 0, uses(20, 20)...)
	awaitUsesPerKey(c, 20, 1)

	dropped := link.DropReply(func(request []byte) bool { return bytes.Contains(request, []byte("\r\nk7\r\n")) })
	s.Send(s.Usage, 0, uses(100, 20)...)
	<-dropped
	awaitUsesPerKey(c, 20, 6)
	awaitAtLeast(t, c, 1, "tallymeter_rewinds_total")
	c.AwaitMetric(120, "tallymeter_records_total")
}

// distinctPositions counts the places at which the shards are in a partition.
func distinctPositions(t *testing.T, s *apptest.Stack, source string) int {
	t.Helper()
	cfg := s.Config()
	cfg.Redis.Addrs = []string{s.Redis.Addr}
	store, err := app.NewStore(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	positions, err := store.Ledger.Positions(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	distinct := map[string]bool{}
	for _, p := range positions[0] {
		distinct[p] = true
	}
	return len(distinct)
}

func TestAKillBetweenShardsCountsOnce(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "redis.shards=128", "kafka.session_timeout=2s")
	link := testenv.Proxy(t, s.Redis.Addr)
	s.Set("redis.addrs=" + link.Addr())
	first := s.StartProcess()
	s.Send(s.Usage, 0, uses(500, 500)...)
	awaitUsesPerKey(first, 500, 1)

	link.Delay(100 * time.Millisecond) // a flush now takes eight slow rounds
	s.Send(s.Usage, 0, uses(1000, 500)...)
	testenv.Eventually(t, func() error {
		if distinctPositions(t, s, s.Usage+"/0") == 1 {
			return errors.New("no flush is under way")
		}
		return nil
	})
	first.Process.Kill()
	link.Refuse(true)
	if distinctPositions(t, s, s.Usage+"/0") == 1 {
		t.Fatal("the kill came too late to split a flush")
	}

	s.Set("redis.addrs=" + s.Redis.Addr)
	s.Send(s.Usage, 0, uses(500, 500)...)
	awaitUsesPerKey(s.StartProcess(), 500, 4)
}

func TestAPausedOwnerCountsNothingTwice(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "batch.max_wait=1m", "kafka.session_timeout=2s")
	first := s.StartProcess()
	// The unknown field is logged when the last record enters the batch.
	s.Send(s.Usage, 0, append(uses(99, 100), `{"key":"k99","last":true}`)...)
	first.AwaitLog("field=last")
	first.Process.Signal(syscall.SIGSTOP)

	s.Set("batch.max_wait=20ms")
	second := s.StartProcess()
	s.Send(s.Usage, 0, uses(100, 100)...)
	awaitUsesPerKey(second, 100, 2)

	first.Process.Signal(syscall.SIGCONT)
	first.AwaitLog("is not the one this batch started from")
	first.Stop()
	s.Send(s.Usage, 0, uses(100, 100)...)
	awaitUsesPerKey(second, 100, 3)
}

func TestRecordsAreReplayedWhenRedisGoesBackInTime(t *testing.T) {
	t.Parallel()
	for name, rollBack := range map[string]func(*testing.T, *apptest.Stack){
		"FLUSHALL": func(t *testing.T, s *apptest.Stack) {
			if err := s.Redis.Client().FlushAll(t.Context()).Err(); err != nil {
				t.Fatal(err)
			}
		},
		"snapshot": func(_ *testing.T, s *apptest.Stack) { s.Redis.Stop(); s.Redis.Start() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := apptest.New(t)
			c := s.Start()
			s.Send(s.Usage, 0, uses(50, 10)...)
			awaitUsesPerKey(c, 10, 5)
			if name == "snapshot" {
				s.Redis.Save()
			}
			s.Send(s.Usage, 1, uses(50, 10)...)
			s.Send(s.Readings, 2, `{"site":"s","time":"2024-01-01","value":1}`, `{}`)
			awaitUsesPerKey(c, 10, 10)

			rollBack(t, s)
			awaitAtLeast(t, c, 1, "tallymeter_rewinds_total")
			awaitUsesPerKey(c, 10, 10)
			c.Expect("/v1/readings", "series.0.points.#.value", "[1]")
			c.Expect(status, "[lost,rejected.missing_field]", "[[],1]")
		})
	}
}

func TestAForeignKeyStopsItsShardWhole(t *testing.T) {
	t.Parallel()
	today := time.Now().UTC().Format(time.DateOnly)
	for _, suffix := range []string{today + ":config", "#last:config", "#days:config", "#ledger", "#tallies", "#addresses", "#b:s\x00\x00", "#r:s\x00\x00:154"} {
		t.Run(strings.ReplaceAll(suffix, "\x00", ""), func(t *testing.T) {
			t.Parallel()
			s := apptest.New(t, "redis.shards=1", "usage.retention_days=0")
			redis, prefix := s.Redis.Client(), s.Settings["app"]+":"
			redis.Set(t.Context(), prefix+suffix, "foreign", 0)
			for range 3 {
				s.Send(s.Usage, 0, `{"key":"k0","time":"`+today+`"}`)
			}
			s.Send(s.Readings, 0, `{"site":"s","time":"2024-01-01","value":1}`)
			c := s.Start()
			c.AwaitLog("holds something that Tallymeter did not write")
			c.AwaitLog(prefix + strings.Split(suffix, "\x00")[0])

			// The flush that met the foreign key has written nothing, whichever kind of record
			// it held.
			traces := []string{today + ":config", "#last:config", "#days:config", "#categories"}
			if suffix == "#addresses" || strings.Contains(suffix, "\x00") {
				traces = []string{"#sites", "#b:s\x00\x00", "#r:s\x00\x00:154"}
			}
			for _, trace := range traces {
				if trace != suffix && redis.Exists(t.Context(), prefix+trace).Val() != 0 {
					t.Errorf("%q was written", trace)
				}
			}
			redis.Del(t.Context(), prefix+suffix)
			awaitUsesPerKey(c, 1, 3)
			c.Expect("/v1/readings", "series.0.points.#.value", "[1]")
		})
	}
}

func TestNothingIsLostWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	link := testenv.Proxy(t, s.Redis.Addr)
	s.Set("redis.addrs=" + link.Addr())
	c := s.Start()
	s.Send(s.Usage, 0, uses(10, 10)...)
	awaitUsesPerKey(c, 10, 1)
	c.AwaitMetric(0, "tallymeter_consumer_lag_seconds")

	link.Refuse(true)
	for round := 1; round <= 3; round++ {
		s.Send(s.Usage, 0, uses(100, 10)...)
		c.AwaitMetric(float64(100*round), "tallymeter_consumer_lag_records")
	}
	c.AwaitLog("waiting for Redis")
	awaitAtLeast(t, c, 1, "tallymeter_consumer_lag_seconds")
	for path, want := range map[string]int{totals: 503, status: 503, "/v1/readings": 503, "/readyz": 503, "/healthz": 200} {
		if got, body, err := c.Do(http.MethodGet, path, ""); got != want {
			t.Errorf("GET %s: %d %s %v", path, got, body, err)
		}
	}
	link.Refuse(false)
	awaitUsesPerKey(c, 10, 31)
	c.AwaitMetric(0, "tallymeter_consumer_lag_records")
}

func TestNothingIsLostWhileRedisIsOutOfMemory(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	s := apptest.New(t)
	c := s.Start()
	s.Send(s.Usage, 0, uses(10, 10)...)
	awaitUsesPerKey(c, 10, 1)

	redis := s.Redis.Client()
	redis.ConfigSet(t.Context(), "maxmemory", "1")
	s.Send(s.Usage, 0, uses(100, 10)...)
	c.AwaitLog("OOM")
	c.Expect(totals, "total", "10")
	c.AwaitMetric(100, "tallymeter_consumer_lag_records")
	redis.ConfigSet(t.Context(), "maxmemory", "0")
	awaitUsesPerKey(c, 10, 11)
}

func TestOldReadingsExpireAndLeaveTheIndexes(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "readings.bucket_slots=4")
	reading := func(site string, ago int) string {
		return fmt.Sprintf(`{"site":%q,"time":%q,"value":%d}`, site, time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly), ago)
	}
	s.Send(s.Readings, 0, reading("gone", 100), reading("kept", 100), reading("kept", 1))
	c := s.Start()
	c.CatchUp()
	c.Expect("/v1/readings", "series.#.points.#.value", "[[100],[100,1]]")
	c.Stop()

	s.Set("readings.retention_days=30")
	s.Send(s.Readings, 0, reading("late", 40))
	c = s.Start()
	c.Await("/v1/series", "series.#.site", `["kept"]`)
	c.Await("/v1/readings?meter=", "series.#.points.#.value", "[[1]]")
	c.Await(status, "rejected.expired", "1")
	c.Expect("/v1/readings", `caveats.#(code=="range_cut").code`, `"range_cut"`)

	redis := s.Redis.Client()
	awaitTTL := func(ok func(time.Duration) bool) {
		testenv.Eventually(t, func() error {
			keys := redis.Keys(t.Context(), "*#r:*").Val()
			if len(keys) != 1 || !ok(redis.TTL(t.Context(), keys[0]).Val()) {
				return fmt.Errorf("the buckets %q are not as expected", keys)
			}
			return nil
		})
	}
	awaitTTL(func(ttl time.Duration) bool { return ttl > 29*24*time.Hour && ttl < 36*24*time.Hour })
	c.Stop()
	s.Set("readings.retention_days=0")
	s.Start()
	awaitTTL(func(ttl time.Duration) bool { return ttl == -1 })
}

func TestRetriesRepeatNoDeadLetterAndNoLoss(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "redis.shards=1")
	letters := s.Kafka.CreateTopic(t, 1)
	s.Set("kafka.dead_letter_topic=" + letters)
	c := s.Start()
	s.Send(s.Usage, 0, uses(10, 1)...)
	awaitUsesPerKey(c, 1, 10)
	s.Kafka.DeleteRecords(t, s.Usage, 0, 4)

	// Redis forgets everything, and then refuses each flush.
	redis, foreign := s.Redis.Client(), s.Settings["app"]+":#last:config"
	forget := redis.TxPipeline()
	forget.FlushAll(t.Context())
	forget.Set(t.Context(), foreign, "foreign", 0)
	if _, err := forget.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.Send(s.Usage, 0, "bad")
	awaitAtLeast(t, c, 4, "tallymeter_flush_errors_total")
	c.AwaitMetric(11, "tallymeter_consumer_lag_records")
	redis.Del(t.Context(), foreign)
	awaitUsesPerKey(c, 1, 6)
	c.AwaitMetric(4, "tallymeter_lost_records_total")
	c.AwaitMetric(1, "tallymeter_dead_letters_total")
}

func TestABackfillFollowsTheRetentionThatTheConsumerStored(t *testing.T) {
	t.Parallel()
	day := func(ago int) string { return time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) }
	s := apptest.New(t, "usage.retention_days=0")
	s.Send(s.Usage, 0, `{"key":"a","count":1008,"time":"`+day(60)+`"}`)
	c := s.Start()
	c.CatchUp()

	db := testenv.SQLite(t)
	_, err := db.DB.Exec("CREATE TABLE old (id INTEGER PRIMARY KEY, at TEXT, name TEXT, n INTEGER); INSERT INTO old VALUES (1, '" + day(60) + "', 'a', 1)")
	noError(t, err)
	for job, settings := range map[string]string{
		"uses":   "kind=usage columns.key=name before=" + day(59),
		"meters": "columns.site=name columns.value=n",
	} {
		for _, setting := range append(strings.Fields(settings), "table=old", "columns.time=at", "dsn="+db.DSN) {
			s.Set("backfill.jobs." + job + "." + setting)
		}
	}
	s.Set("usage.retention_days=30", "readings.retention_days=30")
	noError(t, app.Backfill{Config: s.Config(), Out: t.Output(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}.
		Run(t.Context(), backfill.RunOptions{Force: true}))
	for _, instance := range []*apptest.Instance{c, s.StartAPI()} {
		instance.Await(totals+"&from="+day(61)+"&to="+day(0), "[total,caveats]", "[1009,[]]")
		instance.Await("/v1/readings", "[series.0.points.#.value,caveats]", "[[1],[]]")
	}
}

func TestARangeThatLacksExpiredCountsIsFlagged(t *testing.T) {
	t.Parallel()
	day := func(ago int) string { return time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) }
	s := apptest.New(t)
	s.Send(s.Usage, 0, `{"key":"a","time":"`+day(53)+`"}`, `{"key":"a","time":"`+day(27)+`"}`)
	c := s.Start()
	c.CatchUp()
	c.Expect(totals+"&from="+day(55)+"&to="+day(26), "[total,caveats.#.code]", `[1,["range_cut"]]`)
	c.Expect(totals+"&from="+day(50)+"&to="+day(26), "[total,caveats]", `[1,[]]`)
}
