package api

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/meters"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

// billingRig is a meterRig that keeps all readings, and is configured by a file as a user's app is.
// Its clock stands at noon on 20 December 2026.
type billingRig struct {
	*meterRig
	catalogFile string
	now         func() time.Time
}

func newBillingRig(t testing.TB) *billingRig { return billingRigOn(newMeterRigKeeping(t, 4, true)) }

func billingRigOn(base *meterRig) *billingRig {
	r := &billingRig{meterRig: base, catalogFile: filepath.Join(base.t.TempDir(), "meters.csv")}
	now := r.at("2026-12-20 12:00:00")
	r.now = func() time.Time { return now }
	r.configure("{}")
	return r
}

// withCatalog is the line of a configuration that reads the file which saveCatalog writes.
const withCatalog = "\ncatalog: {file: '${CATALOG}', refresh: 20ms}\n"

// configure starts the API again, with some YAML as the section readings.
func (r *billingRig) configure(readings string) {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "app.yaml")
	r.check(os.WriteFile(path, []byte("readings:\n  "+strings.ReplaceAll(readings, "\n", "\n  ")), 0o600))
	cfg, err := config.Load(path, []string{"CATALOG=" + r.catalogFile})
	r.check(err)
	source, err := meters.Open(cfg.Readings.Meters(), r.store.Layout.Calendar, nil)
	r.check(err)
	var running sync.WaitGroup
	running.Go(func() { source.Run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
	r.handler, err = New(Options{Config: cfg.HTTP, Logger: slog.New(slog.DiscardHandler), Options: query.Options{
		Store: r.store, Progress: r, ReadingTopics: []string{"readings"}, Meters: source, Now: func() time.Time { return r.now() },
	}})
	r.check(err)
}

// saveCatalog replaces the file in one step. It is dated back, so that it counts as settled.
func (r *billingRig) saveCatalog(text string) {
	draft, saved := r.catalogFile+".new", time.Now().Add(-time.Hour)
	r.check(os.WriteFile(draft, []byte(text), 0o600))
	r.check(os.Chtimes(draft, saved, saved))
	r.check(os.Rename(draft, r.catalogFile))
}

func (r *billingRig) at(local string) time.Time {
	t, err := schema.ParseTime(local, r.store.Layout.Calendar.Zone())
	r.check(err)
	return t
}

const oneDay = 24 * time.Hour

// report stores values, separated by spaces, for a series that is spelled "site/meter/address".
// They follow each other by a fixed length of time, or by calendar days if that is oneDay.
func (r *billingRig) report(series, first string, every time.Duration, values string) {
	name, t := strings.SplitN(series+"//", "/", 4), r.at(first)
	r.flush(func(add func(*schema.Reading)) {
		for text := range strings.FieldsSeq(values) {
			value, err := schema.ParseDecimal(text)
			r.check(err)
			add(&schema.Reading{Site: []byte(name[0]), Meter: []byte(name[1]), Address: []byte(name[2]), Time: t.UnixMilli(), Value: value, HasValue: true})
			if every == oneDay {
				t = t.AddDate(0, 0, 1)
			} else {
				t = t.Add(every)
			}
		}
	})
}

// rising returns so many values for report.
func rising(first, step, count int) string {
	var values []string
	for i := range count {
		values = append(values, fmt.Sprint(first+i*step))
	}
	return strings.Join(values, " ")
}

// reject stores what the consumer stores of a reading whose value is no number.
func (r *billingRig) reject(site, meter, date string) {
	batch, from := change.NewBatch(r.store.Layout, 1<<20), &change.Source{Stream: true}
	day := r.at(date)
	about := schema.Subject{IsReading: true, Site: site, Meter: meter, From: day.UnixMilli(), Until: day.AddDate(0, 0, 1).UnixMilli() - 1}
	batch.Count(from, change.Tally{Reason: schema.ReasonBadValue}, 1)
	batch.AddOmission(from, "readings", schema.ReasonBadValue, about, 1)
	r.check(r.store.Flush(r.t.Context(), batch.Shards(), nil))
}

type billRow struct {
	Site, Meter, Address, Field, Unit, Band string
	From, To, Status                        string
	Value, Peak, Coverage                   json.Number
	PeakTime                                string `json:"peak_time"`
	Notes                                   []string
	Labels                                  map[string]string
}

type bill struct {
	Rows    []billRow
	Next    string
	Caveats []caveat.Caveat
}

func (r *billingRig) decode(target string, into any) {
	r.t.Helper()
	w := r.get(target)
	if w.Code != http.StatusOK {
		r.t.Fatalf("%s: %d %s", target, w.Code, w.Body)
	}
	r.check(json.Unmarshal(w.Body.Bytes(), into))
}

func (r *billingRig) bill(parameters string) (b bill) {
	r.t.Helper()
	r.decode("consumption?"+parameters, &b)
	return b
}

// String spells each row's names, value, unit, status and notes, and then the caveats' codes.
func (b bill) String() string {
	var lines []string
	for _, row := range b.Rows {
		words := []string{row.Site, row.Meter, row.Address, row.Field, row.Band, cmp.Or(row.Value.String(), "null"), row.Unit, row.Status}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(append(words, row.Notes...), " ")), " "))
	}
	for _, each := range b.Caveats {
		lines = append(lines, "caveat "+each.Code)
	}
	return strings.Join(lines, "; ")
}

func (r *billingRig) wantBill(parameters, want string) bill {
	r.t.Helper()
	b := r.bill(parameters)
	r.same(parameters, b.String(), want)
	return b
}

func (r *billingRig) same(what string, got any, want string) {
	r.t.Helper()
	if fmt.Sprint(got) != want {
		r.t.Errorf("%s:\n got %v\nwant %s", what, got, want)
	}
}

// file downloads a CSV file, and returns each row's cells by their columns' names.
func (r *billingRig) file(target string) (rows []map[string]string) {
	r.t.Helper()
	w := r.get(target + "&format=csv")
	text, hasMark := strings.CutPrefix(w.Body.String(), "\uFEFF")
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if w.Code != http.StatusOK || !hasMark || err != nil {
		r.t.Fatalf("%s: %d %v %.2000s", target, w.Code, err, w.Body)
	}
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, name := range table[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}
