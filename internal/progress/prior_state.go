package progress

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// PriorState is what is known of a partition apart from its positions. When Redis has lost
// everything, it shows whether records missing from Kafka are a loss or were gone before the
// app first started.
type PriorState struct {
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

// With returns a copy that has e as its newest log.
func (p PriorState) With(e Extent) PriorState {
	p.Logs = append(slices.DeleteFunc(slices.Clone(p.Logs), func(old Extent) bool { return old.Log == e.Log }), e)
	return p
}

// knownLogs returns every log that the positions or the prior state name, oldest first.
func knownLogs(positions []Position, prior PriorState) []Extent {
	known := slices.Clone(prior.Logs)
	for _, p := range positions {
		if i := indexOf(known, p.Log); i >= 0 {
			known[i].Origin, known[i].End = min(known[i].Origin, p.Origin), max(known[i].End, p.Offset)
		} else if p.Log != "" {
			known = slices.Insert(known, 0, Extent{p.Log, p.Origin, p.Offset})
		}
	}
	return known
}

func indexOf(logs []Extent, log string) int {
	return slices.IndexFunc(logs, func(e Extent) bool { return e.Log == log })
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

// lossesInDeletedLogs returns the offsets of deleted logs that some shard has not applied. It
// counts up to the furthest offset that each log is known to have reached.
func lossesInDeletedLogs(log string, known []Extent, positions []Position) (losses []change.Loss) {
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
