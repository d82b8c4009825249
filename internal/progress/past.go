package progress

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/change"
)

// Past is what is known of a partition apart from its positions. It tells a loss
// from a first start when Redis has forgotten everything.
type Past struct {
	// Histories are what the shards hold for HistorySource, read in one step with their positions.
	Histories []string
	// Committed says that the group has committed an offset above 0.
	Committed bool
	// Logs are those that this process has read under the partition's name,
	// oldest first.
	Logs []Extent
}

// Extent is the part of a log that the app should have.
type Extent struct {
	Log         string
	Origin, End int64
}

// With returns the past after a look at a log.
func (p Past) With(e Extent) Past {
	p.Logs = append(slices.DeleteFunc(slices.Clone(p.Logs), func(old Extent) bool { return old.Log == e.Log }), e)
	return p
}

// extents returns every log that the ledgers or the past know of, oldest first.
func extents(positions []Position, past Past) []Extent {
	known := slices.Clone(past.Logs)
	for _, p := range positions {
		if i := indexOf(known, p.Log); i >= 0 {
			known[i].Origin, known[i].End = min(known[i].Origin, p.Origin), max(known[i].End, p.Offset)
		} else if p.Log != "" {
			known = slices.Insert(known, 0, Extent{p.Log, p.Origin, p.Offset})
		}
	}
	return known
}

func indexOf(extents []Extent, log string) int {
	return slices.IndexFunc(extents, func(e Extent) bool { return e.Log == log })
}

// origin returns the offset from which a shard with no position in the present
// log should have its records.
func origin(log string, start int64, known []Extent, committed bool) int64 {
	if i := indexOf(known, log); i >= 0 {
		return min(known[i].Origin, start)
	}
	if committed || len(known) > 0 {
		return 0
	}
	return start
}

// unread returns what some shard lacks of logs that went with a deleted topic,
// as far as anyone saw them reach.
func unread(log string, known []Extent, positions []Position) (losses []change.Loss) {
	for i, old := range known {
		from := old.End
		for _, held := range positions {
			if held.Log == old.Log {
				from = min(from, held.Offset)
			} else if held.Log != log && indexOf(known, held.Log) < i {
				from = old.Origin
			}
		}
		if old.Log != log && from < old.End {
			losses = append(losses, change.Loss{Log: old.Log, From: from, To: old.End})
		}
	}
	return losses
}
