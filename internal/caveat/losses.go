package caveat

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/change"
)

// losses are the records that Kafka no longer had when they were to be read.
func (s *Source) losses(ctx context.Context, _ Kind) ([]Cause, error) {
	losses, err := s.Store.Ledger.Losses(ctx)
	var causes []Cause
	for _, l := range losses {
		causes = append(causes, s.lossCause(l))
	}
	return causes, err
}

func (s *Source) lossCause(l change.Loss) Cause {
	// Until is part of the ID, because it moves when one more shard misses the same offsets.
	c := Cause{
		Code: RecordsLost, ID: NewID(l.Topic, l.Partition, l.Log, l.From, l.To, l.Until),
		Scope: Scope{Kind: s.kindOf(l), Until: l.Until},
	}
	c.Message = fmt.Sprintf("Kafka dropped up to %s of the topic %s (partition %d, offsets %d to %d) before they were read. They may be of any date up to %s. %s",
		plural(l.To-l.From, "record"), l.Topic, l.Partition, l.From, l.To-1, s.date(l.Until), howToRestore(c.Scope.Kind))
	return c
}

// kindOf returns "", which stands for both kinds, if the first release stored the
// loss and the configuration does not name its topic.
func (s *Source) kindOf(l change.Loss) Kind {
	for kind, topics := range s.Topics {
		if l.Kind == "" && slices.Contains(topics, l.Topic) {
			return kind
		}
	}
	return l.Kind
}

func howToRestore(kind Kind) string {
	if kind == Readings {
		return "Send the readings again, or load them with a backfill."
	}
	return "If you can tell which records they were, send those again, and no others: a use that is sent twice counts twice."
}
