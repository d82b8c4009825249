package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

const fleetDays = 200

// member is a simulated service in one environment. Its days are counted from the start of the run.
type member struct {
	service, env, group string
	start, end          int
	takesWeekends       bool
	holds               bool
	// lastRead gives, for each key that it reads now and then, the day after which it never does.
	lastRead map[string]int
	// A fault lasts until faultEnd.
	fault    string
	faultEnd int
}

// event is one use that reached Kafka.
type event struct {
	day          int
	from         *member
	key, spelled string // spelled is the key as the record has it
	// stored is false for a record that Redis does not have, or not yet.
	stored, rejected bool
}

// fleet drives a site through simulated days, and keeps the truth beside it.
type fleet struct {
	*site
	random  *rand.Rand
	faults  bool
	day     int
	members []*member
	groups  map[string][]string // by key
	keys    []string
	events  []event
	// The events before applied have been consumed or lost. The consumers are down until outageEnd.
	applied, outageEnd int
	retired            []string
	states             map[string]int // how often each state was seen
}

func newFleet(t *testing.T, seed uint64, faults bool) *fleet {
	f := &fleet{site: newSite(t), random: rand.New(rand.NewPCG(seed, 7)), faults: faults, groups: map[string][]string{}, states: map[string]int{}}
	const teams = 6
	for team := range teams {
		group := fmt.Sprint("team", team)
		f.groups[group+".hot"] = []string{group}
		for i := range 4 {
			f.groups[fmt.Sprint(group, ".rareKey", i)] = []string{group}
		}
		f.groups[fmt.Sprint("shared.key", team)] = []string{group, fmt.Sprint("team", (team+1)%teams)}
		f.groups[fmt.Sprint("loose.key", team)] = nil
	}
	var rows [][]any
	for key, groups := range f.groups {
		f.keys = append(f.keys, key)
		rows = append(rows, []any{key, nil, nil})
		for _, group := range groups {
			rows = append(rows, []any{key, nil, group})
		}
	}
	slices.Sort(f.keys)
	f.catalog(rows...)
	for team := range teams {
		f.addTeam(team)
	}
	f.UsageRules = map[string]report.Rules{}
	f.Now = func() time.Time { return time.UnixMilli(f.start(-f.day)).Add(20 * time.Hour) }
	f.status = func(context.Context) (status progress.Status, _ error) {
		if waiting := len(f.events) - f.applied; waiting > 0 {
			status.Partitions = []progress.Partition{{Lag: int64(waiting), Waited: time.Hour}}
		}
		return status, nil
	}
	return f
}

// addTeam adds a service that has its group's name, another name or none.
func (f *fleet) addTeam(team int) {
	m := member{group: fmt.Sprint("team", team), end: fleetDays, takesWeekends: f.random.IntN(3) == 0, holds: f.random.IntN(3) == 0}
	m.service = []string{m.group, "app-of-" + m.group, m.group, "app-of-" + m.group, m.group, ""}[team]
	// Without a service, a weekend just before the counts that are kept looks like a late start.
	m.takesWeekends = m.takesWeekends && m.service != ""
	if team > 0 && f.random.IntN(2) == 0 {
		m.start = f.random.IntN(120)
	}
	if team > 0 && f.random.IntN(3) == 0 {
		m.end = m.start + 10 + f.random.IntN(70)
	}
	envs := [][]string{{"prod", "staging"}, {"prod", "staging"}, {"prod"}, {"prod"}, {""}, {""}}[team]
	for _, env := range envs {
		m.env, m.lastRead = env, map[string]int{}
		for _, key := range f.keys {
			if own := slices.Contains(f.groups[key], m.group); own && f.random.IntN(3) > 0 || f.random.IntN(15) == 0 {
				m.lastRead[key] = f.random.IntN(fleetDays)
			}
		}
		f.members = append(f.members, new(m))
	}
}

