package change

import (
	"math"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/schema"
)

// These are the costs of one more day or gauge in a shard's script, where writing one key
// costs 1.
const (
	dayWrites   = 8
	gaugeWrites = 3
)

type usageIndex struct {
	days   map[categoryDayID]*categoryDay
	last   *categoryDay
	gauges map[gaugeID]*Gauge
	// gaugesSeen rises with each record that may have gauges.
	gaugesSeen int64
	labels     map[string]*schema.Usage
	scratch    []byte
}

type categoryDayID struct {
	category string
	day      calendar.Day
}

type gaugeID struct{ category, key string }

// categoryDay has the uses of one category on one day, for all shards.
type categoryDay struct {
	categoryDayID
	start, end int64
	uses       map[string]*pendingUse
	shards     map[int]*Day
	unnamed    dayOrigin
	origins    map[string]*dayOrigin // the named ones, by their encoded form
	identified map[string]*identifiedKey
}

type pendingUse struct {
	Use
	shard int
	day   *Day
}

// AddUsage adds a checked record to each shard that needs it. It ignores the record's ID.
func (b *Batch) AddUsage(from *Source, u *schema.Usage) {
	b.addUsage(from, u, len(u.Uses) > 0 && from.Needs(from.Home))
}

// addUsage also notes in the source's home shard that the record's origin has reported, if
// report is true.
func (b *Batch) addUsage(from *Source, u *schema.Usage, report bool) {
	if len(u.Uses) > 0 || report {
		cd := b.categoryDayFor(u.Category, u.Time)
		origin := b.originOf(cd, u)
		for i := range u.Uses {
			b.addUse(from, cd, origin, &u.Uses[i], u.Time)
		}
		if report {
			b.addReport(from.Home, cd, origin, u.Time)
		}
	}
	for _, g := range u.Gauges {
		b.addGauge(from, u, g)
	}
	b.usage.gaugesSeen++
}

func (b *Batch) categoryDayFor(category []byte, at int64) *categoryDay {
	index := &b.usage
	if cd := index.last; cd != nil && cd.start <= at && at < cd.end && cd.category == string(category) {
		return cd
	}
	cal := b.layout.Calendar
	day := cal.DayOf(at)
	cd := index.days[categoryDayID{string(category), day}]
	if cd == nil {
		cd = &categoryDay{
			categoryDayID: categoryDayID{string(category), day},
			start:         cal.DayStart(day),
			end:           cal.DayStart(day + 1),
			uses:          map[string]*pendingUse{},
			shards:        map[int]*Day{},
			unnamed:       dayOrigin{Reporter: Reporter{ID: UnnamedID, Encoded: originSeparator}},
		}
		if index.days == nil {
			index.days = map[categoryDayID]*categoryDay{}
		}
		index.days[cd.categoryDayID] = cd
		b.Reserve(4 * dayBytes)
	}
	index.last = cd
	return cd
}

func (b *Batch) addUse(from *Source, cd *categoryDay, origin *dayOrigin, in *schema.Use, at int64) {
	u := cd.uses[string(in.Key)]
	isNew := u == nil
	if isNew {
		shard := b.layout.ShardOf(in.Key)
		if !from.Needs(shard) {
			return
		}
		u = b.newUse(cd, shard, string(in.Key))
	} else if !from.Needs(u.shard) {
		return
	}
	// Counts are exact up to 2^53. Far past that they must stay large, not wrap.
	u.Count = min(u.Count+in.Count, math.MaxInt64)
	if at < u.day.FirstStreamed && from.Stream && in.Count > 0 {
		u.day.FirstStreamed = at
	}
	if origin != &cd.unnamed {
		b.addRead(u, isNew, origin, in.Count, at)
	} else if u.Evidence != nil {
		u.Evidence.Unnamed = true
	}
}

func (b *Batch) newUse(cd *categoryDay, shard int, key string) *pendingUse {
	day := cd.shards[shard]
	if day == nil {
		day = &Day{Category: cd.category, Day: cd.day, FirstStreamed: Never}
		cd.shards[shard] = day
		b.shards[shard].Days = append(b.shards[shard].Days, day)
		b.charge(shard, dayWrites, dayBytes)
	}
	u := &pendingUse{Use: Use{Key: key}, shard: shard, day: day}
	cd.uses[key] = u
	day.Uses = append(day.Uses, &u.Use)
	b.charge(shard, 1+len(key)/256, useBytes+len(key))
	return u
}

func (b *Batch) addGauge(from *Source, u *schema.Usage, in schema.Gauge) {
	shard := b.layout.ShardOf(in.Key)
	if !from.Needs(shard) {
		return
	}
	g := b.usage.gauges[gaugeID{string(u.Category), string(in.Key)}]
	if g == nil {
		g = &Gauge{Category: string(u.Category), Key: string(in.Key), Time: math.MinInt64}
		if b.usage.gauges == nil {
			b.usage.gauges = map[gaugeID]*Gauge{}
		}
		b.usage.gauges[gaugeID{g.Category, g.Key}] = g
		b.shards[shard].Gauges = append(b.shards[shard].Gauges, g)
		b.charge(shard, gaugeWrites, gaugeBytes+len(g.Key))
	}
	if u.Time > g.Time || (u.Time == g.Time && from.Rank >= g.Rank) {
		g.Value, g.Time, g.Rank, g.order = in.Value, u.Time, from.Rank, b.usage.gaugesSeen
	}
}
