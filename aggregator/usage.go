package aggregator

import (
	"math"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/schema"
)

// What a shard's script spends on one more day or gauge, in units of one key.
const (
	dayWrites   = 8
	gaugeWrites = 3
)

type usageIndex struct {
	tables map[tableID]*table
	last   *table
	gauges map[gaugeID]*change.Gauge
}

type tableID struct {
	category string
	day      calendar.Day
}

type gaugeID struct{ category, key string }

// table is one category's day, across shards.
type table struct {
	tableID
	start, end int64
	uses       map[string]*use
	shards     map[int]*change.Day
}

type use struct {
	change.Use
	shard int
	day   *change.Day
}

// AddUsage adds a checked record to each shard that needs it.
func (b *Batch) AddUsage(from *change.Source, u *schema.Usage) {
	if len(u.Uses) > 0 {
		t := b.table(u.Category, u.Time)
		for i := range u.Uses {
			b.addUse(from, t, &u.Uses[i], u.Time)
		}
	}
	for _, g := range u.Gauges {
		b.addGauge(from, u, g)
	}
}

func (b *Batch) table(category []byte, at int64) *table {
	index := &b.usage
	if t := index.last; t != nil && t.start <= at && at < t.end && t.category == string(category) {
		return t
	}
	cal := b.layout.Calendar
	day := cal.DayOf(at)
	t := index.tables[tableID{string(category), day}]
	if t == nil {
		t = &table{
			tableID: tableID{string(category), day},
			start:   cal.DayStart(day),
			end:     cal.DayStart(day + 1),
			uses:    map[string]*use{},
			shards:  map[int]*change.Day{},
		}
		if index.tables == nil {
			index.tables = map[tableID]*table{}
		}
		index.tables[t.tableID] = t
		b.Reserve(4 * dayBytes)
	}
	index.last = t
	return t
}

func (b *Batch) addUse(from *change.Source, t *table, in *schema.Use, at int64) {
	u := t.uses[string(in.Key)]
	if u == nil {
		shard := b.layout.ShardOf(in.Key)
		if !from.Needs(shard) {
			return
		}
		u = b.newUse(t, shard, string(in.Key))
	} else if !from.Needs(u.shard) {
		return
	}
	// Counts are exact up to 2^53. Far past that they must stay large, not wrap.
	u.Count = min(u.Count+in.Count, math.MaxInt64)
	if at < u.day.FirstStreamed && from.Stream && in.Count > 0 {
		u.day.FirstStreamed = at
	}
}

func (b *Batch) newUse(t *table, shard int, key string) *use {
	day := t.shards[shard]
	if day == nil {
		day = &change.Day{Category: t.category, Day: t.day, FirstStreamed: change.Never}
		t.shards[shard] = day
		b.shards[shard].Days = append(b.shards[shard].Days, day)
		b.spend(shard, dayWrites, dayBytes)
	}
	u := &use{Use: change.Use{Key: key}, shard: shard, day: day}
	t.uses[key] = u
	day.Uses = append(day.Uses, &u.Use)
	b.spend(shard, 1+len(key)/256, useBytes+len(key))
	return u
}

func (b *Batch) addGauge(from *change.Source, u *schema.Usage, in schema.Gauge) {
	shard := b.layout.ShardOf(in.Key)
	if !from.Needs(shard) {
		return
	}
	g := b.usage.gauges[gaugeID{string(u.Category), string(in.Key)}]
	if g == nil {
		g = &change.Gauge{Category: string(u.Category), Key: string(in.Key), Time: math.MinInt64}
		if b.usage.gauges == nil {
			b.usage.gauges = map[gaugeID]*change.Gauge{}
		}
		b.usage.gauges[gaugeID{g.Category, g.Key}] = g
		b.shards[shard].Gauges = append(b.shards[shard].Gauges, g)
		b.spend(shard, gaugeWrites, gaugeBytes+len(g.Key))
	}
	if u.Time > g.Time || (u.Time == g.Time && from.Rank >= g.Rank) {
		g.Value, g.Time, g.Rank = in.Value, u.Time, from.Rank
	}
}
