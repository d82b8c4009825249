package store_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// rig is an app of two shards, whose buckets hold four days.
type rig struct {
	*testing.T
	*store.Store
	Client redis.UniversalClient
}

func newRig(t *testing.T, client redis.UniversalClient) *rig {
	return newRigWith(t, client, format.Settings{Shards: 2, BucketSlots: 4})
}

// newRigWith adds daily slots in UTC to the settings.
func newRigWith(t *testing.T, client redis.UniversalClient, settings format.Settings) *rig {
	r := &rig{T: t, Client: client}
	slot, err := calendar.ParseSlot("1d")
	r.must(err)
	settings.Timezone, settings.Slot = "UTC", slot
	l, err := format.NewLayout(testenv.Name(t), settings)
	r.must(err)
	r.Store = store.New(client, l, store.Retention{})
	r.must(r.Ledger.SaveSettings(t.Context()))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// startConsumer goes on as a consumer with this retention, after its first sweep.
func (r *rig) startConsumer(retention store.Retention) {
	r.Helper()
	r.Store = store.New(r.Client, r.Layout, retention)
	r.SetsRetention = true
	_, err := r.Sweep(r.Context())
	r.must(err)
}

func daysAgo(days int) string { return time.Now().UTC().AddDate(0, 0, -days).Format(time.DateOnly) }

func use(key string, ago int) string { return fmt.Sprintf(`{"key":%q,"time":%q}`, key, daysAgo(ago)) }

func reading(site string, ago int) string {
	return fmt.Sprintf(`{"site":%q,"time":%q,"value":1,"attributes":{"quality":"good"}}`, site, daysAgo(ago))
}

// write flushes records, and moves a source on from wherever it is.
func (r *rig) write(records ...string) {
	r.Helper()
	decoder, err := schema.NewDecoder(schema.Rules{Zone: time.UTC, Earliest: time.Unix(0, 0), MaxFuture: time.Hour, CalendarSlots: true})
	r.must(err)
	batch, source, now := change.NewBatch(r.Layout, 1<<30), &change.Source{Stream: true}, time.Now()
	for _, record := range records {
		if strings.Contains(record, `"site"`) {
			reading, err := decoder.Reading([]byte(record), 0, now.UnixMilli())
			r.must(err)
			batch.AddReading(source, reading)
		} else {
			usage, err := decoder.Usage([]byte(record), 0, now.UnixMilli())
			r.must(err)
			batch.AddUsage(source, usage)
		}
	}
	from, err := r.Ledger.Positions(r.Context(), "source")
	r.must(err)
	to := slices.Repeat([]string{fmt.Sprint(now.UnixNano())}, r.Layout.Shards)
	r.must(r.Flush(r.Context(), batch.Shards(), []ledger.Move{{Source: "source", From: from[0], To: to}}))
}

func (r *rig) source() *caveat.Source { return &caveat.Source{Store: r.Store, Now: time.Now} }

// expectCaveats wants the codes on an answer about readings, between two days that are both included.
func (r *rig) expectCaveats(fromAgo, toAgo int, want ...string) {
	r.Helper()
	causes, err := r.source().Causes(r.Context(), caveat.Readings)
	r.must(err)
	c := r.Layout.Calendar
	today := c.DayOf(time.Now().UnixMilli())
	caveats := causes.Touching(caveat.Question{From: c.DayStart(today - calendar.Day(fromAgo)), To: c.DayStart(today - calendar.Day(toAgo) + 1)}).Caveats()
	if !slices.EqualFunc(caveats, want, func(c caveat.Caveat, code string) bool { return c.Code == code }) {
		r.Errorf("from %d to %d days ago: got %v, want %v", fromAgo, toAgo, caveats, want)
	}
}

func (r *rig) acknowledge(code string) {
	r.Helper()
	_, err := r.source().Acknowledge(r.Context(), []string{code})
	r.must(err)
}
