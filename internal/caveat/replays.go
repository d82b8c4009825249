package caveat

import (
	"context"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/ledger"
)

// replays returns a cause while some partition is being read again and some shard has not yet
// caught up with it.
func (s *Source) replays(ctx context.Context, kind Kind) ([]Cause, error) {
	replays, err := s.Store.Ledger.Replays().All(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(replays, func(source string, r ledger.Replay) bool { return !s.reads(kind, r.Kind, source) })
	sources := slices.Collect(maps.Keys(replays))
	stored, err := s.Store.Ledger.Positions(ctx, sources...)
	if err != nil {
		return nil, err
	}
	unfinished := 0
	for i, source := range sources {
		positions, err := ledger.ParsePositions(stored[i])
		if err != nil {
			return nil, err
		}
		if !replays[source].IsOver(positions) {
			unfinished++
		}
	}
	if unfinished == 0 {
		return nil, nil
	}
	return []Cause{{Code: Lagging, Scope: Scope{Kind: kind}, Message: "Redis went back in time, or a write to it was interrupted, " +
		"so it lacks records of " + plural(unfinished, "partition") + ". This ends when a consumer has read them again from Kafka."}}, nil
}

// reads reports whether answers of a kind rest on a partition. A topic that has
// left the configuration is no longer read, so nothing could end its causes.
func (s *Source) reads(kind, partitionKind Kind, source string) bool {
	return kind == partitionKind && (s.Topics == nil || slices.Contains(s.Topics[kind], ledger.TopicOf(source)))
}
