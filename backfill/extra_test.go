package backfill_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

var (
	findExtra = backfill.VerifyOptions{Extra: true}
	prune     = backfill.VerifyOptions{Prune: true}
)

func (r *rig) wantVerifyRefusal(options backfill.VerifyOptions, text string) {
	r.Helper()
	if _, err := r.loader().Verify(r.Context(), options); !backfill.IsRefusal(err) || !strings.Contains(err.Error(), text) {
		r.Fatalf("got %v, want a refusal with %q", err, text)
	}
}

func TestAReadingWhoseRowIsMarkedBadOrDeletedIsFoundAndPruned(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, site VARCHAR(9), at DATE, v INT, is_bad INT)")
		r.insert("1, 'a', '2024-01-01', 10, 0", "2, 'a', '2024-01-02', 20, 0", "3, 'a', '2024-01-03', 99999, 0", "4, 'b', '2024-01-03', 5, 0")
		r.job.Where = "is_bad = 0"
		r.runToEnd(everyJob)
		r.verify(findExtra, backfill.Verdict{Checked: 4})

		r.exec("UPDATE t SET is_bad = 1 WHERE id = 3")
		r.verify(everyRow, backfill.Verdict{Checked: 3})
		r.verify(findExtra, backfill.Verdict{Checked: 3, Extra: 1})
		r.wantLog(`"a reading is extra" site=a meter="" address="" at=2024-01-03T00:00:00Z`)
		r.exec("DELETE FROM t WHERE id = 4")
		r.verify(prune, backfill.Verdict{Checked: 2, Extra: 2, Pruned: 2})
		r.verify(findExtra, backfill.Verdict{Checked: 2})
		r.wantReadings("a 2024-01-01T00:00:00Z 10", "a 2024-01-02T00:00:00Z 20")
		r.must(r.store().Readings.Find(r.Context(), readings.Filter{}, readings.BySite, "", func(name string) bool {
			if !strings.HasPrefix(name, "a") {
				r.Errorf("the series %q has no readings, and is still listed", name)
			}
			return true
		}))
	})
}

func TestFromAndToKeepTheReadingsOfArchivedRows(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.settings.Timezone = "Asia/Shanghai"
	r.create("1, 'a', '2024-01-01 23:59:59', 1", "2, 'a', '2024-01-02', 2", "3, 'a', '2024-01-03 23:59:59', 3", "4, 'a', '2024-01-04', 4")
	r.runToEnd(everyJob)
	r.exec("DELETE FROM t")
	r.wantVerifyRefusal(backfill.VerifyOptions{From: "2024-01-02"}, "need --extra or --prune")
	r.wantVerifyRefusal(backfill.VerifyOptions{Prune: true, From: "January"}, "--from")
	r.wantVerifyRefusal(backfill.VerifyOptions{Prune: true, From: "2024-01-02", To: "2024-01-01"}, "must be after --from")
	r.verify(backfill.VerifyOptions{Extra: true, To: "2024-01-03 23:59:59"}, backfill.Verdict{Extra: 2})
	r.verify(backfill.VerifyOptions{Prune: true, From: "2024-01-02", To: "2024-01-03"}, backfill.Verdict{Extra: 2, Pruned: 2})
	r.wantReadings("a 2024-01-01T15:59:59Z 1", "a 2024-01-03T16:00:00Z 4")
}

func TestAPruneIsRefusedUnlessEverythingThatHasLoadedReadingsIsRead(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.exec("CREATE TABLE u AS SELECT id, 'b' AS site, at, v FROM t")
	other := r.job
	other.Table = "u"
	r.config.Jobs["k"] = other
	r.runToEnd(everyJob)
	r.verify(prune, backfill.Verdict{Checked: 1})

	r.wantVerifyRefusal(backfill.VerifyOptions{Prune: true, Jobs: []string{"j"}}, `"k" is disabled or not named`)
	delete(r.config.Jobs, "k")
	r.wantVerifyRefusal(findExtra, `"k" is not in this configuration`)
	// The first release kept no list of tables.
	r.must(r.client.Del(t.Context(), "tallymeter:#backfill-tables").Err())
	r.must(r.loader().Forget(t.Context(), "k"))
	r.wantVerifyRefusal(prune, `"k" is not in this configuration`)
	r.config.Jobs["k"] = r.job
	r.wantVerifyRefusal(prune, `"k" once read another table`)
	r.config.Jobs["k"] = other
	r.runToEnd(everyJob)
	r.config.Jobs["k"] = r.job
	r.runToEnd(everyJob)
	r.wantVerifyRefusal(prune, `"k" once read test.db.main.u`)
	r.wantReadings("a 2024-01-01T00:00:00Z 1", "b 2024-01-01T00:00:00Z 1")

	r.runToEnd(backfill.RunOptions{Clear: true})
	r.verify(prune, backfill.Verdict{Checked: 1})
}

// meanwhile calls act once, just before the nth write to a ledger from now on.
func (r *rig) meanwhile(n int, act func()) {
	r.onScripts(func(send func() error) error {
		if n--; n == 0 {
			act()
		}
		return send()
	})
}

