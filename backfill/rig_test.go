package backfill_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

var (
	everyJob = backfill.RunOptions{}
	everyRow = backfill.VerifyOptions{}
	repair   = backfill.VerifyOptions{Repair: true}
)

func only(job string) backfill.RunOptions { return backfill.RunOptions{Jobs: []string{job}} }

// rig is a database, a Redis, and the job "j" between them.
type rig struct {
	*testing.T
	db       testenv.Database
	redis    *testenv.RedisServer
	client   *redis.Client
	settings backfill.Settings
	config   backfill.Config
	job      backfill.Job
	logs     *logBuffer
}

func onEachDatabase(t *testing.T, test func(*rig)) {
	for _, db := range testenv.Databases(t) {
		t.Run(db.Kind, func(t *testing.T) { test(newRig(t, db)) })
	}
}

func sqliteRig(t *testing.T) *rig { return newRig(t, testenv.SQLite(t)) }

func newRig(t *testing.T, db testenv.Database) *rig {
	r := &rig{T: t, db: db, redis: testenv.Redis(t), settings: backfill.DefaultSettings(), config: backfill.DefaultConfig(), job: backfill.DefaultJob(), logs: &logBuffer{}}
	r.client = r.redis.Client()
	r.settings.Shards, r.settings.BucketSlots = 4, 8
	r.settings.Logger = slog.New(slog.NewTextHandler(r.logs, nil))
	r.config.Jobs = map[string]backfill.Job{}
	r.job.DSN, r.job.Table = db.DSN, "t"
	r.job.Columns = backfill.Columns{ID: "id", Time: "at", Site: "site", Value: "v"}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v\n%s", err, r.logs)
	}
}

// exec runs a statement, in which names are quoted with `.
func (r *rig) exec(statement string) {
	r.Helper()
	if r.db.Kind == "postgres" {
		statement = strings.ReplaceAll(statement, "`", `"`)
	}
	_, err := r.db.DB.Exec(statement)
	r.must(err)
}

// dialect picks the text for the rig's database.
func (r *rig) dialect(sqlite, mysql, postgres string) string {
	return map[string]string{"sqlite": sqlite, "mysql": mysql, "postgres": postgres}[r.db.Kind]
}

// create makes the usual table, whose rows are (id, site, at, v).
func (r *rig) create(rows ...string) {
	r.Helper()
	r.exec("CREATE TABLE t (id BIGINT PRIMARY KEY, site VARCHAR(20), at " + r.dialect("DATETIME", "DATETIME", "TIMESTAMP") + ", v DECIMAL(20,6))")
	r.insert(rows...)
}

func (r *rig) insert(rows ...string) {
	r.Helper()
	for part := range slices.Chunk(rows, 2000) {
		r.exec("INSERT INTO t VALUES (" + strings.Join(part, "), (") + ")")
	}
}

// grid returns rows in day order with the IDs from 1 up, and what they should leave in Redis.
func grid(sites, days int) (rows []string, want []string) {
	for i := range sites * days {
		day := time.Date(2024, 1, 1+i/sites, 0, 0, 0, 0, time.UTC)
		rows = append(rows, fmt.Sprintf("%d, 's%d', '%s', %d", i+1, i%sites, day.Format(time.DateTime), i+1))
		want = append(want, fmt.Sprintf("s%d %s %d", i%sites, day.Format(time.RFC3339), i+1))
	}
	return rows, want
}

// asUsage reads the usual table as uses: site is the key, and v the count.
func (r *rig) asUsage() {
	r.job.Kind, r.job.Before = "usage", "2025-01-01"
	r.job.Columns = backfill.Columns{ID: "id", Time: "at", Key: "site", Count: "v"}
}

func (r *rig) loader() *backfill.Loader {
	r.Helper()
	config := r.config
	config.Jobs = maps.Clone(config.Jobs)
	config.Jobs["j"] = r.job
	l, err := backfill.New(r.client, r.settings, config)
	r.must(err)
	return l
}

// result is a backfill.Result that is short to write. Its Cursor is a number, the
// digits of a number, or nil.
type result struct {
	Rows, Rejected int
	Cursor         any
	Complete       bool
}

// run runs the jobs, and checks the result of the first.
func (r *rig) run(options backfill.RunOptions, want result) {
	r.Helper()
	results, err := r.loader().Run(r.Context(), options)
	r.must(err)
	got := results[0]
	if got.Rows != int64(want.Rows) || got.Rejected != int64(want.Rejected) || fmt.Sprint(got.Cursor) != fmt.Sprint(want.Cursor) || got.Complete != want.Complete {
		r.Fatalf("got %+v, want %+v\n%s", results, want, r.logs)
	}
}

// wantRefusal checks that a run is refused, with a message that holds each text.
func (r *rig) wantRefusal(options backfill.RunOptions, texts ...string) {
	r.Helper()
	_, err := r.loader().Run(r.Context(), options)
	for _, text := range texts {
		if !backfill.IsRefusal(err) || !strings.Contains(err.Error(), text) {
			r.Fatalf("got %v, want a refusal with %q", err, text)
		}
	}
}

