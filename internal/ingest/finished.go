package ingest

import (
	"math"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// bucketGuesser tells the store which buckets a backlog of readings has finished, so that they
// are sealed as they are written. A backlog is mostly in time order. A wrong guess only costs time.
type bucketGuesser struct {
	// hadBacklog says that some of the present batch was read from a backlog.
	hadBacklog bool
	// reached is the highest number of a bucket in the session's earlier batches.
	reached int64
}

func newBucketGuesser() bucketGuesser { return bucketGuesser{reached: math.MinInt64} }

// mark takes a batch that is about to be flushed. backlogged says that more records are waiting.
func (g *bucketGuesser) mark(l *format.Layout, shards []change.Shard, backlogged bool) {
	highest := g.reached
	for _, shard := range shards {
		for _, b := range shard.Buckets {
			highest = max(highest, b.Number)
		}
	}
	present := l.BucketOf(time.Now().UnixMilli())
	open := present
	if backlogged {
		open = min(open, highest)
	}
	for _, shard := range shards {
		for _, b := range shard.Buckets {
			b.Finished = g.hadBacklog && b.Number < open
			// Where all readings are kept, a later write to a block costs no more than one to a list.
			b.New = b.Number > g.reached && (b.Finished || l.KeepAll && b.Number < present)
		}
	}
	g.reached, g.hadBacklog = highest, backlogged
}
