package change

import (
	"github.com/tallymeter/tallymeter/schema"
)

// tallyRun counts consecutive records with the same tally, which saves a map look-up for each.
type tallyRun struct {
	shard int
	tally Tally
	count int64
}

// Count adds records to a tally in the source's home shard. It reports false,
// and does nothing, if that shard has counted them before.
func (b *Batch) Count(from *Source, tally Tally, records int64) bool {
	if !from.Needs(from.Home) {
		return false
	}
	if run := &b.run; run.shard != from.Home || run.tally != tally {
		b.endRun()
		run.shard, run.tally = from.Home, tally
	}
	b.run.count += records
	return true
}

func (b *Batch) endRun() {
	run := &b.run
	if run.count == 0 {
		return
	}
	s := &b.shards[run.shard]
	if s.Tallies == nil {
		s.Tallies = map[Tally]int64{}
	}
	if s.Tallies[run.tally] == 0 {
		b.charge(run.shard, 2, useBytes)
	}
	s.Tallies[run.tally] += run.count
	run.count = 0
}

// Note keeps a rejection for the list of the latest ones. Call it when Count
// has reported true for the rejected record. Without its subjects, any erase takes the record's
// text out of the message.
func (b *Batch) Note(from *Source, r Reject, about ...schema.Subject) {
	r.About = scopesOf(about, from.Arrived)
	s := &b.shards[from.Home]
	if len(s.Rejects) == KeptRejects {
		s.Rejects = s.Rejects[1:]
	}
	s.Rejects = append(s.Rejects, r)
}

// AddOmission records which keys or series lack some rejected records, so that answers about
// them can say so. source is a topic, or "backfill:" and a job's name.
func (b *Batch) AddOmission(from *Source, source string, reason schema.Reason, about schema.Subject, records int64) {
	s := &b.shards[from.Home]
	if s.Omissions == nil {
		s.Omissions, s.Arrivals = map[Omission]int64{}, map[Omission]int64{}
	}
	omission := NewOmission(source, reason, about)
	if _, known := s.Omissions[omission]; !known && len(s.Omissions) >= KeptOmissions {
		omission = omission.WithoutNames() // as Redis would store it
	}
	if s.Omissions[omission] == 0 {
		b.charge(from.Home, 2, 4*dayBytes)
	}
	s.Omissions[omission] += records
	s.Arrivals[omission] = max(s.Arrivals[omission], from.Arrived)
}

// Lose records that a shard will never get a range of offsets.
func (b *Batch) Lose(shard int, l Loss) {
	b.shards[shard].Losses = append(b.shards[shard].Losses, l)
}
