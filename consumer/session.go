package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/internal/kafka"
)

const (
	// idleCheck is how often idle partitions compare their ledgers, to notice a
	// Redis that has gone back in time.
	idleCheck = 2 * time.Second
	// Speed comes from writing each key less often, so under a backlog a batch
	// may grow for this long, twice as long each time.
	firstPatience, lastPatience = time.Second, 16 * time.Second
	// While one partition is in trouble the others go on for this long, then the
	// session starts afresh. The time doubles while the trouble lasts.
	firstGrace, lastGrace = 500 * time.Millisecond, 8 * time.Second
	// lastFlushTimeout bounds the flushes at a rebalance or a shutdown. What they
	// miss is read again.
	lastFlushTimeout = 3 * time.Second
)

// session fetches, decodes and flushes, all three at once.
type session struct {
	*lane
	cursors map[kafka.ID]*cursor
	trouble error // of a partition that is not being read

	batch    *aggregator.Batch
	rejected []*kgo.Record // the batch's dead letters
	opened   time.Time     // when the batch got something to flush; zero if it has nothing
	patience time.Duration

	writing  context.Context // outlives the session's own context by lastFlushTimeout
	inFlight *flush
	flushed  time.Time
}

func newSession(l *lane) *session {
	return &session{
		lane: l, cursors: map[kafka.ID]*cursor{},
		batch: aggregator.New(l.Store.Layout, l.batchBytes), patience: firstPatience, flushed: time.Now(),
	}
}

// run returns nil only if ctx has ended and all that was read is in Redis.
func (s *session) run(ctx context.Context) error {
	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastFlushTimeout, abandon) })()
	s.writing = writing

	err := s.pump(ctx)
	var fromKafka kafkaError
	if err != nil && !errors.As(err, &fromKafka) {
		return err
	}
	// Whatever was read before is good.
	if !s.opened.IsZero() {
		if err := s.startFlush(); err != nil {
			return err
		}
	}
	if flushErr := s.awaitFlush(); flushErr != nil {
		return flushErr
	}
	return err
}

func (s *session) pump(ctx context.Context) error {
	fetching, stop := context.WithCancel(ctx)
	defer stop()
	replies := s.startFetchers(fetching)
	var giveUp <-chan time.Time
	due := time.NewTimer(idleCheck)
	defer due.Stop()
	for {
		if s.trouble != nil && giveUp == nil {
			giveUp = time.After(s.grace)
			s.grace = min(2*s.grace, lastGrace)
		}
		var done <-chan struct{}
		if s.inFlight != nil {
			done = s.inFlight.done
			due.Stop()
		} else if wait := time.Until(s.deadline()); wait > 0 {
			due.Reset(wait)
		} else if err := s.startFlush(); err != nil {
			return err
		} else {
			continue
		}

		select {
		case chunks := <-replies:
			if err := s.add(ctx, chunks); err != nil {
				return err
			}
		case <-done:
			if err := s.awaitFlush(); err != nil {
				return err
			}
		case <-due.C:
		case <-giveUp:
			return kafkaError{s.trouble}
		case <-ctx.Done():
			return nil
		}
	}
}

// deadline is when the batch is to be flushed, if it does not fill first.
func (s *session) deadline() time.Time {
	switch {
	case s.opened.IsZero():
		return s.flushed.Add(idleCheck)
	case s.backlogged():
		return s.opened.Add(max(s.patience, s.MaxWait))
	}
	return s.opened.Add(s.MaxWait)
}

func (s *session) backlogged() bool {
	for _, c := range s.cursors {
		if c.behind {
			return true
		}
	}
	return false
}

// add decodes a reply into the batch, and flushes whenever that is full.
func (s *session) add(ctx context.Context, chunks []kafka.Chunk) error {
	now := time.Now()
	for i := range chunks {
		chunk := &chunks[i]
		c := s.cursors[chunk.ID]
		if chunk.Err != nil {
			c.behind, s.trouble = false, fmt.Errorf("%s: %w", chunk.ID, chunk.Err)
			continue
		}
		if c.broken || ctx.Err() != nil {
			continue
		}
		s.sightings.note(c.ID, c.at.Log, chunk.End, now)
		if c.begin(s.batch, chunk, now) {
			s.touch(now)
		}
		var flushErr error
		err := s.steps.Decode(chunk, func(r *kafka.Record) error {
			s.touch(now)
			c.resumed.Trail.Note(r)
			if letter := c.apply(s.batch, r, now.UnixMilli()); letter != nil {
				s.rejected = append(s.rejected, letter)
			}
			if s.batch.Full() {
				flushErr = s.startFlush()
			}
			return flushErr
		})
		if flushErr != nil {
			return flushErr
		}
		if err != nil {
			c.behind, c.broken, s.trouble = false, true, fmt.Errorf("%s: %w", chunk.ID, err)
		}
	}
	return nil
}

func (s *session) touch(now time.Time) {
	if s.opened.IsZero() {
		s.opened = now
	}
}

// startFlush hands over the batch and begins the next. It first waits for the
// flush before, which is how a full batch pauses fetching.
func (s *session) startFlush() error {
	if err := s.awaitFlush(); err != nil {
		return err
	}
	f := &flush{lane: s.lane, batch: s.batch, rejected: s.rejected, done: make(chan struct{})}
	for _, c := range s.cursors {
		if c.begun {
			f.steps = append(f.steps, c.cut(s.batch))
			if move, changed := c.resumed.Trail.Move(c.at); changed {
				f.histories = append(f.histories, move)
			}
		}
	}
	if s.backlogged() {
		s.patience = min(2*s.patience, lastPatience)
	} else {
		s.patience = firstPatience
	}
	s.batch, s.rejected, s.opened = aggregator.New(s.Store.Layout, s.batchBytes), nil, time.Time{}
	s.inFlight = f
	go f.run(s.writing)
	return nil
}

func (s *session) awaitFlush() error {
	f := s.inFlight
	if f == nil {
		return nil
	}
	<-f.done
	s.inFlight, s.flushed = nil, time.Now()
	if f.err != nil {
		s.doubted = f
		return f.err
	}
	s.redisWait.Over()
	if s.trouble == nil && len(f.steps) == len(s.ids) {
		s.fetchWait.Over()
		s.grace = firstGrace
	}
	return nil
}
