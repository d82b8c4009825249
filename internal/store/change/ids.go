package change

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// Only Redis knows whether a record's ID is new, and sums cannot be taken apart. So a batch
// keeps each shard's part of such a record as it came, and adds the parts up at the flush.

// idBytes is how much of an ID's SHA-256 is stored. Among a billion IDs, the chance that any
// two agree in these bytes is below 1 in 10^11.
const idBytes = 12

// idsPerWrite is how many IDs the script checks, stores and later forgets in the time of one write.
const idsPerWrite = 3

// A verdict says what a shard does with a record that has an ID. ids.lua knows them too.
const (
	verdictNew       = 'n'
	verdictDuplicate = 'd'
)

// Window says for how long IDs are remembered, and how far their sources have got.
type Window struct {
	Length time.Duration
	// Sources are all that may bring an ID, whoever consumes them. An ID is forgotten only
	// when each of them has passed its window. If there are none, no ID is forgotten.
	Sources []string
	// Reached has, for some of the sources, a time in Unix milliseconds. Once the batch is
	// applied, the source has no record left that is stamped earlier.
	Reached map[string]int64
}

// Identified has one shard's parts of the records with IDs, in the order of their arrival.
type Identified struct {
	// IDs are the hashes of the records' IDs, and Stamps their Kafka timestamps.
	IDs    []string
	Stamps []int64
	// Verdicts has a byte for each record. They begin as the guess that every ID is new. If
	// that is wrong, the flush script writes nothing, and answers with the right ones.
	Verdicts []byte

	calendar *calendar.Calendar
	parts    []part
	uses     []schema.Use
	gauges   []schema.Gauge
	days     map[partDay]bool // that have been charged for
	lastDay  partDay
}

// identifiedRecord is what the parts of one record share.
type identifiedRecord struct {
	// labels has its category, service and env, and is shared with other records.
	labels *schema.Usage
	from   *Source
	time   int64
	tally  Tally
	order  int64 // of its gauges
	// hasUses is false for a record with only gauges.
	hasUses bool
}

type part struct {
	record *identifiedRecord
	// The part's uses and gauges end at these indexes, and begin where the last part's end.
	usesEnd, gaugesEnd int32
	// counts marks the one part whose shard tallies the record.
	counts bool
}

// identifiedKey is a key that records with IDs have used on one day.
type identifiedKey struct {
	name  []byte
	shard int
	// chargedFor is the origin of its latest use. A further use by that one adds no write.
	chargedFor *dayOrigin
}

type partDay struct {
	day *categoryDay
	env string
}

// SetWindow turns on the forgetting of IDs for this batch. A batch with IDs must have a window.
func (b *Batch) SetWindow(w *Window) {
	for shard := range b.shards {
		b.shards[shard].Window = w
	}
}

// AddIdentified adds a checked record that has an ID, and tallies it as applied or as a
// duplicate. stamp is its Kafka timestamp. The lowest shard that the record touches tallies it,
// because every copy of the record reaches that shard, whichever partition it is on.
func (b *Batch) AddIdentified(from *Source, u *schema.Usage, stamp int64, tally Tally) {
	sum := sha256.Sum256(u.ID)
	id := string(sum[:idBytes])
	cd := b.categoryDayFor(u.Category, u.Time)
	r := &identifiedRecord{b.labelsOf(u), from, u.Time, tally, b.usage.gaugesSeen, len(u.Uses) > 0}
	b.usage.gaugesSeen++
	origin := b.originOf(cd, u)
	day, lowest := partDay{cd, origin.Env}, len(b.shards)
	for _, use := range u.Uses {
		key := b.identifiedKeyFor(cd, use.Key)
		if lowest = min(lowest, key.shard); !from.Needs(key.shard) {
			continue
		}
		// The reads of these records must go in the call that has their IDs, so they are charged too.
		switch {
		case key.chargedFor == origin:
		case origin == &cd.unnamed:
			b.charge(key.shard, 1+len(use.Key)/256, 0)
		default:
			b.charge(key.shard, 3+len(use.Key)/256, 0)
		}
		key.chargedFor = origin
		in := b.beginPart(key.shard, r, id, stamp, day)
		in.uses = append(in.uses, schema.Use{Key: key.name, Count: use.Count})
		in.parts[len(in.parts)-1].usesEnd++
		b.Reserve(readBytes)
	}
	for _, gauge := range u.Gauges {
		shard := b.layout.ShardOf(gauge.Key)
		if lowest = min(lowest, shard); from.Needs(shard) {
			in := b.beginPart(shard, r, id, stamp, day)
			in.gauges = append(in.gauges, schema.Gauge{Key: bytes.Clone(gauge.Key), Value: gauge.Value})
			in.parts[len(in.parts)-1].gaugesEnd++
			b.charge(shard, gaugeWrites, gaugeBytes+len(gauge.Key))
		}
	}
	if lowest < len(b.shards) && from.Needs(lowest) {
		parts := b.shards[lowest].Identified.parts
		parts[len(parts)-1].counts = true
	}
}

