package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	zoneName = "Asia/Shanghai"
	// The stream has the uses of the latest days, and the table those before.
	streamDays, usageDays = 10, 40
	// There are many more slots than readings, or a later one would hide a lost one.
	sites, meters, readingDays = 100, 3, 700

	gaugeCategory = "SYSTEM_INFO"
)

var (
	zone       = time.FixedZone(zoneName, 8*60*60)
	categories = []string{"config", "API"}
)

// calendar is the start of the latest day that data is dated on. That is
// yesterday, so nothing lies in the future.
type calendar struct{ latest time.Time }

func calendarOf(now time.Time) calendar {
	year, month, day := now.In(zone).Date()
	return calendar{time.Date(year, month, day-1, 0, 0, 0, 0, zone)}
}

func (c calendar) day(ago int) time.Time { return c.latest.AddDate(0, 0, -ago) }

type reading struct {
	Site       string            `json:"site"`
	Meter      string            `json:"meter"`
	Time       time.Time         `json:"time"`
	Value      string            `json:"value,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Erase      bool              `json:"erase,omitempty"`
}

// generator makes up data. It is for one goroutine.
type generator struct {
	*rand.Rand
	calendar
	topics
	// badShare is how many records in a hundred must be rejected.
	badShare int
	keys     *rand.Zipf
	recent   [64]reading
	// hasDense adds a series with readings at any second, whose lists are sealed for their size.
	hasDense bool

	// stream keeps the generator's IDs apart from those of the others.
	stream     uint64
	identified []use // the latest uses with IDs
	ids        int
}

func (w *world) generator(stream uint64) *generator {
	dice := rand.New(rand.NewPCG(w.seed, stream))
	return &generator{
		Rand: dice, calendar: w.data, topics: w.topics, badShare: w.badShare, keys: rand.NewZipf(dice, 1.1, 1, 2000),
		hasDense: w.keepsAll, stream: stream,
	}
}

// timeOn has few values in a day, so that ties are common.
func (g *generator) timeOn(ago int) time.Time {
	return g.day(ago).Add(time.Duration(g.IntN(4)) * (8*time.Hour - time.Second))
}

func (g *generator) category() string { return categories[g.IntN(len(categories))] }
func (g *generator) key() string      { return fmt.Sprint("key.", g.keys.Uint64()) }

func (g *generator) decimal() string {
	return strconv.FormatFloat(float64(g.IntN(10_000_000))/100, 'f', -1, 64)
}

// reading is mostly for a new slot, and sometimes corrects a recent one.
func (g *generator) reading() reading {
	r := reading{Site: fmt.Sprint("S", g.IntN(sites)), Meter: fmt.Sprint("M", g.IntN(meters))}
	ago := g.IntN(readingDays)
	if g.IntN(4) == 0 {
		ago = g.IntN(20) // where the stream and the table often meet
	}
	earlier := &g.recent[g.IntN(len(g.recent))]
	if earlier.Site != "" && g.IntN(5) == 0 {
		r.Site, r.Meter = earlier.Site, earlier.Meter
		ago = int(g.day(-1).Add(-time.Second).Sub(earlier.Time) / (24 * time.Hour))
	}
	r.Time, r.Value = g.timeOn(ago), g.decimal()
	if g.hasDense && g.IntN(8) == 0 {
		r.Site, r.Meter, r.Time = "S0", "dense", g.day(g.IntN(3)).Add(time.Duration(g.IntN(900))*time.Second)
	}
	if g.IntN(5) == 0 {
		r.Attributes = map[string]string{"quality": "estimated"}
	}
	*earlier = r
	return r
}

// event is a record, and what it means once Kafka has given it an offset.
type event struct {
	record *kgo.Record
	apply  func(*model)
}

func recordOf(topic, key string, value any) *kgo.Record {
	text, _ := json.Marshal(value) // it holds only strings, numbers and times
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: text}
}

func (g *generator) event() event {
	switch n := g.IntN(100); {
	case n < 55:
		return g.usageEvent()
	case n < 60:
		return g.gaugeEvent()
	case n < 60+g.badShare:
		return g.badEvent()
	}
	r := g.reading()
	if g.IntN(10) == 0 {
		r.Erase, r.Value, r.Attributes = true, "", nil
	}
	record := recordOf(g.readings, r.Site+"/"+r.Meter, r)
	return event{record, func(m *model) { m.read(r, true, m.orderOf(record.Offset)) }}
}

func (g *generator) events(n int) []event {
	events := make([]event, n)
	for i := range events {
		events[i] = g.event()
	}
	return events
}

func (g *generator) gaugeEvent() event {
	key, value, at := g.key(), g.decimal(), g.timeOn(g.IntN(streamDays))
	record := recordOf(g.usage, key, map[string]any{"category": gaugeCategory, "time": at, "gauges": map[string]any{key: json.Number(value)}})
	return event{record, func(m *model) {
		m.offer(gaugeFact(key), version{time: at, order: m.orderOf(record.Offset), text: pointText(value, at, "")})
	}}
}

func (g *generator) badEvent() event {
	badRecords := []struct{ topic, reason, value string }{
		{g.usage, "empty", ""},
		{g.usage, "malformed", `{"key":`},
		{g.usage, "missing_field", `{"count":2}`},
		{g.usage, "bad_value", `{"counts":{"key.0":1,"key.1":-1}}`},
		{g.usage, "future", `{"key":"key.0","time":"2999-01-01"}`},
		{g.readings, "bad_time", `{"site":"S0","time":"noon","value":1}`},
		{g.readings, "expired", `{"site":"S0","time":"1980-01-01","value":1}`},
	}
	bad := badRecords[g.IntN(len(badRecords))]
	record := &kgo.Record{Topic: bad.topic, Key: []byte(g.decimal()), Value: []byte(bad.value)}
	return event{record, func(m *model) { m.reject(bad.reason, placeOf(record)) }}
}
