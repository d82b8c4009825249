package caveat

import (
	"context"
	"slices"
	"time"
)

// snapshot is the causes of one kind, as they were found at some time.
type snapshot struct {
	began time.Time
	// writeCount was read before the causes, so they include every write that it counts.
	writeCount string
	// erases is how many erases the instance knew. One that may not write to Redis can learn more.
	erases int
	causes Causes
}

// Causes returns the open causes that touch one kind of data. Call it before
// reading the data: called afterwards, it could vouch for records that the read missed.
//
// Finding them takes hundreds of Redis commands and several requests to Kafka. So the last
// result is used again if it is younger than ReuseFor, and Redis says that nothing has been
// written since. What rests on Redis is then still exact, and only Kafka's part has aged.
func (s *Source) Causes(ctx context.Context, kind Kind) (Causes, error) {
	if s.ReuseFor == 0 {
		return s.findCauses(ctx, kind)
	}
	began, erases := s.Now(), s.Store.Erases.Known().Len()
	writeCount, err := s.Store.Ledger.WriteCount(ctx)
	if err != nil {
		return nil, err
	}
	if stored, ok := s.snapshots.Load(kind); ok && writeCount != "" {
		last := stored.(*snapshot)
		if last.writeCount == writeCount && last.erases == erases && s.Now().Sub(last.began).Abs() < s.ReuseFor {
			return slices.Clone(last.causes), nil
		}
	}
	causes, err := s.findCauses(ctx, kind)
	// If the caller has given up, Kafka only seemed to be unreachable.
	if err == nil && ctx.Err() == nil {
		s.snapshots.Store(kind, &snapshot{began, writeCount, erases, slices.Clone(causes)})
	}
	return causes, err
}
