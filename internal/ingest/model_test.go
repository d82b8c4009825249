package ingest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

var firstDay = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)

const modelDays = 5

// model makes random records, and works out with plain maps what they come to.
type model struct {
	random *rand.Rand

	counts   map[string]int // by day and key; 0 is a hold
	totals   map[string]int // by day
	lastUse  map[string]string
	winners  map[string]winner // by gauge, or by series and day
	rejected int
}

type winner struct {
	time      time.Time
	partition int
	fact      string
}

func newModel(random *rand.Rand) *model {
	return &model{random: random, counts: map[string]int{}, totals: map[string]int{}, lastUse: map[string]string{}, winners: map[string]winner{}}
}

func (m *model) contest(name string, w winner) {
	old, held := m.winners[name]
	if !held || w.time.After(old.time) || w.time.Equal(old.time) && w.partition >= old.partition {
		m.winners[name] = w
	}
}

// record returns the next record of a partition.
func (m *model) record(usage bool, partition int) []byte {
	r := m.random
	if r.IntN(12) == 0 {
		m.rejected++
		return []byte("bad")
	}
	at := firstDay.AddDate(0, 0, r.IntN(modelDays)).Add(time.Duration(r.IntN(2)) * time.Hour)
	day := at.Format(time.DateOnly)
	fields := map[string]any{"time": at}
	if usage {
		counts := map[string]int{}
		for range 1 + r.IntN(4) {
			counts[fmt.Sprint("k", r.IntN(12))] = r.IntN(4)
		}
		for key, n := range counts {
			m.counts[day+" "+key] += n
			m.totals[day] += n
			m.lastUse[key] = max(m.lastUse[key], day)
		}
		gauge, value := fmt.Sprint("g", r.IntN(3)), r.IntN(1000)
		m.contest("gauge "+gauge, winner{at, partition, fmt.Sprint(value)})
		fields["counts"], fields["gauges"] = counts, map[string]int{gauge: value}
	} else {
		site, value := fmt.Sprint("s", partition, "-", r.IntN(8)), r.IntN(1000)
		w := winner{at, partition, fmt.Sprint(at.Hour(), " ", value, " []")}
		fields["site"], fields["value"] = site, value
		switch r.IntN(8) {
		case 0:
			fields["erase"], w.fact = true, ""
		case 1:
			name := fmt.Sprint("a", r.IntN(3))
			fields["attributes"], w.fact = map[string]string{name: "x"}, fmt.Sprint(at.Hour(), " ", value, " [{", name, " x}]")
		}
		m.contest("reading "+site+" "+day, w)
	}
	text, _ := json.Marshal(fields)
	return text
}

// facts lists what Redis should hold.
func (m *model) facts() map[string]string {
	facts := map[string]string{"rejected": fmt.Sprint(m.rejected)}
	for name, n := range m.counts {
		if n > 0 {
			facts["count "+name] = fmt.Sprint(n)
		}
	}
	for day, n := range m.totals {
		facts["total "+day] = fmt.Sprint(n)
	}
	for key, day := range m.lastUse {
		facts["last "+key] = day
	}
	for name, w := range m.winners {
		if w.fact != "" {
			facts[name] = w.fact
		}
	}
	return facts
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// storedFacts lists what Redis does hold.
func storedFacts(t *testing.T, s *store.Store) map[string]string {
	ctx := t.Context()
	facts := map[string]string{"rejected": fmt.Sprint(must(s.Ledger.Tallies(ctx)).Rejected["malformed"])}
	counts := s.Usage
	first := calendar.Date(firstDay.Date())
	for day := first; day < first+modelDays; day++ {
		for _, k := range must(counts.Totals(ctx, usage.Query{Category: "config", From: day, To: day, Today: day}, 0)).Keys {
			facts["count "+day.String()+" "+k.Key] = k.Count.String()
		}
	}
	for day, total := range must(counts.DayTotals(ctx, "config", first, first+modelDays)) {
		facts["total "+day.String()] = total.String()
	}
	for key, day := range must(counts.LastUses(ctx, "config")) {
		facts["last "+key] = day.String()
	}
	for _, g := range must(counts.Gauges(ctx, "config", usage.Filter{})) {
		facts["gauge "+g.Key] = fmt.Sprint(g.Value)
	}
	for series, err := range must(store.WithClient(ctx, s, buckets.Open)).Readings(ctx, buckets.Query{}) {
		for p, err := range must(series, err).Items {
			name := "reading " + series.Site + " " + must(p, err).Time.Format(time.DateOnly)
			facts[name] = fmt.Sprint(p.Time.Hour(), " ", p.Value, " ", p.Attributes)
		}
	}
	return facts
}
