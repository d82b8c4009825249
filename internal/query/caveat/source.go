package caveat

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/store"
)

// Source gathers an app's causes. Store and Now are required. With those alone
// it gives the causes that Redis knows. It is safe for concurrent use.
type Source struct {
	Store *store.Store
	Now   func() time.Time
	// Topics are the configured topics of each kind.
	Topics map[Kind][]string
	// Jobs gives the data that each configured and enabled backfill job can write.
	Jobs map[string]Scope
	// Backlog asks Kafka what is waiting in some topics.
	Backlog func(ctx context.Context, topics []string) (Backlog, error)

	// ReuseFor is how long the causes may be used again while nothing is written to Redis.
	ReuseFor time.Duration

	usageOmissions, readingOmissions atomic.Pointer[cachedCauses]
	snapshots                        sync.Map // of *snapshot, by Kind
}

// origins are the functions that find causes in Redis. Each may also return
// causes of the other kind, which are then dropped.
var origins = []func(*Source, context.Context, Kind) ([]Cause, error){
	(*Source).replays,
	(*Source).losses,
	(*Source).deletedTopics,
	(*Source).changedLogs,
	(*Source).redisFaults,
	(*Source).jobs,
	(*Source).rejections,
	(*Source).expiredReadings,
	(*Source).displaced,
	(*Source).erases,
}

// findCauses asks Kafka and every origin.
func (s *Source) findCauses(ctx context.Context, kind Kind) (Causes, error) {
	// Kafka comes first, so that a record which has left the backlog is seen in Redis.
	causes := Causes(s.backlog(ctx, kind))
	found := make([][]Cause, len(origins))
	var group errgroup.Group
	for i, origin := range origins {
		group.Go(func() (err error) {
			found[i], err = origin(s, ctx, kind)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	causes = append(causes, slices.Concat(found...)...)
	causes = slices.DeleteFunc(causes, func(c Cause) bool { return c.Scope.Kind != "" && c.Scope.Kind != kind })
	return s.withoutAcknowledged(ctx, causes)
}

// All returns the open causes of both kinds, each once.
func (s *Source) All(ctx context.Context) (Causes, error) { return s.all(ctx, nil) }

// all is All, which may leave out some causes of displaced readings, but none with one of the IDs.
func (s *Source) all(ctx context.Context, ids []string) (Causes, error) {
	type identity struct {
		message string
		scope   Scope
	}
	var all Causes
	seen := map[identity]bool{}
	for _, kind := range []Kind{Usage, Readings} {
		causes, err := s.Causes(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, c := range causes {
			if id := (identity{c.ID + c.Message, c.Scope}); !seen[id] {
				seen[id], all = true, append(all, c)
			}
		}
	}
	all, m := all.cutMarks()
	if m == nil {
		return all, nil
	}
	displaced, err := m.list(ctx, ids)
	return append(all, displaced...), err
}
