package usage

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Each shard admits this many origins and envs in a category. That bounds Redis's memory if
// the names of pods are sent by mistake.
const (
	MaxServices = 2000 // pairs of a service and an env
	MaxEnvs     = 50
)

const (
	// groupSize is the most reads or reports that share a command in the script.
	groupSize = 500
	// A call takes up to callReads reads. It can also take the counts if it has at most lastCallReads.
	callReads, lastCallReads = 2000, 300
	// groupCost is what one more group costs the script, where one read costs 1.
	groupCost = 8
)

// Reads are the named uses that a flush has to write to a shard. Writing them again changes
// nothing, so they may go in calls before the one that has the counts and moves the position.
type Reads []readGroup

// readGroup has reads of one category and day. No key is in it twice.
type readGroup struct {
	category string
	day      calendar.Day
	keys     []keyReads
	size     int
}

type keyReads struct {
	key   *string
	reads []*change.Read
}

// ReadsOf returns the reads in a shard's days.
func ReadsOf(s *change.Shard) (all Reads) {
	for _, d := range s.Days {
		if !d.Named {
			continue
		}
		all = append(all, readGroup{category: d.Category, day: d.Day})
		for _, u := range d.Uses {
			if u.Evidence == nil {
				continue
			}
			for reads := range slices.Chunk(u.Evidence.Reads, groupSize) {
				if all[len(all)-1].size+len(reads) > groupSize {
					all = append(all, readGroup{category: d.Category, day: d.Day})
				}
				g := &all[len(all)-1]
				g.keys, g.size = append(g.keys, keyReads{&u.Key, reads}), g.size+len(reads)
			}
		}
	}
	return all
}

// Cut returns the reads for one call, and the others. fitsLast says that there are no others,
// and that the call has time for the counts too.
func (r Reads) Cut() (part, rest Reads, fitsLast bool) {
	n, cost := 0, 0
	for ; n < len(r) && cost+r[n].size <= callReads; n++ {
		cost += r[n].size + groupCost
	}
	return r[:n], r[n:], n == len(r) && cost <= lastCallReads
}

func writeEvidence(c *ledger.Call, k keys, reads Reads, reports []*change.Report) {
	c.Arg(MaxServices, MaxEnvs, len(reads))
	for _, g := range reads {
		var origins originList
		encoded := make([]any, len(g.keys))
		for i, key := range g.keys {
			text := make([]byte, 0, readBytes*len(key.reads))
			for _, read := range key.reads {
				origins.add(read.By, read.Time)
				text = appendRead(text, read)
			}
			encoded[i] = text
		}
		c.Key(k.readers(g.category), k.lastUse(g.category))
		origins.write(c, k, g.category)
		c.Arg(int(g.day), len(g.keys))
		for _, key := range g.keys {
			c.Args = append(c.Args, key.key)
		}
		c.Arg(encoded...)
	}

	groups := groupReports(reports)
	c.Arg(len(groups))
	for _, g := range groups {
		var origins originList
		for _, r := range g {
			origins.add(r.By, r.Last)
		}
		origins.write(c, k, g[0].Category)
		c.Arg(int(g[0].Day), len(g))
		for _, r := range g {
			c.Arg(&r.By.ID, &r.By.Encoded, &r.First, &r.Last)
		}
	}
}

// groupReports returns groups that each have one category and day.
func groupReports(reports []*change.Report) (groups [][]*change.Report) {
	type categoryDay struct {
		category string
		day      calendar.Day
	}
	places := map[categoryDay]int{}
	for _, r := range reports {
		place, found := places[categoryDay{r.Category, r.Day}]
		if !found || len(groups[place]) == groupSize {
			place, groups = len(groups), append(groups, nil)
			places[categoryDay{r.Category, r.Day}] = place
		}
		groups[place] = append(groups[place], r)
	}
	return groups
}

// originList has the named origins of a group, each with the time of its latest use.
type originList struct {
	places  map[*change.Reporter]int
	origins []change.Read
}

func (l *originList) add(by *change.Reporter, time int64) {
	if place, found := l.places[by]; found {
		l.origins[place].Time = max(l.origins[place].Time, time)
	} else if by.ID != change.UnnamedID {
		if l.places == nil {
			l.places = map[*change.Reporter]int{}
		}
		l.places[by], l.origins = len(l.origins), append(l.origins, change.Read{By: by, Time: time})
	}
}

func (l *originList) write(c *ledger.Call, k keys, category string) {
	c.Key(k.origins(category), k.services(category))
	c.Arg(len(l.origins))
	for _, o := range l.origins {
		c.Args = append(c.Args, &o.By.ID)
	}
	for _, o := range l.origins {
		c.Args = append(c.Args, &o.By.Encoded)
	}
	for i := range l.origins {
		c.Args = append(c.Args, &l.origins[i].Time)
	}
}
