package change

import (
	"crypto/sha256"
	"math"
	"strings"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/schema"
)

// Origin is who made a use. A use with neither a service nor an env is unnamed.
type Origin struct{ Service, Env string }

// originSeparator occurs in no service or env, since those are valid UTF-8.
const originSeparator = "\xff"

// OriginIDBytes is the length of an origin's ID.
const OriginIDBytes = 6

// UnnamedID is the ID of the origin with neither a service nor an env.
const UnnamedID = "\x00\x00\x00\x00\x00\x00"

// ParseOrigin is the inverse of Encode.
func ParseOrigin(encoded string) Origin {
	service, env, _ := strings.Cut(encoded, originSeparator)
	return Origin{service, env}
}

// Encode returns the origin as Redis stores it.
func (o Origin) Encode() string { return o.Service + originSeparator + o.Env }

// Reporter is an origin with its stored forms.
type Reporter struct {
	Origin
	ID, Encoded string
}

// Evidence says who made the uses of one key on one day.
type Evidence struct {
	Reads []*Read // one for each named origin
	Envs  []EnvCount
	// Unnamed says that some of the uses were unnamed.
	Unnamed bool

	// The slices begin in these, so that a key with one origin takes a single allocation.
	first     Read
	firstRead [1]*Read
	firstEnv  [1]EnvCount
}

// Read is the time of an origin's latest use of a key.
type Read struct {
	By   *Reporter
	Time int64
}

// EnvCount is the part of a key's uses that was made in one env.
type EnvCount struct {
	Env   string
	Count uint64
}

// Report says that an origin used or held some key of a category on a day.
type Report struct {
	Category    string
	Day         calendar.Day
	By          *Reporter
	First, Last int64
}

// dayOrigin is what a batch has from one origin, for one category and day.
type dayOrigin struct {
	Reporter
	reports map[int]*Report // by shard
	// The latest report and its shard save a look-up for most records.
	report      *Report
	reportShard int
	// reads has all but the first read of each key.
	reads map[*Evidence]*Read
}

func (b *Batch) originOf(cd *categoryDay, u *schema.Usage) *dayOrigin {
	if len(u.Service)+len(u.Env) == 0 {
		return &cd.unnamed
	}
	encoded := append(append(append(b.usage.scratch[:0], u.Service...), originSeparator...), u.Env...)
	b.usage.scratch = encoded
	o := cd.origins[string(encoded)]
	if o == nil {
		sum, text := sha256.Sum256(encoded), string(encoded)
		o = &dayOrigin{Reporter: Reporter{ParseOrigin(text), string(sum[:OriginIDBytes]), text}}
		if cd.origins == nil {
			cd.origins = map[string]*dayOrigin{}
		}
		cd.origins[text] = o
		b.Reserve(4*dayBytes + len(text))
	}
	return o
}

// addReport notes in one shard that an origin has reported. Readers merge the shards' reports.
func (b *Batch) addReport(shard int, cd *categoryDay, o *dayOrigin, at int64) {
	if o.report == nil || o.reportShard != shard {
		if o.report, o.reportShard = o.reports[shard], shard; o.report == nil {
			o.report = &Report{cd.category, cd.day, &o.Reporter, at, at}
			if o.reports == nil {
				o.reports = map[int]*Report{}
			}
			o.reports[shard] = o.report
			b.shards[shard].Reports = append(b.shards[shard].Reports, o.report)
			b.charge(shard, 1, dayBytes)
		}
	}
	o.report.First, o.report.Last = min(o.report.First, at), max(o.report.Last, at)
}

// addRead notes a use by a named origin. Reads are not charged to the write budget: writing one
// twice is harmless, so a flush can spread them over several calls.
func (b *Batch) addRead(u *pendingUse, isNew bool, o *dayOrigin, count uint64, at int64) {
	e := u.Evidence
	switch {
	case e == nil:
		e = &Evidence{Unnamed: !isNew, first: Read{&o.Reporter, at}}
		e.firstRead[0] = &e.first
		e.Reads, e.Envs = e.firstRead[:], e.firstEnv[:0]
		u.Evidence, u.day.Named = e, true
		b.Reserve(evidenceBytes)
	case e.first.By == &o.Reporter:
		e.first.Time = max(e.first.Time, at)
	default:
		read := o.reads[e]
		if read == nil {
			if o.reads == nil {
				o.reads = map[*Evidence]*Read{}
			}
			read = &Read{&o.Reporter, at}
			o.reads[e], e.Reads = read, append(e.Reads, read)
			b.Reserve(readBytes)
		}
		read.Time = max(read.Time, at)
	}
	if o.Env != "" && count > 0 {
		b.addEnvCount(u, o.Env, count)
	}
}

func (b *Batch) addEnvCount(u *pendingUse, env string, count uint64) {
	e := u.Evidence
	for i := range e.Envs {
		if held := &e.Envs[i]; held.Env == env {
			held.Count = min(held.Count+count, math.MaxInt64)
			return
		}
	}
	// A key's first env is covered by the key's own charge. That keeps batches as large as
	// those without envs, and makes a full call about half as long again.
	b.charge(u.shard, min(len(e.Envs), 1), readBytes)
	e.Envs = append(e.Envs, EnvCount{env, count})
	if !u.day.envs[env] {
		if u.day.envs == nil {
			u.day.envs = map[string]bool{}
		}
		u.day.envs[env] = true
		b.charge(u.shard, dayWrites, dayBytes)
	}
}