func (b *Batch) identifiedKeyFor(cd *categoryDay, name []byte) *identifiedKey {
	key := cd.identified[string(name)]
	if key == nil {
		if cd.identified == nil {
			cd.identified = map[string]*identifiedKey{}
		}
		key = &identifiedKey{name: bytes.Clone(name), shard: b.layout.ShardOf(name)}
		cd.identified[string(name)] = key
		b.Reserve(useBytes + 2*len(name))
	}
	return key
}

// labelsOf returns a copy of a record's category, service and env.
func (b *Batch) labelsOf(u *schema.Usage) *schema.Usage {
	name := b.usage.scratch[:0]
	for _, label := range [][]byte{u.Category, u.Service, u.Env} {
		name = append(append(name, label...), originSeparator...)
	}
	b.usage.scratch = name
	labels := b.usage.labels[string(name)]
	if labels == nil {
		labels = &schema.Usage{Category: bytes.Clone(u.Category), Service: bytes.Clone(u.Service), Env: bytes.Clone(u.Env)}
		if b.usage.labels == nil {
			b.usage.labels = map[string]*schema.Usage{}
		}
		b.usage.labels[string(name)] = labels
		b.Reserve(2 * (dayBytes + len(name)))
	}
	return labels
}

// beginPart makes sure that a shard's last part is that of r.
func (b *Batch) beginPart(shard int, r *identifiedRecord, id string, stamp int64, day partDay) *Identified {
	in := b.shards[shard].Identified
	if in == nil {
		in = &Identified{calendar: b.layout.Calendar, days: map[partDay]bool{}}
		b.shards[shard].Identified = in
	} else if in.parts[len(in.parts)-1].record == r {
		return in
	}
	in.IDs, in.Stamps, in.Verdicts = append(in.IDs, id), append(in.Stamps, stamp), append(in.Verdicts, verdictNew)
	in.parts = append(in.parts, part{record: r, usesEnd: int32(len(in.uses)), gaugesEnd: int32(len(in.gauges))})
	b.charge(shard, len(in.IDs)/idsPerWrite-(len(in.IDs)-1)/idsPerWrite, 2*useBytes)
	if in.lastDay != day && !in.days[day] {
		in.days[day] = true
		b.charge(shard, 2*dayWrites, dayBytes)
	}
	in.lastDay = day
	return in
}

// Sum returns what the records change if their verdicts are right.
func (in *Identified) Sum() *Shard {
	b := NewBatch(&format.Layout{Settings: format.Settings{Shards: 1}, Calendar: in.calendar}, 0)
	var before part
	for i, p := range in.parts {
		r := p.record
		from, tally := Source{Stream: r.from.Stream, Rank: r.from.Rank}, r.tally
		if tally.Duplicate = in.Verdicts[i] == verdictDuplicate; !tally.Duplicate {
			u := *r.labels
			u.Time, u.Uses, u.Gauges = r.time, in.uses[before.usesEnd:p.usesEnd], in.gauges[before.gaugesEnd:p.gaugesEnd]
			b.usage.gaugesSeen = r.order
			b.addUsage(&from, &u, p.counts && r.hasUses)
		}
		if p.counts {
			b.Count(&from, tally, 1)
		}
		before = p
	}
	return &b.Shards()[0]
}

// Outcome counts the records with IDs that one source has brought.
type Outcome struct{ Applied, Duplicates int64 }

// Outcomes returns what the shard has tallied for each source, once it has taken the flush.
func (in *Identified) Outcomes() map[*Source]*Outcome {
	outcomes := map[*Source]*Outcome{}
	for i, p := range in.parts {
		o := outcomes[p.record.from]
		if o == nil {
			o = &Outcome{}
			outcomes[p.record.from] = o
		}
		switch {
		case !p.counts:
		case in.Verdicts[i] == verdictDuplicate:
			o.Duplicates++
		default:
			o.Applied++
		}
	}
	return outcomes
}

// With returns a copy of s that also has the usage and the tallies of a Sum.
func (s *Shard) With(sum *Shard) *Shard {
	both := *s
	both.Days, both.Reports = slices.Concat(s.Days, sum.Days), slices.Concat(s.Reports, sum.Reports)
	both.Gauges = slices.Concat(s.Gauges, sum.Gauges)
	slices.SortStableFunc(both.Gauges, func(a, b *Gauge) int { return cmp.Compare(a.order, b.order) })
	both.Tallies = map[Tally]int64{}
	maps.Copy(both.Tallies, s.Tallies)
	for tally, count := range sum.Tallies {
		both.Tallies[tally] += count
	}
	return &both
}
