package ingest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// maxFetchAge is how recent the last fetch from a deleted log must be, for the end offset in
// that fetch to be trusted as the log's final one.
const maxFetchAge = 10 * time.Second

// lastFetches has the last fetch from each log that this process has read. It is kept across
// rebalances, since deleting a topic causes one.
type lastFetches struct {
	mu   sync.Mutex
	last map[partitionLog]lastFetch
}

type partitionLog struct {
	kafka.ID
	log string
}

type lastFetch struct {
	end int64
	// received is when this reply was handled, and previous is when the one before it was. The
	// age counts from previous, because a reply may have waited long while the process was
	// paused.
	previous, received time.Time
}

func (s *lastFetches) note(id kafka.ID, log string, end int64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.last = map[partitionLog]lastFetch{}
	}
	p := partitionLog{id, log}
	s.last[p] = lastFetch{end, cmp.Or(s.last[p].received, now), now}
}

// endsOfDeletedLogs returns the end offsets of the recently fetched logs that no longer exist,
// by ledger.LogKey.
func (s *lastFetches) endsOfDeletedLogs(topics kafka.Metadata) map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.last, func(_ partitionLog, seen lastFetch) bool { return time.Since(seen.previous) > maxFetchAge })
	present := map[string]bool{}
	for _, p := range topics.Partitions {
		present[p.Log()] = true
	}
	ends := map[string]int64{}
	for p, seen := range s.last {
		if !present[p.log] {
			ends[ledger.LogKey(p.String(), p.log)] = seen.end
		}
	}
	return ends
}

// saveLogChanges stores what has become of the logs that were read, and returns the topics
// that must not be read.
func (c *consumer) saveLogChanges(ctx context.Context, topics kafka.Metadata) (stopped map[string]progress.StopError, err error) {
	if err := c.Store.Ledger.LogEnds().Set(ctx, c.lastFetches.endsOfDeletedLogs(topics)); err != nil {
		return nil, err
	}
	changes, err := progress.FindLogChanges(ctx, c.Store.Ledger, topics)
	if err != nil {
		return nil, err
	}
	return changes.Stopped, changes.Save(ctx, c.kindOf)
}

// saveLogChangesIfDeleted calls saveLogChanges if a topic is missing or has just been
// replaced. No lane may be left to do so, because a deleted topic is assigned to nobody.
func (c *consumer) saveLogChangesIfDeleted(ctx context.Context, topics kafka.Metadata) {
	if len(topics.Missing) > 0 || len(c.lastFetches.endsOfDeletedLogs(topics)) > 0 {
		ctx, cancel := context.WithTimeout(ctx, topicPoll)
		defer cancel()
		_, _ = c.saveLogChanges(ctx, topics) // The next poll tries again, and the lanes report a Redis that is down.
	}
}

// saveIfDiverged records in Redis that a partition's log was truncated, or has diverged at an
// unknown offset, if the result of Resume says so. A StopError is recorded too, because a
// restored broker can no longer be recognised once its epoch has caught up.
func (l *lane) saveIfDiverged(ctx context.Context, id kafka.ID, stored []string, r progress.Resumption, resumeErr error) error {
	var stop progress.StopError
	if !r.Guessed && !r.Truncated && !errors.As(resumeErr, &stop) {
		return nil
	}
	return l.Store.Ledger.UncertainResumes().Set(ctx, map[string]ledger.UncertainResume{
		ledger.LogKey(id.String(), stored[0]): {Kind: l.kindOf(id.Topic), Source: id.String(), Truncated: r.Truncated && !r.Guessed},
	})
}
