package caveat

import (
	"context"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// replays returns a cause while some partition is being read again and some shard has not yet
// caught up with it.
func (s *Source) replays(ctx context.Context, kind Kind) ([]Cause, error) {
	replays, err := s.Store.Ledger.Replays().All(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(replays, func(_ string, r ledger.Replay) bool { return r.Kind != kind })
	sources := slices.Sorted(maps.Keys(replays))
	stored, err := s.Store.Ledger.Positions(ctx, sources...)
	if err != nil {
		return nil, err
	}
	var causes []Cause
	unfinished := 0
	for i, source := range sources {
		positions, err := ledger.ParsePositions(stored[i])
		if err != nil {
			return nil, err
		}
		switch replay := replays[source]; {
		case replay.IsOver(positions):
		case s.Topics == nil || slices.Contains(s.Topics[kind], ledger.TopicOf(source)):
			unfinished++
		default:
			causes = append(causes, s.abandonedReplay(source, replay))
		}
	}
	if unfinished == 0 {
		return causes, nil
	}
	message := "Redis went back in time, or a write to it was interrupted, so it lacks records of " + plural(unfinished, "partition") +
		". This ends when a consumer has read them again from Kafka."
	if s.Topics == nil {
		message += " If their topic is no longer configured, consumer --caveats says how to end it."
	}
	return append(causes, Cause{Code: Lagging, Scope: Scope{Kind: kind}, Message: message}), nil
}

// abandonedReplay is the replay of a topic that has left the configuration. Acknowledging
// it deletes its mark, so it also ends for readers that do not know the configuration.
func (s *Source) abandonedReplay(source string, replay ledger.Replay) Cause {
	return Cause{
		Code: RecordsLost, ID: NewID("replay", source, replay.Log, replay.To), Scope: Scope{Kind: replay.Kind},
		Message: "Redis lacks records of the partition " + source + ", whose topic left the configuration while they were being read again. " +
			"To get them back, configure the topic again.",
		remove: func(ctx context.Context) error { return s.Store.Ledger.Replays().Delete(ctx, source) },
	}
}
