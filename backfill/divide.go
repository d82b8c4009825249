package backfill

import (
	"fmt"
	"math"
)

// divide is how the rows up to a usage job's cursor fell about before. Every
// before that is past counted and not past left gives the same counts.
type divide struct {
	counted int64 // the latest time of a row that was counted
	left    int64 // the earliest time of a row that was left to the stream
}

// noRows is the divide of a job that has neither counted nor left a row.
var noRows = divide{math.MinInt64, math.MaxInt64}

// parseDivide takes text that is no divide for one that allows no change.
func parseDivide(text string) (d divide) {
	if _, err := fmt.Sscanf(text, "%d,%d", &d.counted, &d.left); err != nil {
		return divide{math.MaxInt64, math.MinInt64}
	}
	return d
}

func (d divide) String() string { return fmt.Sprintf("%d,%d", d.counted, d.left) }

func (d divide) countedNothing() bool { return d.counted == noRows.counted }

func (d divide) allows(before int64) bool { return d.counted < before && before <= d.left }
