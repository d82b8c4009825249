package backfill_test

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestUsageThatCouldCountTwiceIsRefused(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', NULL", "3, 'b', '2024-01-02', 100", "4, 'b', '2024-01-02', 1.5", "5, 'b', '2024-02-01', 1000")
		r.asUsage()
		r.job.Before, r.job.EndID = "2024-02-01", big.NewInt(5)
		r.stream(`{"key":"a","time":"2024-01-31T23:59:59Z"}`)
		r.wantRefusal(everyJob, "j.before", "2024-01-31T23:59:59Z", "--force")
		r.wantUses(1)
		force := backfill.RunOptions{Force: true}
		r.run(force, result{Rows: 5, Rejected: 1, Cursor: 5, Complete: true})
		r.run(force, result{Cursor: 5, Complete: true})

		r.wantRefusal(backfill.RunOptions{Force: true, Clear: true}, "--clear", "usage")
		r.wantRefusal(backfill.RunOptions{Force: true, EndID: big.NewInt(3)}, "--end-id", "twice")
		good := r.job
		r.exec("CREATE VIEW other AS SELECT * FROM t")
		for key, change := range map[string]func(){
			"before": func() { r.job.Before = "2024-03-01" }, "where": func() { r.job.Where = "v > 1" },
			"table": func() { r.job.Table = "other" }, "start_id": func() { r.job.StartID = big.NewInt(2) },
			"columns": func() { r.job.Columns.Count = "" }, "timezone": func() { r.job.Timezone = "Asia/Tokyo" },
		} {
			change()
			r.wantRefusal(force, "j."+key+": has changed")
			r.job = good
		}
		r.config.Jobs["renamed"] = good
		r.wantRefusal(backfill.RunOptions{Force: true, Jobs: []string{"renamed"}}, `the job "j" has counted`)
		r.wantUses(103)

		r.insert("6, 'c', '2024-01-03', 10000")
		good.StartID, good.EndID = big.NewInt(6), nil
		r.config.Jobs["renamed"] = good
		r.run(backfill.RunOptions{Force: true, Jobs: []string{"renamed"}}, result{Rows: 1, Cursor: 6, Complete: true})
		r.wantUses(10103)
		if _, err := r.loader().Verify(r.Context(), everyRow); err == nil || !strings.Contains(err.Error(), "for readings jobs") {
			r.Errorf("verify of usage: %v", err)
		}
	})
}

// Whatever is cut short, lost or raced, one last run must leave what a plain model says.
func TestRandomRunsEndLikeTheModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, r := rand.New(rand.NewPCG(seed, 1)), sqliteRig(t)
			r.create()
			r.config.Memory, r.job.PageSize, r.job.Workers = 64<<10, 1+random.IntN(40), 1+random.IntN(4)
			r.job.OverlapRows = random.Int64N(400)
			usage := seed%2 == 1
			if usage {
				r.asUsage()
			}
			keepAll := seed%4 == 2
			if keepAll {
				r.settings.Keep = "all"
			}
			var untilLoss, lostShard atomic.Int64
			r.onScripts(func(send func() error) error {
				err := send()
				if untilLoss.Add(-1) == 0 {
					r.dropShard(int(lostShard.Load()))
				}
				return err
			})

			id, sum, hours, slots := int64(-50), 0, map[string]int{}, map[string]string{}
			for range 6 {
				var rows []string
				for range random.IntN(150) + 1 {
					id += 1 + random.Int64N([]int64{1, 1, 3, 1e12}[random.IntN(4)]+1)*random.Int64N(2)
					site, day, hour, v := random.IntN(60), 1+random.IntN(3)*9, random.IntN(2), random.IntN(1000)
					rows = append(rows, fmt.Sprintf("%d, 's%d', '2024-01-%02d %02d:00:00', %d", id, site, day, hour, v))
					slot := fmt.Sprint(site, day)
					if keepAll {
						slot = fmt.Sprint(site, day, hour)
					}
					if hour >= hours[slot] {
						hours[slot], slots[slot] = hour, fmt.Sprintf("s%d 2024-01-%02dT%02d:00:00Z %d", site, day, hour, v)
					}
					sum += v
				}
				r.insert(rows...)
				untilLoss.Store(random.Int64N(6))
				lostShard.Store(random.Int64N(4))
				ctx, stop := context.WithCancel(t.Context())
				pages := random.IntN(30)
				options := backfill.RunOptions{MaxRows: random.Int64N(300), Progress: func(string, int64, float64) {
					pages--
					if pages == 0 {
						stop()
					}
				}}
				rival, done := r.loader(), make(chan error)
				go func(rows int64) {
					_, err := rival.Run(ctx, backfill.RunOptions{MaxRows: rows})
					done <- err
				}(1 + random.Int64N(50))
				_, err := r.loader().Run(ctx, options)
				r.must(<-done)
				r.must(err)
				stop()
			}
			untilLoss.Store(0)
			_, err := r.loader().Run(t.Context(), everyJob)
			r.must(err)
			if usage {
				r.wantUses(sum)
				return
			}
			var want []string
			for _, reading := range slots {
				want = append(want, reading)
			}
			r.wantReadings(want...)
		})
	}
}

