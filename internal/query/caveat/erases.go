package caveat

import (
	"context"
	"fmt"
)

// erases returns the causes for which Redis may hold readings that are erased. An erase holds no
// names, so they touch every series.
func (s *Source) erases(ctx context.Context, kind Kind) (causes []Cause, err error) {
	if kind != Readings {
		return nil, nil
	}
	pending, err := s.Store.Erases.Pending(ctx)
	if err != nil {
		return nil, err
	}
	if pending {
		causes = append(causes, Cause{
			Code: Lagging, Scope: Scope{Kind: Readings},
			Message: "An erase is still being applied, so this answer may show erased series, or only a part of their readings. " +
				"A running consumer that has readings.erase_topic finishes it within seconds.",
		})
	}
	lost, err := s.Store.Erases.Lost(ctx)
	if lost > 0 {
		causes = append(causes, Cause{
			Code: RecordsLost, Scope: Scope{Kind: Readings}, ID: NewID("erases", lost),
			Message: fmt.Sprintf("Kafka has deleted records of readings.erase_topic, and Redis may lack up to %d of those erases, "+
				"so this answer may show erased series. Set that topic's retention.ms and retention.bytes to -1, and erase those series again.", lost),
		})
	}
	return causes, err
}
