package ingest

// The model shares no code with the product.

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

var firstDay = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)

const (
	modelDays = 5
	// idWindow is short against a run, whose clock gains a minute in each step, so IDs are forgotten too.
	idWindow = 2 * time.Minute
)

// model makes random records, and works out with plain maps what they come to.
type model struct {
	random *rand.Rand
	// clock is the Kafka timestamp of the next record.
	clock time.Time

	// keepsAll gives each time its own winner, and not each day.
	keepsAll bool
	// hours is how many different times a day has.
	hours int
	// bulky gives each partition one series with long attributes, whose buckets outgrow a block.
	bulky bool
	// hasIDs gives an ID to half of the usage records, and sends many of those again.
	hasIDs bool

	identified []*use
	sums       map[string]int    // a count of 0 is a hold
	latest     map[string]string // dates and times, which sort as text
	winners    map[string]winner // by gauge, or by series and day or time
}

type winner struct {
	time      time.Time
	partition int
	fact      string
}

func newModel(random *rand.Rand) *model {
	return &model{
		random: random, clock: firstDay.AddDate(0, 0, modelDays), hours: 2,
		sums: map[string]int{}, latest: map[string]string{}, winners: map[string]winner{},
	}
}

func (m *model) contest(name string, w winner) {
	old, held := m.winners[name]
	if !held || w.time.After(old.time) || w.time.Equal(old.time) && w.partition >= old.partition {
		m.winners[name] = w
	}
}

// record returns the next record of a partition.
func (m *model) record(usage bool, partition int) []byte {
	if m.random.IntN(12) == 0 {
		m.sums["rejected"]++
		return []byte("bad")
	}
	at := firstDay.AddDate(0, 0, m.random.IntN(modelDays)).Add(time.Duration(m.random.IntN(m.hours)) * time.Hour)
	if usage {
		return must(json.Marshal(m.use(at, partition)))
	}
	return must(json.Marshal(m.reading(at, partition)))
}

func (m *model) reading(at time.Time, partition int) map[string]any {
	r := m.random
	site, value, attributes := fmt.Sprint("s", partition, "-", r.IntN(5)), r.IntN(1000), map[string]string{}
	if m.bulky {
		site, attributes["note"] = fmt.Sprint("s", partition), strings.Repeat(fmt.Sprintf("%04d", value), 1000)
	} else if r.IntN(8) == 0 {
		attributes[fmt.Sprint("a", r.IntN(3))] = "x"
	}
	fields := map[string]any{"site": site, "time": at, "value": value, "attributes": attributes}
	w := winner{at, partition, fmt.Sprint(at.Hour(), " ", value, " ", attributes)}
	if r.IntN(8) == 0 {
		fields["erase"], w.fact = true, ""
	}
	m.contest(readingName(site, at, m.keepsAll), w)
	return fields
}

func readingName(site string, at time.Time, keepsAll bool) string {
	if keepsAll {
		return "reading " + site + " " + at.Format(time.DateTime)
	}
	return "reading " + site + " " + at.Format(time.DateOnly)
}

// use is a usage record.
type use struct {
	ID      string         `json:"id,omitempty"`
	Service string         `json:"service,omitempty"`
	Env     string         `json:"env,omitempty"`
	Time    time.Time      `json:"time"`
	Counts  map[string]int `json:"counts"`
	Gauges  map[string]int `json:"gauges"`

	// These are the timestamps of the copy that last counted, and of the last copy.
	counted, sent time.Time
}

// use returns a new record, or a copy of one that any partition has had.
func (m *model) use(at time.Time, partition int) *use {
	r := m.random
	if len(m.identified) > 0 && r.IntN(3) == 0 {
		u := m.identified[len(m.identified)-1-r.IntN(1+r.IntN(len(m.identified)))]
		// A copy is within the window of all the others that it repeats, or of none. So the
		// result is the same in whichever order the partitions are read.
		switch {
		case m.clock.Sub(u.counted) <= idWindow:
			m.sums["duplicates"]++
			u.sent = m.clock
			return u
		case m.clock.Sub(u.sent) > idWindow:
			m.count(u, partition)
			return u
		}
	}
	u := &use{Time: at, Counts: map[string]int{}, Gauges: map[string]int{fmt.Sprint("g", r.IntN(3)): r.IntN(1000)}}
	for range 1 + r.IntN(4) {
		u.Counts[fmt.Sprint("k", r.IntN(12))] = r.IntN(4)
	}
	if r.IntN(2) == 0 {
		u.Service, u.Env = []string{"", "cart", "search"}[r.IntN(3)], []string{"", "prod"}[r.IntN(2)]
	}
	if m.hasIDs && r.IntN(2) == 0 {
		m.identified = append(m.identified, u)
		// The time is the record's own, or the partition of the copy that counts could decide a gauge's tie.
		u.ID, u.Time = fmt.Sprint("id", len(m.identified)), at.Add(time.Duration(len(m.identified))*time.Second)
	}
	m.count(u, partition)
	return u
}

func (m *model) count(u *use, partition int) {
	u.counted, u.sent = m.clock, m.clock
	m.sums["applied"]++
	day, origin := u.Time.Format(time.DateOnly), u.Service+"/"+u.Env
	last := u.Time.Format(time.DateTime)
	if origin == "/" {
		last = day // only the day is kept of an unknown reader's use
	} else {
		m.latest["reported "+origin+" "+day] = "yes"
	}
	for key, n := range u.Counts {
		m.sums["count "+day+" "+key] += n
		m.sums["total "+day] += n
		if u.Env == "" {
			m.sums["count without env "+key] += n
		}
		m.latest["last "+key] = max(m.latest["last "+key], day)
		m.latest["reader "+key+" "+origin] = max(m.latest["reader "+key+" "+origin], last)
	}
	m.latest["used "+day] = "yes"
	for gauge, value := range u.Gauges {
		m.contest("gauge "+gauge, winner{u.Time, partition, fmt.Sprint(value)})
	}
}

// facts lists what Redis should hold.
func (m *model) facts() map[string]string {
	facts := maps.Clone(m.latest)
	for name, n := range m.sums {
		if n > 0 {
			facts[name] = fmt.Sprint(n)
		}
	}
	for name, w := range m.winners {
		if w.fact != "" {
			facts[name] = w.fact
		}
	}
	return facts
}

// differences lists the facts that are not as the model has them.
func (m *model) differences(got map[string]string) (lines []string) {
	want, both := m.facts(), m.facts()
	maps.Copy(both, got)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if got[name] != want[name] {
			lines = append(lines, fmt.Sprintf("%s: Redis has %.40q, and the model %.40q", name, got[name], want[name]))
		}
	}
	return lines
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