func TestRedisLosesAShardJustAfterTheLastWrite(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(40, 1)
	r.create(rows...)
	r.asUsage()
	var lost atomic.Bool
	r.onScripts(func(send func() error) error {
		err := send()
		if err == nil && !lost.Swap(true) {
			r.dropShard(1)
		}
		return err
	})
	r.run(everyJob, result{Rows: 40, Cursor: 40, Complete: true})
	r.wantUses(40 * 41 / 2)
	r.must(r.client.FlushAll(t.Context()).Err())
	r.run(everyJob, result{Rows: 40, Cursor: 40, Complete: true})
	r.wantUses(40 * 41 / 2)
}

func TestAnOverlapIsNeverLeftHalfWritten(t *testing.T) {
	r := sqliteRig(t)
	r.job.PageSize = 1
	r.create("1, 'a', '2024-01-01', 1", "2, 'b', '2024-01-01', 2", "3, 'a', '2024-01-01', 3")
	r.run(everyJob, result{Rows: 3, Cursor: 3, Complete: true})
	ctx, stop := context.WithCancel(t.Context())
	_, err := r.loader().Run(ctx, backfill.RunOptions{Progress: func(string, int64, float64) { stop() }})
	r.must(err)
	r.wantReadings("a 2024-01-01T00:00:00Z 3", "b 2024-01-01T00:00:00Z 2")

	r.insert("4, 'c', '2024-01-01', 4", "5, 'd', '2024-01-01', 5")
	r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 4, Cursor: 4, Complete: false})
	r.wantReadings("a 2024-01-01T00:00:00Z 3", "b 2024-01-01T00:00:00Z 2", "c 2024-01-01T00:00:00Z 4")
	r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 1, Cursor: 5, Complete: true})
}

func TestARangeLeavesTheCursorAlone(t *testing.T) {
	r := sqliteRig(t)
	rows, want := grid(10, 1)
	r.create(rows...)
	r.run(backfill.RunOptions{StartID: big.NewInt(7), EndID: big.NewInt(8)}, result{Rows: 2, Cursor: nil, Complete: true})
	if last := r.status().LastSuccess; !last.IsZero() {
		t.Errorf("a range made the last success %v, which would hide a missed night", last)
	}
	r.run(backfill.RunOptions{MaxRows: 2}, result{Rows: 2, Cursor: 2, Complete: false})
	r.run(backfill.RunOptions{StartID: big.NewInt(10)}, result{Rows: 1, Cursor: 2, Complete: true})
	r.wantReadings(want[0], want[1], want[6], want[7], want[9])
	r.run(everyJob, result{Rows: 8, Cursor: 10, Complete: true})
	if fields := r.client.HKeys(t.Context(), "tallymeter:{0}:#ledger").Val(); len(fields) != 2 {
		t.Errorf("the ledger has %q, want the settings and one position", fields)
	}
}

func TestAChangedReadingsJobLoadsAgain(t *testing.T) {
	r := sqliteRig(t)
	rows, want := grid(2, 3)
	r.create(rows...)
	r.job.Before, r.job.OverlapRows = "2024-01-02", 0
	r.run(everyJob, result{Rows: 6, Cursor: 6, Complete: true})
	r.wantReadings(want[:2]...)
	r.job.Before = ""
	r.run(everyJob, result{Rows: 6, Cursor: 6, Complete: true})
	r.wantReadings(want...)
}

func TestClearRemovesOnlyBackfilledReadingsAndMustFinish(t *testing.T) {
	r := sqliteRig(t)
	rows, want := grid(30, 10)
	r.create(rows...)
	other := r.job
	r.job.Where, other.Where = "site <> 's0'", "site = 's0'"
	r.config.Jobs["k"] = other
	r.run(everyJob, result{Rows: 290, Cursor: 300, Complete: true})
	r.stream(`{"site":"s1","time":"2024-01-02","value":-1}`)
	r.exec("DELETE FROM t WHERE id > 1")

	clearJ := backfill.RunOptions{Clear: true, Jobs: []string{"j"}}
	r.wantRefusal(clearJ, "--clear", `"k"`)
	delete(r.config.Jobs, "k")
	r.wantRefusal(clearJ, "--clear", `"k"`, "--force")
	want[31] = "s1 2024-01-02T00:00:00Z -1"
	r.wantReadings(want...)

	// A clear that is cut short bars runs until it is repeated.
	ctx, stop := context.WithCancel(t.Context())
	r.onScripts(func(send func() error) error {
		err := send()
		if err == nil {
			stop()
		}
		return err
	})
	clearJ.Force = true
	_, err := r.loader().Run(ctx, clearJ)
	r.must(err)
	if _, err := r.loader().Run(t.Context(), everyJob); err == nil || !strings.Contains(err.Error(), "--clear again") {
		t.Fatalf("a run during a clear gave %v", err)
	}
	r.run(clearJ, result{Cursor: nil, Complete: true})
	r.wantReadings(want[31])
	if keys := r.client.Keys(t.Context(), "*#[rb]:*").Val(); len(keys) != 2 {
		t.Errorf("left are %q, want one bucket and its series' list", keys)
	}
	r.config.Jobs["k"] = other
	r.run(backfill.RunOptions{Jobs: []string{"k"}}, result{Rows: 1, Cursor: 1, Complete: true})
}

