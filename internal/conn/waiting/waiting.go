// Package waiting owns the retry pauses and log lines of a program that waits for a server. It
// logs the first failure at once, then a reminder every 30 seconds or when the cause changes,
// and finally the recovery. So an outage is visible, but never floods the log.
package waiting

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	remindAfter = 30 * time.Second
	// A new cause is logged sooner, but errors that differ only by a port number
	// must not make a flood.
	newCauseAfter = 3 * time.Second

	shortestPause = 20 * time.Millisecond
	longestPause  = time.Second
)

// Wait tracks the attempts to reach one thing, such as a server or a topic. It is safe for
// concurrent use.
type Wait struct {
	log  *slog.Logger
	what string

	mu     sync.Mutex
	since  time.Time // zero when not waiting
	logged time.Time
	cause  string
	pause  time.Duration
}

// For returns a Wait that logs "waiting for " and what.
func For(log *slog.Logger, what string) *Wait { return &Wait{log: log, what: what} }

// Fail notes a failed attempt.
func (w *Wait) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if w.since.IsZero() {
		w.since, w.logged = now, time.Time{}
	}
	w.pause = min(max(2*w.pause, shortestPause), longestPause)
	quiet := now.Sub(w.logged)
	if quiet >= remindAfter || (quiet >= newCauseAfter && err.Error() != w.cause) {
		w.logged, w.cause = now, err.Error()
		w.log.Warn("waiting for "+w.what, "cause", w.cause, "waited", now.Sub(w.since).Round(time.Second))
	}
}

// Pause sleeps before the next attempt, longer after each failure. It reports
// false if ctx has ended.
func (w *Wait) Pause(ctx context.Context) bool {
	w.mu.Lock()
	pause := w.pause
	w.mu.Unlock()
	return Sleep(ctx, pause)
}

// Succeed notes a successful attempt.
func (w *Wait) Succeed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.since.IsZero() {
		w.log.Info("no longer waiting for "+w.what, "waited", time.Since(w.since).Round(time.Millisecond))
	}
	w.since, w.pause = time.Time{}, 0
}

// Active reports whether the last attempt failed.
func (w *Wait) Active() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.since.IsZero()
}

// Sleep waits until d has passed or ctx ends. It reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
