package main

import (
	"fmt"
	"strconv"
	"sync"
	"time"
)

// The model shares no code with the product.

// fact names one figure, such as a key's count on a day.
type fact struct {
	kind string
	// group is a category or a site, and name a key, a meter or a reason.
	group, name, day string
	// detail is a reader, or the time of a reading if all are kept.
	detail string
}

type facts map[fact]string

// The kinds of fact.
const (
	keyCounts  = "counts by key and day"
	keyTotals  = "totals by key"
	dayTotals  = "day totals"
	lastUses   = "last uses"
	readers    = "readers"
	gauges     = "gauges"
	readings   = "readings"
	rejections = "rejection counts"
	duplicates = "duplicates"
	losses     = "losses"
)

func countFact(category, key, day string) fact { return fact{keyCounts, category, key, day, ""} }
func totalFact(category, key string) fact      { return fact{keyTotals, category, key, "", ""} }
func dayFact(category, day string) fact        { return fact{dayTotals, category, "", day, ""} }
func lastUseFact(category, key string) fact    { return fact{lastUses, category, key, "", ""} }
func gaugeFact(key string) fact                { return fact{gauges, gaugeCategory, key, "", ""} }
func rejectedFact(reason string) fact          { return fact{rejections, "", reason, "", ""} }

func readerFact(category, key string, by reader) fact {
	return fact{readers, category, key, "", by.service + " in " + by.env}
}

func readingFact(site, meter string, at time.Time, keepsAll bool) fact {
	f := fact{readings, site, meter, at.In(zone).Format(time.DateOnly), ""}
	if keepsAll {
		f.detail = at.In(zone).Format(time.TimeOnly)
	}
	return f
}

// version is one candidate for a gauge, or for a reading's slot or time.
type version struct {
	streamed bool
	time     time.Time
	order    int64  // the row ID, or the result of orderOf
	text     string // "" for an erase
}

func (v version) beats(other version) bool {
	switch {
	case v.streamed != other.streamed:
		return v.streamed
	case !v.time.Equal(other.time):
		return v.time.After(other.time)
	}
	return v.order > other.order
}

// model is what the product should answer. The order of calls does not matter.
type model struct {
	keepsAll bool

	bad []place // the records that must be rejected
	// truncations counts the times that Kafka has begun to use offsets again.
	truncations int64

	mu       sync.Mutex
	sums     map[fact]int64
	lastUses facts // also those of each reader
	ids      map[string]bool
	winners  map[fact]version
}

func newModel(keepsAll bool) *model {
	return &model{keepsAll: keepsAll, ids: map[string]bool{}, sums: map[fact]int64{}, lastUses: facts{}, winners: map[fact]version{}}
}

// orderOf ranks a partition's records in the order in which they were written.
func (m *model) orderOf(offset int64) int64 { return m.truncations<<40 + offset }

func (m *model) use(category, key string, at time.Time, count int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	day := at.In(zone).Format(time.DateOnly)
	m.lastUses[lastUseFact(category, key)] = max(m.lastUses[lastUseFact(category, key)], day)
	if count > 0 {
		m.sums[countFact(category, key, day)] += count
		m.sums[totalFact(category, key)] += count
		m.sums[dayFact(category, day)] += count
	}
}

// useBy notes who made a use. It is called besides use.
func (m *model) useBy(category, key string, at time.Time, by reader) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := readerFact(category, key, by)
	m.lastUses[f] = max(m.lastUses[f], at.In(zone).Format(time.RFC3339))
}

// isDuplicate notes an ID, and reports whether the model has had it. Every copy of a record is
// sent within the window.
func (m *model) isDuplicate(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ids[id] {
		m.sums[fact{kind: duplicates}]++
		return true
	}
	m.ids[id] = true
	return false
}

func (m *model) reject(reason string, at place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sums[rejectedFact(reason)]++
	m.bad = append(m.bad, at)
}

func (m *model) offer(f fact, v version) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, ok := m.winners[f]; !ok || v.beats(held) {
		m.winners[f] = v
	}
}

func (m *model) read(r reading, streamed bool, order int64) {
	v := version{streamed: streamed, time: r.Time, order: order}
	if !r.Erase {
		v.text = pointText(r.Value, r.Time, r.Attributes["quality"])
	}
	m.offer(readingFact(r.Site, r.Meter, r.Time, m.keepsAll), v)
}

func pointText(value string, at time.Time, quality string) string {
	return fmt.Sprintf("%s at %s %s", value, at.In(zone).Format(time.RFC3339Nano), quality)
}

func (m *model) facts() facts {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := facts{}
	for f, sum := range m.sums {
		all[f] = strconv.FormatInt(sum, 10)
	}
	for f, day := range m.lastUses {
		all[f] = day
	}
	for f, v := range m.winners {
		if v.text != "" {
			all[f] = v.text
		}
	}
	return all
}