// verify verifies the jobs, and checks the counts of the first.
func (r *rig) verify(options backfill.VerifyOptions, want backfill.Verdict) {
	r.Helper()
	verdicts, err := r.loader().Verify(r.Context(), options)
	r.must(err)
	want.Job = verdicts[0].Job
	if verdicts[0] != want {
		r.Fatalf("got %+v, want %+v\n%s", verdicts[0], want, r.logs)
	}
}

// wantReadings compares all readings, each as "site time value" and any further fields.
func (r *rig) wantReadings(want ...string) {
	r.Helper()
	finder, err := buckets.Open(r.Context(), r.client, r.settings.App)
	r.must(err)
	var got []string
	for series, err := range finder.Readings(r.Context(), buckets.Query{}) {
		r.must(err)
		for p, err := range series.Items {
			r.must(err)
			line := fmt.Sprintf("%s %s %v", series.Site, p.Time.UTC().Format(time.RFC3339Nano), p.Value)
			if len(p.Values)+len(p.Attributes) > 0 {
				line += fmt.Sprint(" ", p.Values, p.Attributes)
			}
			got = append(got, line)
		}
	}
	slices.Sort(got)
	want = slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		r.Fatalf("Redis holds %d readings:\n%.2000s\nwant %d:\n%.2000s", len(got), strings.Join(got, "\n"), len(want), strings.Join(want, "\n"))
	}
}

func (r *rig) store() *store.Store {
	slot, err := calendar.ParseSlot(r.settings.Slot)
	r.must(err)
	l, err := format.NewLayout(r.settings.App, format.Settings{
		Shards: r.settings.Shards, Timezone: r.settings.Timezone, Slot: slot, BucketSlots: r.settings.BucketSlots, KeepAll: r.settings.Keep == "all",
	})
	r.must(err)
	return store.New(r.client, l, store.Retention{})
}

// wantUses checks the total of the default category's uses.
func (r *rig) wantUses(want int) {
	r.Helper()
	q := usage.Query{Category: "config", From: calendar.Date(2024, 1, 1), To: calendar.Date(2024, 3, 1), Today: calendar.Date(2024, 3, 1)}
	totals, err := usage.NewReader(r.client, r.store().Layout, 0).Totals(r.Context(), q, 0)
	r.must(err)
	if totals.Total.String() != fmt.Sprint(want) {
		r.Fatalf("%v uses, want %d\n%s", totals.Total, want, r.logs)
	}
}

// stream applies JSON records as the consumer would.
func (r *rig) stream(records ...string) {
	r.Helper()
	s, from := r.store(), &change.Source{Stream: true}
	decoder, err := schema.NewDecoder(schema.Rules{})
	r.must(err)
	batch, now := change.NewBatch(s.Layout, 1<<20), time.Now().UnixMilli()
	for _, record := range records {
		if strings.Contains(record, `"key"`) {
			u, err := decoder.Usage([]byte(record), now, now)
			r.must(err)
			batch.AddUsage(from, u)
		} else {
			reading, err := decoder.Reading([]byte(record), now, now)
			r.must(err)
			batch.AddReading(from, reading)
		}
	}
	r.must(s.Ledger.SaveSettings(r.Context()))
	r.must(s.Flush(r.Context(), batch.Shards(), []ledger.Move{}))
}

func (r *rig) status() jobs.Job {
	r.Helper()
	status, err := jobs.New(r.client, r.store().Layout).Status(r.Context())
	r.must(err)
	return status.Jobs[slices.IndexFunc(status.Jobs, func(j jobs.Job) bool { return j.Job == "j" })]
}

func (r *rig) wantLog(text string) {
	r.Helper()
	if !strings.Contains(r.logs.String(), text) {
		r.Fatalf("the log lacks %q:\n%s", text, r.logs)
	}
}

// dropShard deletes a shard's keys, as the loss of a cluster's node would: in one
// step, or a bucket written meanwhile would outlive its index.
func (r *rig) dropShard(shard int) {
	const script = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 0`
	pattern := strings.NewReplacer("{", `\{`, "}", `\}`).Replace(r.store().Layout.Prefix(shard)) + "*"
	if err := r.client.Eval(r.Context(), script, nil, pattern).Err(); err != nil {
		r.Error(err)
	}
}

// onScripts calls hook around each pipeline of scripts that may write, which begin with a ledger.
func (r *rig) onScripts(hook scriptHook) { r.client.AddHook(hook) }

type scriptHook func(send func() error) error

func (scriptHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (scriptHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (h scriptHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if !strings.HasPrefix(cmds[0].Name(), "eval") || !strings.HasSuffix(fmt.Sprint(cmds[0].Args()[3]), "#ledger") {
			return next(ctx, cmds)
		}
		return h(func() error { return next(ctx, cmds) })
	}
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}
