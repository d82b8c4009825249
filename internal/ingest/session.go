package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

const (
	// idleCheck is how often idle partitions compare their ledgers, to notice a
	// Redis that has gone back in time.
	idleCheck = 2 * time.Second
	// Under a backlog, a batch is kept open for longer, because larger batches write each key
	// less often. The wait doubles with each batch, between these limits.
	minBacklogWait, maxBacklogWait = time.Second, 16 * time.Second
	// Readings begin with a longer wait, because a bucket that one batch holds whole is written once.
	minReadingsBacklogWait = 4 * time.Second
	// After one partition has failed, the others continue for a while, and then the session
	// restarts. The delay doubles between these limits while the failure lasts.
	minRestartDelay, maxRestartDelay = 500 * time.Millisecond, 8 * time.Second
	// lastFlushTimeout bounds the flushes at a rebalance or a shutdown. What they
	// miss is read again.
	lastFlushTimeout = 3 * time.Second
)

// session fetches, decodes and flushes a lane's partitions, with all three running
// concurrently.
type session struct {
	*lane
	cursors      map[kafka.ID]*cursor
	partitionErr error // why some partition is not being read; nil if all are
	// usageSources names all the app's partitions of usage, whoever owns them.
	usageSources []string

	batch         *change.Batch
	deadLetters   []*kgo.Record // of the batch's rejected records
	nonEmptySince time.Time     // when the batch got something to flush; zero if it has nothing
	backlogWait   time.Duration
	buckets       bucketGuesser

	flushCtx context.Context // outlives the session's own context by lastFlushTimeout
	inFlight *flush
	flushed  time.Time
}

func newSession(l *lane) *session {
	return &session{
		lane: l, cursors: map[kafka.ID]*cursor{},
		batch: change.NewBatch(l.Store.Layout, l.batchBytes), backlogWait: l.firstBacklogWait(), flushed: time.Now(),
		buckets: newBucketGuesser(),
	}
}

// run returns nil only if ctx has ended and all that was read is in Redis.
func (s *session) run(ctx context.Context) error {
	flushCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastFlushTimeout, abandon) })()
	s.flushCtx = flushCtx

	err := s.consume(ctx)
	var fromKafka kafkaError
	if err != nil && !errors.As(err, &fromKafka) {
		return err
	}
	// After an error from Kafka or the end of ctx, the records already read are still flushed.
	if !s.nonEmptySince.IsZero() {
		if err := s.startFlush(); err != nil {
			return err
		}
	}
	if flushErr := s.awaitFlush(); flushErr != nil {
		return flushErr
	}
	return err
}

func (s *session) consume(ctx context.Context) error {
	fetching, stop := context.WithCancel(ctx)
	defer stop()
	replies := s.startFetchers(fetching)
	var restart <-chan time.Time
	due := time.NewTimer(idleCheck)
	defer due.Stop()
	for {
		if s.partitionErr != nil && restart == nil {
			restart = time.After(s.restartDelay)
			s.restartDelay = min(2*s.restartDelay, maxRestartDelay)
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
		case fetched := <-replies:
			if err := s.add(ctx, fetched); err != nil {
				return err
			}
		case <-done:
			if err := s.awaitFlush(); err != nil {
				return err
			}
		case <-due.C:
		case <-restart:
			return kafkaError{s.partitionErr}
		case <-ctx.Done():
			return nil
		}
	}
}

// deadline is when the batch is to be flushed, if it does not fill first.
func (s *session) deadline() time.Time {
	switch {
	case s.nonEmptySince.IsZero():
		return s.flushed.Add(idleCheck)
	case s.backlogged():
		return s.nonEmptySince.Add(max(s.backlogWait, s.MaxWait))
	}
	return s.nonEmptySince.Add(s.MaxWait)
}

func (l *lane) firstBacklogWait() time.Duration {
	if l.usage {
		return minBacklogWait
	}
	return minReadingsBacklogWait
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
func (s *session) add(ctx context.Context, fetched reply) error {
	now := time.Now()
	for i := range fetched.chunks {
		chunk := &fetched.chunks[i]
		c := s.cursors[chunk.ID]
		if chunk.Err != nil {
			c.behind, s.partitionErr = false, fmt.Errorf("%s: %w", chunk.ID, chunk.Err)
			continue
		}
		if c.broken || ctx.Err() != nil {
			continue
		}
		s.lastFetches.note(c.ID, c.at.Log, chunk.End, now)
		c.reach.end, c.reach.asked = chunk.End, fetched.asked.UnixMilli()
		if c.beginChunk(s.batch, chunk, now) {
			s.markNonEmpty(now)
		}
		s.buckets.hadBacklog = s.buckets.hadBacklog || c.behind
		var flushErr error
		err := s.kafkaDecoder.Decode(chunk, func(r *kafka.Record) error {
			s.markNonEmpty(now)
			c.resumed.Epochs.Observe(r)
			if letter := c.apply(s.batch, r, now.UnixMilli()); letter != nil {
				s.deadLetters = append(s.deadLetters, letter)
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
			c.behind, c.broken, s.partitionErr = false, true, fmt.Errorf("%s: %w", chunk.ID, err)
		}
	}
	return nil
}

func (s *session) markNonEmpty(now time.Time) {
	if s.nonEmptySince.IsZero() {
		s.nonEmptySince = now
	}
}

// startFlush starts to flush the batch, and begins a new one. It first waits for the previous
// flush, which is how a full batch pauses fetching.
func (s *session) startFlush() error {
	if err := s.awaitFlush(); err != nil {
		return err
	}
	f := &flush{lane: s.lane, batch: s.batch, deadLetters: s.deadLetters, done: make(chan struct{})}
	for _, c := range s.cursors {
		if c.begun {
			f.partitions = append(f.partitions, c.endBatch(s.batch))
			if move, changed := c.resumed.Epochs.Move(c.at); changed {
				f.histories = append(f.histories, move)
			}
		}
	}
	if s.Store.Ledger.Format() >= 2 {
		s.buckets.mark(s.Store.Layout, s.batch.Shards(), s.backlogged())
	}
	s.setWindow(f)
	if s.backlogged() {
		s.backlogWait = min(2*s.backlogWait, maxBacklogWait)
	} else {
		s.backlogWait = s.firstBacklogWait()
	}
	s.batch, s.deadLetters, s.nonEmptySince = change.NewBatch(s.Store.Layout, s.batchBytes), nil, time.Time{}
	s.inFlight = f
	go f.run(s.flushCtx)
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
		s.failedFlush = f
		return f.err
	}
	s.redisWait.Succeed()
	if s.partitionErr == nil && len(f.partitions) == len(s.ids) {
		s.fetchWait.Succeed()
		s.restartDelay = minRestartDelay
	}
	return nil
}
