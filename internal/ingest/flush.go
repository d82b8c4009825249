package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// flush is one batch on its way to Redis.
type flush struct {
	lane        *lane
	batch       *change.Batch
	deadLetters []*kgo.Record
	partitions  []partitionFlush
	// histories are the changes to the partitions' lists of epochs.
	histories []ledger.Move

	done chan struct{}
	err  error
}

func (f *flush) run(ctx context.Context) {
	defer close(f.done)
	defer func() { f.batch, f.deadLetters = nil, nil }()
	l := f.lane
	// Dead letters go first: once the position has moved, nobody would send them.
	if f.err = l.letters.send(ctx, f.deadLetters, f.partitions); f.err != nil {
		return
	}
	if f.err = l.renewMarks(ctx, f.partitions); f.err != nil {
		l.metrics.flushErrors.Inc()
		return
	}
	moves := make([]ledger.Move, len(f.partitions))
	idle := true
	for i, p := range f.partitions {
		moves[i] = p.move
		idle = idle && slices.Equal(p.move.From, p.move.To)
	}
	started := time.Now()
	f.err = l.Store.Flush(ctx, f.batch.Shards(), slices.Concat(moves, f.histories))
	f.noteOutcomes()
	if f.err != nil {
		if !errors.Is(f.err, ledger.ErrMoved) {
			l.metrics.flushErrors.Inc()
		}
		return
	}
	if !idle {
		l.metrics.flushSeconds.Observe(time.Since(started).Seconds())
	}
	for _, p := range f.partitions {
		l.owned.confirm(p.cursor.ID, p.to)
		l.letters.flushed(p)
		l.reportApplied(p)
		for _, o := range p.outcomes {
			l.metrics.countOutcome(p.cursor.Topic, o.Outcome)
		}
	}
}

// reportIfApplied handles a flush that returned an error, but may have reached Redis. It
// reports the partitions whose stored position shows that it did, since their records will not
// be read again.
func (f *flush) reportIfApplied(stored func(*cursor) []string) {
	for _, p := range f.partitions {
		if home := p.cursor.source.Home; stored(p.cursor)[home] == p.move.To[home] {
			f.lane.reportApplied(p)
		}
		for _, o := range p.outcomes {
			if stored(p.cursor)[o.shard] == p.move.To[o.shard] {
				f.lane.metrics.countOutcome(p.cursor.Topic, o.Outcome)
			}
		}
	}
}

// reportApplied puts one partition's part of a successful flush in the metrics and the log.
func (l *lane) reportApplied(p partitionFlush) {
	l.metrics.count(p.cursor.Topic, p.counts)
	for _, loss := range p.counts.losses {
		if lost := l.owned.markReported(loss); lost > 0 {
			l.metrics.lost.WithLabelValues(loss.Topic).Add(float64(lost))
			l.Logger.Error("Kafka dropped records before they were applied",
				"topic", loss.Topic, "partition", loss.Partition, "from", loss.From, "to", loss.To-1)
		}
	}
}