func TestARunThatSleptThroughAClearWritesNothingStale(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'b', '2024-01-01', 2")
	cleared := false
	_, err := r.loader().Run(t.Context(), backfill.RunOptions{EndID: big.NewInt(2), Progress: func(string, int64, float64) {
		if !cleared {
			cleared = true
			r.exec("DELETE FROM t WHERE id = 1")
			r.run(backfill.RunOptions{Clear: true}, result{Rows: 1, Cursor: 2, Complete: true})
		}
	}})
	r.must(err)
	r.wantReadings("b 2024-01-01T00:00:00Z 2")
}

func TestASpotCheckFollowsAFailure(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(1, 40)
	r.create(rows[:3]...)
	r.job.Retries = 0
	r.run(everyJob, result{Rows: 3, Cursor: 3, Complete: true})
	r.insert("4, 'new', '2024-01-01', 1")
	r.exec("UPDATE t SET v = 9 WHERE id = 1")
	r.onScripts(func(func() error) error { return fmt.Errorf("no route") })
	if _, err := r.loader().Run(t.Context(), everyJob); err == nil {
		t.Fatal("the run did not fail")
	}
	if job := r.status(); job.Cursor.Int64() != 3 || job.Runs[0].SpotCheck != "3 checked, 0 missing, 1 different" || job.Runs[1].State != "complete" {
		t.Errorf("got %+v", job)
	}
}

func TestLowPowerBeginsDuringARunAndMaxTimeEndsIt(t *testing.T) {
	r := sqliteRig(t)
	rows, _ := grid(100, 3)
	r.create(rows...)
	r.settings.Timezone, r.job.PageSize, r.job.Workers = "Asia/Shanghai", 10, 1
	r.job.LowPower = backfill.LowPower{From: "22:00", To: "07:00", Workers: 1, MaxRowsPerSecond: 1}
	var now atomic.Int64
	now.Store(time.Date(2024, 6, 1, 13, 59, 0, 0, time.UTC).Unix())
	l := r.loader()
	l.SetClock(func() time.Time { return time.Unix(now.Load(), 0) })
	results, err := l.Run(t.Context(), backfill.RunOptions{MaxTime: time.Second, Progress: func(_ string, rows int64, _ float64) {
		if rows == 10 {
			now.Add(60)
		}
	}})
	r.must(err)
	if got := results[0]; got.Complete || got.Rows != 10 || got.Cursor.Int64() != 10 {
		t.Errorf("got %+v, want the first page only", got)
	}
}

func TestScheduleRepeatsAndCounts(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'b', '2024-01-01', 2")
	r.job.Cron, r.job.Repeat = "20 39 16 * * ?", 2
	var days atomic.Int64
	l := r.loader()
	l.SetClock(func() time.Time { return time.Date(2024, 6, int(days.Add(1)), 0, 0, 0, 0, time.UTC) })
	ctx, stop := context.WithCancel(t.Context())
	registry, done := prometheus.NewRegistry(), make(chan error)
	go func() { done <- l.Schedule(ctx, registry) }()
	testenv.Eventually(t, func() error {
		if !strings.Contains(r.logs.String(), "all its scheduled runs") {
			return fmt.Errorf("the log is %s", r.logs)
		}
		return nil
	})
	stop()
	r.must(<-done)
	families, err := registry.Gather()
	r.must(err)
	var got []string
	for _, f := range families {
		got = append(got, fmt.Sprint(f.GetName(), " ", f.Metric[0].Counter.GetValue()+f.Metric[0].Gauge.GetValue()))
	}
	if !slices.Contains(got, "tallymeter_backfill_rows_total 6") || slices.Contains(got, "tallymeter_backfill_last_success_timestamp_seconds 0") || len(r.status().Runs) != 3 {
		t.Errorf("got %q after %+v", got, r.status().Runs)
	}
}

func TestRunClearAndRepairWorkOnRedisCluster(t *testing.T) {
	cluster, r := testenv.RedisCluster(t, 3, 0), sqliteRig(t)
	rows, _ := grid(20, 20)
	r.create(rows...)
	r.config.Jobs["j"] = r.job
	l, err := backfill.New(cluster.Client(), r.settings, r.config)
	r.must(err)
	for _, options := range []backfill.RunOptions{everyJob, {Clear: true, MaxRows: 300}} {
		_, err = l.Run(t.Context(), options)
		r.must(err)
	}
	r.exec("UPDATE t SET v = 0 WHERE id <= 5")
	for _, want := range []backfill.Verdict{{Job: "j", Checked: 400, Missing: 100, Different: 5, Repaired: 105}, {Job: "j", Checked: 400}} {
		if got, err := l.Verify(t.Context(), repair); err != nil || got[0] != want {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
