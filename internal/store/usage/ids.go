package usage

import (
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// maxIDMargin is how long past its window an ID is kept, unless the window is shorter. A record
// reaches Kafka some time after its timestamp, and a partition's timestamps are not quite in order.
const maxIDMargin = 5 * time.Minute

// reachedField comes before a source's name in the hash of IDs.
const reachedField = "reached:"

// writeIDs adds the arguments of plan_ids in ids.lua.
func writeIDs(c *ledger.Call, k keys, s *change.Shard, token string, now time.Time) {
	w, in := s.Window, s.Identified
	if w == nil {
		c.Arg("")
		return
	}
	c.Key(k.ids(), k.idQueue())
	c.Arg("ids", w.Length.Milliseconds(), min(w.Length, maxIDMargin).Milliseconds(), now.UnixMilli(), token)
	if in == nil {
		c.Arg("", "")
	} else {
		c.Arg(in.Verdicts, slices.Max(in.Stamps))
		for i := range in.IDs {
			c.Args = append(c.Args, &in.IDs[i])
		}
		for i := range in.Stamps {
			c.Args = append(c.Args, &in.Stamps[i])
		}
	}
	c.Arg(len(w.Sources))
	for _, source := range w.Sources {
		c.Arg(reachedField + source)
	}
	c.Arg(len(w.Reached))
	for source, time := range w.Reached {
		c.Arg(reachedField+source, time)
	}
}