// produce sends what each member reads today.
func (f *fleet) produce() {
	for _, m := range f.members {
		if f.day == m.end+10 {
			f.retired = append(f.retired, m.group, "app-of-"+m.group)
		}
		if f.day < m.start || f.day >= m.end || m.takesWeekends && f.day%7 >= 5 {
			continue
		}
		if f.day >= m.faultEnd {
			m.fault = ""
			if f.faults && f.random.IntN(80) == 0 {
				m.fault = []string{"silent", "rejected", "rejected", "misspelt", "random keys"}[f.random.IntN(5)]
				m.faultEnd = f.day + 1 + f.random.IntN(15)
			}
		}
		for _, key := range f.keys {
			if last, reads := m.lastRead[key]; key == m.group+".hot" || reads && f.day <= last && f.random.IntN(15) == 0 {
				f.send(m, key)
			}
		}
	}
}

func (f *fleet) send(m *member, key string) {
	// Only some records are rejected, so that no silence gives the fault away.
	e := event{day: f.day, from: m, key: key, spelled: key, rejected: m.fault == "rejected" && key != m.group+".hot"}
	switch m.fault {
	case "silent":
		return
	case "misspelt":
		e.spelled = strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
	case "random keys":
		junk := fmt.Sprint("junk.", f.random.Uint32())
		f.events = append(f.events, event{day: f.day, from: m, key: junk, spelled: junk})
	}
	f.events = append(f.events, e)
}

// consume applies the events that are waiting.
func (f *fleet) consume() {
	waiting := f.events[f.applied:]
	f.applied = len(f.events)
	f.flush(func(b *change.Batch, from *change.Source) {
		for i, e := range waiting {
			if e.rejected {
				f.rejectUses(-e.day, fmt.Sprintf(`{"key":%q,"count":"many"}`, e.spelled))
				continue
			}
			use := schema.Use{Key: []byte(e.spelled), Count: 1}
			if e.from.holds {
				use.Count = 0
			}
			b.AddUsage(from, &schema.Usage{
				Category: []byte("config"), Time: f.start(-e.day), Service: []byte(e.from.service), Env: []byte(e.from.env), Uses: []schema.Use{use},
			})
			waiting[i].stored = true
		}
	})
}

// lose drops the events that are waiting, as Kafka's retention does.
func (f *fleet) lose() {
	loss := change.Loss{Topic: "uses", From: int64(f.applied), To: int64(len(f.events)), Until: f.Now().UnixMilli()}
	f.applied = len(f.events)
	f.flush(func(b *change.Batch, _ *change.Source) { b.Lose(0, loss) })
}

// run plays all the days, and checks a report on about one in every so many.
func (f *fleet) run(every int) {
	for f.day = range fleetDays {
		if f.faults && f.day > f.outageEnd && f.random.IntN(40) == 0 {
			f.consume()
			f.outageEnd = f.day + 1 + f.random.IntN(4)
		}
		f.produce()
		if f.day == f.outageEnd && f.day > 0 && f.random.IntN(2) == 0 {
			f.lose()
		}
		days, env := []int{7, 14, 30, 45}[f.random.IntN(4)], []string{"", "", "prod"}[f.random.IntN(3)]
		// The days on which a late service first covers the window, and the days before, are always checked.
		atEdge := slices.ContainsFunc(f.members, func(m *member) bool { return f.day == m.start+13 || f.day == m.start+12 })
		if atEdge {
			days = 14
		} else if f.random.IntN(every) > 0 {
			continue
		}
		if f.day >= f.outageEnd {
			f.consume()
		}
		f.check(days, env)
	}
}

// truth is what really happened in some environments, worked out from the events alone.
type truth struct {
	// lastUse has every use that reached Kafka, and the rest only what Redis was given.
	lastUse map[string]int
	// reported has the days of "" for the category, of each group, and of each service@env.
	reported map[string]map[int]bool
	readers  map[string][]*member
}

