package backfill

import (
	"fmt"
	"math"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// cutoffRange holds the latest counted time and the earliest skipped time among the
// rows up to a usage job's cursor. The job's cutoff, which is its setting "before",
// may move between them without changing any count.
type cutoffRange struct{ latestCounted, earliestSkipped int64 }

// anyCutoff is the range of a job that has neither counted nor skipped a row.
var anyCutoff = cutoffRange{math.MinInt64, math.MaxInt64}

// parseCutoffRange returns a range that allows no cutoff if it cannot read the text.
func parseCutoffRange(text string) (c cutoffRange) {
	if _, err := fmt.Sscanf(text, "%d,%d", &c.latestCounted, &c.earliestSkipped); err != nil {
		return cutoffRange{math.MaxInt64, math.MinInt64}
	}
	return c
}

func (c cutoffRange) String() string { return fmt.Sprintf("%d,%d", c.latestCounted, c.earliestSkipped) }

func (c cutoffRange) allows(cutoff int64) bool {
	return c.latestCounted < cutoff && cutoff <= c.earliestSkipped
}

// hasCounted reports whether a usage job counted any row on its way to a position.
func hasCounted(p jobs.Position) bool {
	return p.Cursor != rowid.None && parseCutoffRange(p.Detail).latestCounted != anyCutoff.latestCounted
}
