package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/setting"
	"github.com/tallymeter/tallymeter/internal/waiting"
	"github.com/tallymeter/tallymeter/schema"
)

// lane consumes some partitions of one kind into one batch.
//
// Its life is a series of sessions. Each starts from what the ledgers say, and
// ends at the first surprise from either server. So start-up, crashes, lost
// replies, rival owners, rollbacks and changes of leader all take one path.
type lane struct {
	*consumer
	usage      bool
	ids        []kafka.ID
	batchBytes int64

	steps   *kafka.Decoder
	records *schema.Decoder
	letters deadLetters

	redisWait, fetchWait *waiting.Wait
	// grace is how long the next session goes on once a partition is in trouble.
	grace time.Duration
	// doubted is the flush that ended the last session, if one did.
	doubted *flush
	// replaying has the marks of the partitions that the session is reading again, by source.
	replaying map[string]ledger.Replay
	// rollback is the note of the rollback that began those replays, if one did.
	rollback map[string]int64
}

func newLane(c *consumer, usage bool, ids []kafka.ID) (*lane, error) {
	steps, err := kafka.NewDecoder()
	if err != nil {
		return nil, err
	}
	records, err := schema.NewDecoder(c.Rules)
	if err != nil {
		return nil, err
	}
	return &lane{
		consumer: c, usage: usage, ids: ids, steps: steps, records: records,
		letters:   deadLetters{consumer: c, copied: map[kafka.ID]progress.Position{}},
		grace:     firstGrace,
		redisWait: waiting.For(c.Logger, "Redis"),
		fetchWait: waiting.For(c.Logger, "a partition"),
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
	// A rewind is counted only once the answers are flagged.
	if l.doubted != nil {
		l.metrics.rewinds.Inc()
		l.doubted.settle(func(c *cursor) []string { return stored[slices.Index(l.ids, c.ID)] })
		l.doubted = nil
	}

	topics, err := l.Client.Metadata(ctx, l.topics)
	if err != nil {
		return nil, kafkaError{err}
	}
	stopped, err := l.survey(ctx, topics)
	if err != nil {
		return nil, err
	}
	partitions := slices.DeleteFunc(slices.Clone(topics.Partitions), func(p kafka.Partition) bool { return !slices.Contains(l.ids, p.ID) })
	bounds := l.Client.Bounds(ctx, partitions)
	s := newSession(l)
	if len(partitions) < len(l.ids) {
		s.trouble = fmt.Errorf("some of %v no longer exist", l.ids)
	}
	for _, p := range partitions {
		if stop, ok := stopped[p.Topic]; ok {
			s.trouble = stop
			continue
		}
		i, past := slices.Index(l.ids, p.ID), l.owned.pastOf(p.ID)
		held := stored[i]
		past.Histories = stored[len(l.ids)+i]
		r, err := progress.Resume(ctx, l.Client, p, *bounds[p.ID], held, past)
		if err := l.noteDoubt(ctx, p.ID, held, r, err); err != nil {
			return nil, err
		}
		if err != nil {
			s.trouble = fmt.Errorf("%s: %w", p.ID, err)
			continue
		}
		s.cursors[p.ID] = newCursor(l, p, r, held)
	}
	// Until the marks are stored, the positions from before a rollback must be remembered.
	if err := replays.mark(ctx, topics.Partitions, stopped, bounds, s.cursors); err != nil {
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
		return nil, kafkaError{s.trouble}
	}
	return s, nil
}