func (f *fleet) truth(env string, from int) truth {
	counted := map[string]bool{}
	for _, e := range f.events {
		counted[e.spelled] = counted[e.spelled] || e.day >= from && !e.from.holds
	}
	t := truth{lastUse: map[string]int{}, reported: map[string]map[int]bool{}, readers: map[string][]*member{}}
	for _, e := range f.events {
		if env != "" && e.from.env != "" && e.from.env != env {
			continue
		}
		t.lastUse[e.key] = e.day
		if !e.stored {
			continue
		}
		reporters := []string{"", e.from.service, e.from.service + "@" + e.from.env}
		// Redis keeps no trace of the days on which a key was held, if another service counts it.
		if groups := f.groups[e.spelled]; len(groups) == 1 && (!e.from.holds || !counted[e.spelled]) {
			reporters = append(reporters, groups[0])
		}
		for _, name := range reporters {
			if t.reported[name] == nil {
				t.reported[name] = map[int]bool{}
			}
			t.reported[name][e.day] = true
		}
		if e.from.service != "" && !slices.Contains(t.readers[e.spelled], e.from) {
			t.readers[e.spelled] = append(t.readers[e.spelled], e.from)
		}
	}
	return t
}

// covers reports whether every day of the window has a report on it or on one of the three before.
func (t truth) covers(name string, from, today int) bool {
	for day := from; day <= today; day++ {
		if on := t.reported[name]; !on[day] && !on[day-1] && !on[day-2] && !on[day-3] {
			return false
		}
	}
	return true
}

func (f *fleet) check(days int, env string) {
	rules := report.Rules{Retired: f.retired}
	if f.faults && f.day > fleetDays/2 {
		rules.Ignore = []string{"junk.*"}
	}
	f.UsageRules["config"] = rules
	query := fmt.Sprint("?limit=0&days=", days)
	if env != "" {
		query += "&env=" + env
	}
	var reply struct{ Keys []verdict }
	f.must(json.Unmarshal(f.get(reportRoute+query).Body.Bytes(), &reply))
	reply.Keys = slices.DeleteFunc(reply.Keys, func(v verdict) bool { return v.State == "unlisted" })
	if len(reply.Keys) != len(f.keys) {
		f.Fatalf("day %d, %s: the report has %d of the %d keys", f.day, query, len(reply.Keys), len(f.keys))
	}
	from := f.day - days + 1
	t := f.truth(env, from)
	for _, v := range reply.Keys {
		last, everUsed := t.lastUse[v.Key]
		used := everUsed && last >= from
		silentReader := slices.ContainsFunc(t.readers[v.Key], func(m *member) bool {
			return !slices.Contains(f.retired, m.service) && !t.covers(m.service+"@"+m.env, from, f.day)
		})
		silentGroup := slices.ContainsFunc(f.groups[v.Key], func(group string) bool {
			return !slices.Contains(f.retired, group) && !t.covers(group, from, f.day)
		})
		fault := ""
		switch {
		case v.State == "unused" && used:
			fault = "a use reached Kafka"
		case v.State == "unused" && silentReader:
			fault = "a reader was silent"
		case v.State == "active" && !used:
			fault = "nobody used it"
		case v.State == "unknown" && !wayOut.MatchString(v.Reason):
			fault = "its reason gives no way out"
		case !f.faults && used && v.State != "active":
			fault = "it was used"
		case !f.faults && !used && !silentReader && !silentGroup && t.covers("", from, f.day) && v.State != "unused":
			fault = "the window allows a verdict"
		}
		if fault != "" {
			f.Fatalf("day %d, %s: %s is %s, but %s. %s", f.day, query, v.Key, v.State, fault, v.Reason)
		}
		f.states[v.State]++
	}
}

func TestVerdictsOnASimulatedFleet(t *testing.T) {
	seeds, every := uint64(1), 6
	if os.Getenv("TALLYMETER_TEST_LONG") != "" {
		seeds, every = 25, 2
	}
	for seed := range seeds {
		for _, faults := range []bool{false, true} {
			t.Run(fmt.Sprintf("seed %d, faults %v", seed, faults), func(t *testing.T) {
				f := newFleet(t, seed, faults)
				f.run(every)
				if t.Log(f.states); len(f.states) != 3 {
					t.Error("the run did not meet active, unused and unknown keys")
				}
			})
		}
	}
}
