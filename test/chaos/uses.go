package main

import (
	"fmt"
	"time"
)

// Consumers remember an ID for idWindow, so a storm of some minutes forgets IDs too. A copy is
// made within copyWithin, which leaves the rest of the window for a producer that a fault holds up.
const idWindow, copyWithin = time.Minute, 20 * time.Second

type reader struct{ service, env string }

// There are few readers, so that none of them is silent for days by chance.
var allReaders = []reader{{}, {}, {"cart", "prod"}, {"cart", "staging"}, {"search", ""}}

// use is a usage record's content. A count of 0 holds a key.
type use struct {
	id, category string
	by           reader
	at           time.Time
	counts       map[string]int64
	// kafkaKey picks the partition, and made is the first copy's timestamp.
	kafkaKey string
	made     time.Time
}

// usageEvent has up to five keys, so most span shards. A third of the new ones have an ID.
// One event in six is a copy of one of those, which is often on another partition.
func (g *generator) usageEvent() event {
	u := use{
		category: g.category(), by: allReaders[g.IntN(len(allReaders))], at: g.timeOn(g.IntN(streamDays)), counts: map[string]int64{},
		kafkaKey: fmt.Sprint("producer-", g.IntN(50)), made: time.Now(),
	}
	for range 1 + g.IntN(5) {
		u.counts[g.key()] = g.Int64N(10)
	}
	if len(g.identified) > 0 && g.IntN(6) == 0 {
		// Most copies follow closely, and some come after many flushes.
		first := g.identified[len(g.identified)-1-g.IntN(1+g.IntN(len(g.identified)))]
		if g.IntN(3) > 0 {
			first.kafkaKey = u.kafkaKey
		}
		if time.Since(first.made) < copyWithin {
			u = first
		}
	} else if g.IntN(3) == 0 {
		g.ids++
		u.id = fmt.Sprint(g.stream, "-", g.ids)
		g.identified = append(g.identified[max(0, len(g.identified)-500):], u)
	}
	return u.event(g.usage)
}

func (u use) event(topic string) event {
	value := map[string]any{"category": u.category, "time": u.at, "counts": u.counts}
	for name, text := range map[string]string{"id": u.id, "service": u.by.service, "env": u.by.env} {
		if text != "" {
			value[name] = text
		}
	}
	record := recordOf(topic, u.kafkaKey, value)
	record.Timestamp = time.Now()
	return event{record, func(m *model) {
		if u.id != "" && m.isDuplicate(u.id) {
			return
		}
		for key, count := range u.counts {
			m.use(u.category, key, u.at, count)
			if u.by != (reader{}) {
				m.useBy(u.category, key, u.at, u.by)
			}
		}
	}}
}
