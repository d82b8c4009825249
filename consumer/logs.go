package consumer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/progress"
)

// watchedWithin is how soon after its last fetch a log must be found gone, for
// that fetch to stand for its end.
const watchedWithin = 10 * time.Second

// sightings has the last fetch from each log that this process has read. It
// outlasts a rebalance, since deleting a topic causes one.
type sightings struct {
	mu   sync.Mutex
	last map[partitionLog]sighting
}

type partitionLog struct {
	kafka.ID
	log string
}

type sighting struct {
	end int64
	// The reply was taken at received. It may have waited long for a paused process,
	// so its age counts from previous, when the reply before it was taken.
	previous, received time.Time
}

func (s *sightings) note(id kafka.ID, log string, end int64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.last = map[partitionLog]sighting{}
	}
	p := partitionLog{id, log}
	s.last[p] = sighting{end, cmp.Or(s.last[p].received, now), now}
}

// endsOfGone returns, by ledger.LogKey, the ends of the logs that have just gone.
func (s *sightings) endsOfGone(topics kafka.Metadata) map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.last, func(_ partitionLog, seen sighting) bool { return time.Since(seen.previous) > watchedWithin })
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

// survey stores what has become of the logs that were read, and says which topics must not be read.
func (c *consumer) survey(ctx context.Context, topics kafka.Metadata) (stopped map[string]progress.Stop, err error) {
	if err := c.Store.Ledger.LogEnds().Set(ctx, c.sightings.endsOfGone(topics)); err != nil {
		return nil, err
	}
	survey, err := progress.TakeSurvey(ctx, c.Store.Ledger, topics)
	if err != nil {
		return nil, err
	}
	return survey.Stopped, survey.Save(ctx, c.kindOf)
}

// surveyIfGone is survey for the topics that no lane may be left to notice.
func (c *consumer) surveyIfGone(ctx context.Context, topics kafka.Metadata) {
	if len(topics.Missing) > 0 || len(c.sightings.endsOfGone(topics)) > 0 {
		ctx, cancel := context.WithTimeout(ctx, topicPoll)
		defer cancel()
		_, _ = c.survey(ctx, topics) // The next poll tries again, and the lanes report a Redis that is down.
	}
}

// noteDoubt stores that a partition's log was truncated, or has changed in a way that
// cannot be followed, if what Resume returned says so. A restored broker hides the evidence
// once its epoch has caught up, so a Stop is noted too.
func (l *lane) noteDoubt(ctx context.Context, id kafka.ID, stored []string, r progress.Resumption, resumeErr error) error {
	var stop progress.Stop
	if !r.Guessed && !r.Truncated && !errors.As(resumeErr, &stop) {
		return nil
	}
	return l.Store.Ledger.UncertainResumes().Set(ctx, map[string]ledger.UncertainResume{
		ledger.LogKey(id.String(), stored[0]): {Kind: l.kindOf(id.Topic), Source: id.String(), Truncated: r.Truncated && !r.Guessed},
	})
}
