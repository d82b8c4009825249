// Package refresh keeps a value that is loaded from outside, such as a catalog, up to date.
//
// It guarantees that a failed load never replaces a good value, and that whoever gets the
// older value also learns why it is stale.
package refresh

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// loadTimeout turns a database that hangs into a failed refresh.
	loadTimeout = time.Minute
	retryPause  = 10 * time.Second
)

// State is the result of the last good load.
type State[T any] struct {
	Value T
	// Loaded is when that load began. It is zero if no load has succeeded.
	Loaded time.Time
	// Stale is why the last refresh failed, or nil if it did not.
	Stale error
}

// Source loads one value again and again. Get is safe for concurrent use.
type Source[T any] struct {
	name   string
	every  time.Duration
	load   func(context.Context) (T, error)
	logger *slog.Logger

	tried     chan struct{} // closed after the first attempt
	markTried func()
	latest    atomic.Pointer[State[T]]
}

// New does no I/O. name is for messages, as in "the catalog of config". logger may be nil.
func New[T any](name string, every time.Duration, load func(context.Context) (T, error), logger *slog.Logger) *Source[T] {
	s := &Source[T]{name: name, every: every, load: load, logger: logger, tried: make(chan struct{})}
	s.markTried = sync.OnceFunc(func() { close(s.tried) })
	s.latest.Store(&State[T]{})
	return s
}

// Run loads and refreshes the value until ctx ends.
func (s *Source[T]) Run(ctx context.Context) {
	for {
		pause := s.every
		if s.Refresh(ctx) != nil {
			pause = min(pause, retryPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Refresh loads the value once. It must not be called twice at once, nor during Run.
func (s *Source[T]) Refresh(ctx context.Context) error {
	defer s.markTried()
	limited, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	started := time.Now()
	value, err := s.load(limited)
	if err == nil {
		s.latest.Store(&State[T]{Value: value, Loaded: started})
		return nil
	}
	if ctx.Err() == nil && s.logger != nil {
		s.logger.Warn("cannot load the catalog", "catalog", s.name, "error", err)
	}
	kept := *s.latest.Load()
	kept.Stale = err
	s.latest.Store(&kept)
	return err
}

// Get waits for the first attempt, and fails if the value has never loaded.
func (s *Source[T]) Get(ctx context.Context) (State[T], error) {
	select {
	case <-s.tried:
	case <-ctx.Done():
		return State[T]{}, fmt.Errorf("%s is still loading: %w", s.name, ctx.Err())
	}
	state := *s.latest.Load()
	if state.Loaded.IsZero() {
		return state, fmt.Errorf("%s has never loaded: %w", s.name, state.Stale)
	}
	return state, nil
}
