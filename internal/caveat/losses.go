package caveat

import (
	"context"
	"fmt"
	"slices"
)

// losses are the ranges of offsets that Kafka dropped before they were read.
func (s *Source) losses(ctx context.Context, kind Kind) ([]Cause, error) {
	losses, err := s.Store.Ledger.Losses(ctx)
	var causes []Cause
	for _, l := range losses {
		if s.Topics == nil || slices.Contains(s.Topics[kind], l.Topic) {
			causes = append(causes, Cause{
				Code: RecordsLost, ID: NewID(l), Scope: Scope{Kind: kind, Until: l.Until},
				Message: fmt.Sprintf("Kafka dropped up to %d records before they were read, and they may belong to this range.", l.To-l.From),
			})
		}
	}
	return causes, err
}
