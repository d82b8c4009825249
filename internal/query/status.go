package query

import (
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Status is how far the stream has been applied, and what has gone wrong with it.
type Status struct {
	Progress progress.Status
	Tallies  ledger.Tallies
	// Losses leaves out the records that were gone before the app first started.
	Losses []change.Loss
	// Format is the app's storage format, and Sealed says that no bucket is waiting to be sealed.
	Format int
	Sealed bool
	// Erasing says that Redis may still hold something that is erased.
	Erasing bool
}

// Status returns the state of all the app's topics.
func (s *Service) Status(ctx context.Context) (status Status, err error) {
	// Progress is read first, so that "caught up" vouches for the counts beside it.
	if status.Progress, err = s.progressOn(ctx, slices.Concat(s.options.UsageTopics, s.options.ReadingTopics)); err != nil {
		return status, err
	}
	if status.Erasing, err = s.store.Erases.Pending(ctx); err != nil {
		return status, err
	}
	if status.Tallies, err = s.store.Ledger.Tallies(ctx); err != nil {
		return status, err
	}
	if status.Sealed, err = s.store.Readings.Sealed(ctx, time.Now()); err != nil {
		return status, err
	}
	app, err := s.store.Ledger.Survey(ctx)
	if err != nil {
		return status, err
	}
	status.Format, status.Sealed = app.Format, status.Sealed && !app.Unfinished()
	losses, err := s.store.Ledger.Losses(ctx)
	status.Losses = slices.DeleteFunc(losses, func(l change.Loss) bool { return l.Reason == change.BeforeStart })
	return status, err
}

// After Kafka has let a query's wait run out, the queries of the next silentPeriod wait
// only for shortKafkaWait. Otherwise they would use up http.max_queries, and no query would get an answer.
const (
	silentPeriod   = 10 * time.Second
	shortKafkaWait = 100 * time.Millisecond
)

func (s *Service) backlog(ctx context.Context, topics []string) (caveat.Backlog, error) {
	began := time.Now()
	until, _ := s.silentUntil.Load(topics[0])
	wasSilent := until != nil && began.Before(until.(time.Time))
	if wasSilent {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, shortKafkaWait)
		defer cancel()
	}
	status, err := s.progressOn(ctx, topics)
	switch timeout := s.options.KafkaTimeout; {
	case err == nil:
		s.silentUntil.Delete(topics[0])
	case !wasSilent && timeout > 0 && time.Since(began) >= timeout:
		s.silentUntil.Store(topics[0], time.Now().Add(silentPeriod))
	}
	return status.Backlog(), err
}

func (s *Service) progressOn(ctx context.Context, topics []string) (progress.Status, error) {
	if len(topics) == 0 {
		return progress.Status{}, nil
	}
	if s.options.KafkaTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.options.KafkaTimeout)
		defer cancel()
	}
	return s.options.Progress.Status(ctx, topics)
}
