package caveat

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// deletedTopics returns a cause for each topic that may have held unread records when it was
// deleted.
func (s *Source) deletedTopics(ctx context.Context, kind Kind) ([]Cause, error) {
	deleted, err := s.Store.Ledger.DeletedLogs().All(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(deleted, func(_ string, d ledger.DeletedLog) bool { return d.Kind != kind })
	return s.deletions(ctx, kind, deleted)
}

// deletions returns a cause for each topic with a partition that nobody saw being read to its end.
func (s *Source) deletions(ctx context.Context, kind Kind, deleted map[string]ledger.DeletedLog) ([]Cause, error) {
	if len(deleted) == 0 {
		return nil, nil
	}
	ends, err := s.Store.Ledger.LogEnds().All(ctx)
	if err != nil {
		return nil, err
	}
	byLog := map[string]ledger.DeletedLog{}
	for key, d := range deleted {
		if end, watched := ends[key]; !watched || end > d.Applied {
			d.Applied, d.Noticed = d.Applied+byLog[d.Log].Applied, max(d.Noticed, byLog[d.Log].Noticed)
			byLog[d.Log] = d
		}
	}
	var causes []Cause
	for _, log := range slices.Sorted(maps.Keys(byLog)) {
		d := byLog[log]
		causes = append(causes, Cause{
			Code: RecordsLost, ID: NewID("deleted", log, d.Applied), Scope: Scope{Kind: kind, Until: d.Noticed},
			Message: fmt.Sprintf("Topic %s was deleted while no consumer was at its end, so any records that it held unread are lost. "+
				"If a copy took its place, the copied records count twice.", ledger.TopicOf(d.Source)),
		})
	}
	return causes, nil
}

// changedLogs returns a cause for each partition whose log was truncated, or was replaced so
// that it was not certain from which offset to go on.
func (s *Source) changedLogs(ctx context.Context, kind Kind) ([]Cause, error) {
	resumes, err := s.Store.Ledger.UncertainResumes().All(ctx)
	var causes []Cause
	for _, name := range slices.Sorted(maps.Keys(resumes)) {
		if d := resumes[name]; d.Kind == kind {
			effect := "It is not certain where the two part, so records may be missing or counted twice."
			if d.Truncated {
				effect = "Kafka dropped its latest records. Those that had been read stay counted, but any that were still unread are missing."
			}
			causes = append(causes, Cause{
				Code: RecordsLost, ID: NewID("uncertain resume", name), Scope: Scope{Kind: kind},
				Message: fmt.Sprintf("Partition %s is no longer the log that was read, as after an unclean election, a restore or a move to another cluster. %s",
					d.Source, effect),
			})
		}
	}
	return causes, err
}
