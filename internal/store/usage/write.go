package usage

import (
	_ "embed" // the scripts
	"slices"
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

var (
	//go:embed evidence.lua
	evidenceScript string
	//go:embed ids.lua
	idsScript string
	//go:embed write.lua
	writeScript string
)

// Script is this package's part of the flush script.
var Script = evidenceScript + idsScript + writeScript

// Writer turns usage into arguments of the flush script.
type Writer struct {
	Layout    *format.Layout
	Retention ledger.Retention
}

// Write adds some reads, and a shard's IDs, days, reports and gauges, to a call. token is new
// for each flush.
func (w Writer) Write(c *ledger.Call, shard int, reads Reads, s *change.Shard, token string, now time.Time) {
	k := keysOf(w.Layout, shard)
	writeIDs(c, k, s, token, now)
	c.Key(k.categories(), k.streamed())
	c.Arg(token)
	writeEvidence(c, k, reads, s.Reports)
	c.Arg(len(s.Days))
	for _, d := range s.Days {
		w.writeDay(c, k, d, now)
	}
	c.Arg(len(s.Gauges))
	for _, g := range s.Gauges {
		c.Key(k.gauges(g.Category), k.gaugeTimes(g.Category))
		c.Arg(g.Category, &g.Key, strconv.FormatFloat(g.Value, 'g', -1, 64), g.Time, g.Rank)
	}
}

func (w Writer) writeDay(c *ledger.Call, k keys, d *change.Day, now time.Time) {
	streamed := ""
	if d.FirstStreamed != change.Never {
		streamed = strconv.FormatInt(d.FirstStreamed, 10)
	}
	// The script takes the keys with only named uses first, and then those with unnamed ones.
	uses, named, envs := d.Uses, 0, map[string][]*change.Use{}
	if d.Named {
		uses = slices.Clone(uses)
		for i, u := range uses {
			if u.Evidence == nil {
				continue
			}
			for _, in := range u.Evidence.Envs {
				envs[in.Env] = append(envs[in.Env], &change.Use{Key: u.Key, Count: in.Count})
			}
			if !u.Evidence.Unnamed {
				uses[i], uses[named] = uses[named], u
				named++
			}
		}
	}
	c.Key(k.lastUse(d.Category), k.readers(d.Category))
	c.Arg(d.Category, int(d.Day), streamed, named)
	w.writeCounts(c, k, d.Category, d.Day, uses, now)
	c.Arg(len(envs))
	for env, uses := range envs {
		c.Key(k.services(d.Category))
		c.Arg(envField + env)
		w.writeCounts(c, k, inEnv(d.Category, env), d.Day, uses, now)
	}
}

func (w Writer) writeCounts(c *ledger.Call, k keys, category string, day calendar.Day, uses []*change.Use, now time.Time) {
	var low, high uint64
	for _, u := range uses {
		low, high = low+u.Count%totalBase, high+u.Count/totalBase
	}
	lowField, highField, tokenField := dayFields(day)
	c.Key(k.counts(category, day), k.days(category))
	c.Arg(w.expiryArg(day, now), lowField, low, highField, high, tokenField, len(uses))
	for _, u := range uses {
		c.Args = append(c.Args, &u.Count, &u.Key) // pointers need no allocation
	}
}

// expiryArg tells the script when a day's counts expire. Until a consumer has
// stored the retention, each day keeps the expiry that it has.
func (w Writer) expiryArg(day calendar.Day, now time.Time) string {
	if !w.Retention.Known() {
		return "unchanged"
	}
	if w.Retention.UsageDays == 0 {
		return "never"
	}
	if at := expiry(w.Layout, day, w.Retention.UsageDays); at.After(now) {
		return strconv.FormatInt(at.Unix(), 10)
	}
	return "past"
}
