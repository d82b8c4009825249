package buckets_test

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

var now = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

// app is data that went in by the real write path, and a Finder on it.
type app struct {
	*buckets.Finder
	t       testing.TB
	client  redis.UniversalClient
	store   *store.Store
	decoder *schema.Decoder
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func settings(zone, slot string, shards, bucketSlots int) format.Settings {
	return format.Settings{Shards: shards, Timezone: zone, Slot: must(calendar.ParseSlot(slot)), BucketSlots: bucketSlots}
}

func keepingAll(s format.Settings) format.Settings {
	s.KeepAll = true
	return s
}

// newAppKeepingAll returns an app with daily slots.
func newAppKeepingAll(t testing.TB, zone string) *app {
	return newAppOn(t, testenv.Redis(t).Client(), keepingAll(settings(zone, "1d", 4, 128)))
}

func newApp(t testing.TB, zone, slot string) *app {
	return newAppOn(t, testenv.Redis(t).Client(), settings(zone, slot, 4, 128))
}

func newAppOn(t testing.TB, client redis.UniversalClient, s format.Settings) *app {
	t.Helper()
	l := must(format.NewLayout(testenv.Name(t), s))
	a := &app{t: t, client: client, store: store.New(client, l, store.Retention{})}
	a.decoder = must(schema.NewDecoder(schema.Rules{
		Zone: l.Calendar.Zone(), Earliest: time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC), MaxFuture: 24 * time.Hour,
		CalendarSlots: s.Slot.IsCalendar() && !s.KeepAll,
	}))
	if err := a.store.Ledger.SaveSettings(t.Context()); err != nil {
		t.Fatal(err)
	}
	a.Finder = must(buckets.Open(t.Context(), client, l.App))
	return a
}

func (a *app) write(records ...string) { a.writeAll(slices.Values(records)) }

func (a *app) writeAll(records iter.Seq[string]) { a.writeFrom(true, records) }

// writeFrom writes one batch, as the stream does or as a backfill does.
func (a *app) writeFrom(stream bool, records iter.Seq[string]) {
	a.t.Helper()
	batch := change.NewBatch(a.store.Layout, 1<<40)
	for record := range records {
		r, err := a.decoder.Reading([]byte(record), 0, now.UnixMilli())
		if err != nil {
			a.t.Fatalf("%s: %v", record, err)
		}
		batch.AddReading(&change.Source{Stream: stream}, r)
	}
	a.check(a.store.Flush(a.t.Context(), batch.Shards(), nil))
}

func (a *app) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

// seal seals every bucket.
func (a *app) seal() {
	a.t.Helper()
	a.check(a.store.Seal(a.t.Context(), time.Now().AddDate(50, 0, 0)))
}

// record spells a reading. content is the rest of its JSON object.
func record(s buckets.Series, when, content string) string {
	quote := func(text string) []byte { return must(json.Marshal(text)) }
	return fmt.Sprintf(`{"site":%s,"meter":%s,"address":%s,"time":%q,%s}`, quote(s.Site), quote(s.Meter), quote(s.Address), when, content)
}

// daily spells values for consecutive days from 1 January 2026.
func daily(s buckets.Series, values string) (records []string) {
	for i, value := range strings.Fields(values) {
		records = append(records, record(s, calendar.Date(2026, 1, 1+i).String(), `"value":`+value))
	}
	return records
}

func (a *app) at(text string) time.Time { return must(schema.ParseTime(text, a.Zone())) }

func collect[T any](t testing.TB, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, item)
	}
	return all
}

// items returns the items of all series, in order.
func items[T any](t testing.TB, results iter.Seq2[buckets.Result[T], error]) (all []T) {
	t.Helper()
	for result, err := range results {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, collect(t, result.Items)...)
	}
	return all
}

// firstError drains an answer.
func firstError[T any](results iter.Seq2[buckets.Result[T], error]) error {
	for result, err := range results {
		if err != nil {
			return err
		}
		for _, err := range result.Items {
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func spell[T any](all []T, one func(T) string) string {
	texts := make([]string, len(all))
	for i, item := range all {
		texts[i] = one(item)
	}
	return strings.Join(texts, "; ")
}

func pointText(p buckets.Point) string {
	return p.Time.Format(time.RFC3339Nano) + " " + p.Value.String()
}

func countedText(p buckets.Period) string { return fmt.Sprintf("%s of %d", p.Value, p.Count) }

func expect(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}