func TestAPruneLeavesWhatIsWrittenAfterItHasReadTheRows(t *testing.T) {
	t.Parallel()
	const removal = 2 // the first write sets the prune's token
	start := func() *rig {
		r := sqliteRig(t)
		r.create("1, 'a', '2024-01-01', 1")
		r.runToEnd(everyJob)
		r.exec("DELETE FROM t")
		return r
	}
	r := start()
	r.meanwhile(removal, func() { r.stream(`{"site": "a", "time": "2024-01-01T00:00:00Z", "value": 2}`) })
	r.verify(prune, backfill.Verdict{Extra: 1, Pruned: 1})
	r.wantReadings("a 2024-01-01T00:00:00Z 2")

	r = start()
	r.meanwhile(removal, func() {
		r.insert("2, 'a', '2024-01-01', 1")
		r.runToEnd(everyJob)
	})
	if _, err := r.loader().Verify(t.Context(), prune); !strings.Contains(fmt.Sprint(err), "the prune has stopped") {
		t.Errorf("got %v", err)
	}
	r.wantReadings("a 2024-01-01T00:00:00Z 1")
}

// modelReading is a reading in a model of Redis. Its time is a number of hours.
type modelReading struct {
	site        string
	hour, value int
}

func (m modelReading) time() time.Time { return time.Date(2024, 1, 1, m.hour, 0, 0, 0, time.UTC) }

// modelOf returns what a clean load of the rows gives beside the stream. Of two readings of one
// place the stream's wins, and then the later one.
func modelOf(keepAll bool, rows map[int]modelReading, streamed []modelReading) (want []string) {
	places := map[string]modelReading{}
	for _, source := range [][]modelReading{slices.Collect(maps.Values(rows)), streamed} {
		slices.SortFunc(source, func(a, b modelReading) int { return cmp.Or(a.hour-b.hour, a.value-b.value) })
		for _, m := range source {
			place := fmt.Sprint(m.site, m.hour/24)
			if keepAll {
				place = fmt.Sprint(m.site, m.hour)
			}
			places[place] = m
		}
	}
	for _, m := range places {
		want = append(want, fmt.Sprintf("%s %s %d", m.site, m.time().Format(time.RFC3339), m.value))
	}
	return want
}

func TestAPruneLeavesExactlyTheStreamAndWhatTheRowsAccountFor(t *testing.T) {
	t.Parallel()
	seeds := uint64(2)
	if os.Getenv("TALLYMETER_TEST_LONG") != "" {
		seeds = 50
	}
	for _, app := range []struct {
		keep   string
		format int
		keys   string // the types that the buckets must have when they are pruned
	}{{"latest", 1, "list"}, {"latest", 2, "list string"}, {"all", 2, "list string"}} {
		r := sqliteRig(t)
		r.settings.Keep, r.settings.Format, r.settings.Shards = app.keep, app.format, 2
		r.create()
		for seed := range seeds {
			random := rand.New(rand.NewPCG(seed, 1))
			r.must(r.client.FlushAll(t.Context()).Err())
			r.exec("DELETE FROM t")
			rows, streamed, value := map[int]modelReading{}, []modelReading(nil), 0
			draw := func() modelReading {
				value++
				return modelReading{fmt.Sprintf("s%d-", random.IntN(4)), 8 * random.IntN(60), value}
			}
			// The second round writes into the buckets that the first has sealed.
			for range 2 {
				var inserts, records []string
				for range 80 {
					m := draw()
					if !slices.ContainsFunc(slices.Collect(maps.Values(rows)), func(o modelReading) bool { return o.site == m.site && o.hour == m.hour }) {
						rows[m.value] = m
						inserts = append(inserts, fmt.Sprintf("%d, '%s', '%s', %[1]d", m.value, m.site, m.time().Format(time.DateTime)))
					}
				}
				r.insert(inserts...)
				r.runToEnd(everyJob)
				for range 8 {
					m := draw()
					streamed = append(streamed, m)
					records = append(records, fmt.Sprintf(`{"site": %q, "time": %q, "value": %d}`, m.site, m.time().Format(time.RFC3339), m.value))
				}
				r.stream(records...)
			}
			r.wantReadings(modelOf(app.keep == "all", rows, streamed)...)
			if got := r.bucketTypes(); got != app.keys {
				t.Fatalf("%+v: the buckets are of the types %q", app, got)
			}
			before := modelOf(app.keep == "all", rows, streamed)
			r.exec(fmt.Sprintf("DELETE FROM t WHERE id %% 3 = %d OR site = 's0-'", seed%3))
			maps.DeleteFunc(rows, func(id int, m modelReading) bool { return id%3 == int(seed%3) || m.site == "s0-" })
			after := modelOf(app.keep == "all", rows, streamed)
			gone := int64(len(slices.DeleteFunc(before, func(line string) bool { return slices.Contains(after, line) })))

			// With little memory, the search takes many rounds.
			verdicts, err := r.loader().WithMemory(1000<<(10*(seed%2))).Verify(t.Context(), prune)
			r.must(err)
			if v := verdicts[0]; v.Extra != gone || v.Pruned != gone || v.Missing+v.Different != 0 {
				t.Errorf("%+v, seed %d: got %+v, want %d pruned", app, seed, v, gone)
			}
			r.wantReadings(after...)
		}
	}
}

func (r *rig) bucketTypes() string {
	types := map[string]bool{}
	for _, key := range r.client.Keys(r.Context(), "*:#[rw]:*").Val() {
		types[r.client.Type(r.Context(), key).Val()] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(types)), " ")
}
