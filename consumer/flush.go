package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

// flush is one batch on its way to Redis.
type flush struct {
	lane     *lane
	batch    *aggregator.Batch
	rejected []*kgo.Record
	steps    []step
	// histories are the changes to the partitions' lists of epochs.
	histories []ledger.Move

	done chan struct{}
	err  error
}

func (f *flush) run(ctx context.Context) {
	defer close(f.done)
	defer func() { f.batch, f.rejected = nil, nil }()
	l := f.lane
	// Dead letters go first: once the position has moved, nobody would send them.
	if f.err = l.letters.send(ctx, f.rejected, f.steps); f.err != nil {
		return
	}
	if f.err = l.renewMarks(ctx, f.steps); f.err != nil {
		l.metrics.flushErrors.Inc()
		return
	}
	moves := make([]ledger.Move, len(f.steps))
	idle := true
	for i, s := range f.steps {
		moves[i] = s.move
		idle = idle && slices.Equal(s.move.From, s.move.To)
	}
	started := time.Now()
	if f.err = l.Store.Flush(ctx, f.batch.Shards(), append(moves, f.histories...)); f.err != nil {
		if !errors.Is(f.err, ledger.ErrMoved) {
			l.metrics.flushErrors.Inc()
		}
		return
	}
	if !idle {
		l.metrics.flushSeconds.Observe(time.Since(started).Seconds())
	}
	for _, s := range f.steps {
		l.owned.confirm(s.cursor.ID, s.to)
		l.letters.flushed(s)
		l.tell(s)
	}
}

// settle counts the records of a failed flush in the metrics, if the ledgers
// show that they will not be counted again.
func (f *flush) settle(stored func(*cursor) []string) {
	for _, s := range f.steps {
		if home := s.cursor.source.Home; stored(s.cursor)[home] == s.move.To[home] {
			f.lane.tell(s)
		}
	}
}

// tell puts a step that Redis has taken in the metrics and the log.
func (l *lane) tell(s step) {
	l.metrics.count(s.cursor.Topic, s.counts)
	for _, loss := range s.counts.losses {
		if news := l.owned.news(loss); news > 0 {
			l.metrics.lost.WithLabelValues(loss.Topic).Add(float64(news))
			l.Logger.Error("Kafka dropped records before they were applied",
				"topic", loss.Topic, "partition", loss.Partition, "from", loss.From, "to", loss.To-1)
		}
	}
}
