package caveat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// losses returns the causes for records that Kafka no longer had when they were to be read.
func (s *Source) losses(ctx context.Context, _ Kind) ([]Cause, error) {
	losses, err := s.Store.Ledger.Losses(ctx)
	var causes []Cause
	trimmed := map[string][]change.Loss{} // by topic
	for _, l := range losses {
		if l.Reason == change.BeforeStart {
			trimmed[l.Topic] = append(trimmed[l.Topic], l)
		} else {
			causes = append(causes, s.lossCause(l))
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(trimmed)) {
		causes = append(causes, s.trimmedCause(trimmed[topic]))
	}
	return causes, err
}

// trimmedCause returns one cause for the partitions of a topic that had already lost their
// oldest records when the app first read them. The topic's history is complete from the time
// at which the last of them begins.
func (s *Source) trimmedCause(partitions []change.Loss) Cause {
	l := slices.MaxFunc(partitions, func(a, b change.Loss) int { return cmp.Compare(a.Until, b.Until) })
	id := []any{ShortHistory, l.Topic}
	for _, p := range partitions {
		id = append(id, p.Partition, p.Log, p.To)
	}
	return Cause{
		Code: ShortHistory, ID: NewID(id...), Scope: Scope{Kind: l.Kind, Until: l.Until},
		Message: fmt.Sprintf("Kafka had dropped the oldest records of the topic %s before this app first read it: partition %d began at offset %d, "+
			"and reached back only to %s. Ask about later times, or load the earlier ones with a backfill.",
			l.Topic, l.Partition, l.To, s.Store.Layout.Calendar.Time(l.Until).Format(time.RFC3339)),
	}
}

func (s *Source) lossCause(l change.Loss) Cause {
	// Until is part of the ID, because it moves when one more shard misses the same offsets.
	c := Cause{
		Code: RecordsLost, ID: NewID(l.Topic, l.Partition, l.Log, l.From, l.To, l.Until, l.Removed),
		Scope: Scope{Kind: s.kindOf(l), Until: l.Until},
	}
	happened, wayOut := "Kafka dropped up to", howToRestore(c.Scope.Kind)
	if l.Reason == change.Compacted {
		happened = "Kafka's compaction removed"
		wayOut += " Set the topic's cleanup.policy to delete, or name it in kafka.compacted_topics if you compact it on purpose."
	}
	c.Message = fmt.Sprintf("%s %s of the topic %s (partition %d, offsets %d to %d) before this app had read that far. Any date up to %s may lack data. %s",
		happened, plural(l.Records(), "record"), l.Topic, l.Partition, l.From, l.To-1, s.date(l.Until), wayOut)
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
