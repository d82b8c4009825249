package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/schema"
)

// lane consumes some partitions, all of usage or all of readings, into one batch.
//
// It runs one session after another. Each starts from the positions in the ledgers, and ends
// at the first error from Kafka or Redis. So start-up, crashes, lost replies, rival owners,
// rollbacks and changes of leader are all handled by the same code.
type lane struct {
	*consumer
	usage      bool
	ids        []kafka.ID
	batchBytes int64

	kafkaDecoder  *kafka.Decoder
	recordDecoder *schema.Decoder
	readers       map[string]*schema.MessageReader // by topic
	letters       deadLetters

	redisWait, fetchWait *waiting.Wait
	// restartDelay is how long a session continues after one of its partitions has failed.
	restartDelay time.Duration
	// failedFlush is the flush whose error ended the last session, if one did. It may still
	// have reached Redis.
	failedFlush *flush
	// replaying has the marks of the partitions that the session is reading again, by source.
	replaying map[string]ledger.Replay
	// rollback is the note of the rollback that began those replays, if one did.
	rollback map[string]int64
}

func newLane(c *consumer, usage bool, ids []kafka.ID) (*lane, error) {
	kafkaDecoder, err := kafka.NewDecoder()
	if err != nil {
		return nil, err
	}
	recordDecoder, err := schema.NewDecoder(c.Rules)
	if err != nil {
		return nil, err
	}
	readers := map[string]*schema.MessageReader{}
	topics := c.ReadingTopics
	if usage {
		topics = c.UsageTopics
	}
	for _, topic := range topics {
		if readers[topic], err = recordDecoder.NewMessageReader(usage, c.Rules.MappingOf(topic)); err != nil {
			return nil, err
		}
	}
	return &lane{
		consumer: c, usage: usage, ids: ids, kafkaDecoder: kafkaDecoder, recordDecoder: recordDecoder, readers: readers,
		letters:      deadLetters{consumer: c, copied: map[kafka.ID]progress.Position{}},
		restartDelay: minRestartDelay,
		redisWait:    waiting.For(c.Logger, "Redis"),
		fetchWait:    waiting.For(c.Logger, "a partition"),
	}, nil
}

// kafkaError marks an error as Kafka's. A session's other errors are Redis's.
type kafkaError struct{ error }

func (e kafkaError) Unwrap() error { return e.error }

// run returns when ctx ends, or with a setting.Error.
func (l *lane) run(ctx context.Context) error {
	for {
		s, err := l.open(ctx)
		if err == nil {
			err = s.run(ctx)
		}
		var wrong *setting.Error
		var fromKafka kafkaError
		switch {
		case errors.As(err, &wrong):
			return err
		case ctx.Err() != nil:
			if s != nil && err != nil && !errors.As(err, &fromKafka) {
				l.Logger.Warn("the last flush failed, so the next owner will read its records again", "cause", err)
			}
			return nil
		case errors.Is(err, ledger.ErrMoved):
			l.Logger.Info("going back to what Redis holds", "partitions", l.ids)
		case errors.As(err, &fromKafka):
			l.fetchWait.Fail(kafka.Explain(fromKafka.error))
			l.fetchWait.Pause(ctx)
		default:
			l.redisWait.Fail(err)
			l.redisWait.Pause(ctx)
		}
	}
}

// open reads the ledgers, then Kafka, and returns a session for the partitions
// that can be read now.
func (l *lane) open(ctx context.Context) (*session, error) {
	if err := l.Store.Ledger.SaveSettings(ctx); err != nil {
		return nil, err
	}
	sources := make([]string, 2*len(l.ids))
	for i, id := range l.ids {
		sources[i], sources[len(l.ids)+i] = id.String(), progress.HistorySource(id)
	}
	stored, err := l.Store.Ledger.Positions(ctx, sources...)
	if err != nil {
		return nil, err
	}
	replays, err := l.noticeRollback(ctx, stored)
	if err != nil {
		return nil, err
	}
	// The rewind is counted in the metrics only now that noticeRollback has given the answers
	// their caveat.
	if l.failedFlush != nil {
		l.metrics.rewinds.Inc()
		l.failedFlush.reportIfApplied(func(c *cursor) []string { return stored[slices.Index(l.ids, c.ID)] })
		l.failedFlush = nil
	}

	topics, err := l.Client.Metadata(ctx, l.topics)
	if err != nil {
		return nil, kafkaError{err}
	}
	if !l.usage && l.Erases != nil {
		if err := l.Erases.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	stopped, err := l.saveLogChanges(ctx, topics)
	if err != nil {
		return nil, err
	}
	partitions := slices.DeleteFunc(slices.Clone(topics.Partitions), func(p kafka.Partition) bool { return !slices.Contains(l.ids, p.ID) })
	bounds := l.Client.Bounds(ctx, partitions)
	s := newSession(l)
	s.usageSources = l.usageSources(topics.Partitions)
	if len(partitions) < len(l.ids) {
		s.partitionErr = fmt.Errorf("some of %v no longer exist", l.ids)
	}
	for _, p := range partitions {
		if stop, ok := stopped[p.Topic]; ok {
			s.partitionErr = stop
			continue
		}
		i, prior := slices.Index(l.ids, p.ID), l.owned.priorStateOf(p.ID)
		held := stored[i]
		prior.Histories = stored[len(l.ids)+i]
		r, err := progress.Resume(ctx, l.Client, p, *bounds[p.ID], held, prior)
		if err := l.saveIfDiverged(ctx, p.ID, held, r, err); err != nil {
			return nil, err
		}
		if err != nil {
			s.partitionErr = fmt.Errorf("%s: %w", p.ID, err)
			continue
		}
		s.cursors[p.ID] = newCursor(l, p, r, held)
	}
	// The marks are stored first, because confirm overwrites the remembered positions that
	// prove a rollback.
	if err := replays.complete(ctx, topics.Partitions, stopped, bounds, s.cursors); err != nil {
		return nil, err
	}
	for id, c := range s.cursors {
		at := progress.Position{Offset: c.resumed.Applied()}
		if c.stored[0] != "" && !c.resumed.Replaced && at.Offset == c.at.Offset {
			at = c.at
		}
		l.owned.confirm(id, at)
	}
	if len(s.cursors) == 0 {
		return nil, kafkaError{s.partitionErr}
	}
	return s, nil
}
