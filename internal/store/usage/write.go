package usage

import (
	_ "embed" // the script
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Script is this package's part of the flush script.
//
//go:embed write.lua
var Script string

// Writer turns usage into arguments of the flush script.
type Writer struct {
	Layout    *format.Layout
	Retention ledger.Retention
}

// Write adds a shard's days and gauges to a call. token is new for each flush.
func (w Writer) Write(c *ledger.Call, shard int, s *change.Shard, token string, now time.Time) {
	k := keysOf(w.Layout, shard)
	c.Key(k.categories(), k.streamed())
	c.Arg(token, len(s.Days))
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
	var low, high uint64
	for _, u := range d.Uses {
		low, high = low+u.Count%totalBase, high+u.Count/totalBase
	}
	streamed := ""
	if d.FirstStreamed != change.Never {
		streamed = strconv.FormatInt(d.FirstStreamed, 10)
	}
	lowField, highField, tokenField := dayFields(d.Day)
	c.Key(k.counts(d.Category, d.Day), k.lastUse(d.Category), k.days(d.Category))
	c.Arg(d.Category, int(d.Day), w.expiryArg(d.Day, now), streamed, lowField, low, highField, high, tokenField, len(d.Uses))
	for _, u := range d.Uses {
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
