package caveat

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// tolerableLag is how long a record may wait before answers say so.
const tolerableLag = 5 * time.Minute

// Backlog is what Kafka holds that Redis does not have yet.
type Backlog struct {
	// Records are waiting to be applied, and the oldest of them has Waited.
	Records int64
	Waited  time.Duration
	// Held records are behind an open transaction, and the first has been HeldFor.
	Held    int64
	HeldFor time.Duration
	// Missing are the topics that do not exist.
	Missing []string
	// Stopped says in full sentences why some partitions are not being read.
	Stopped []string
	// Deleted has the deleted logs that no consumer has noted yet.
	Deleted map[string]ledger.DeletedLog
}

// backlog says why Redis may lack records that are in Kafka.
func (s *Source) backlog(ctx context.Context, kind Kind) []Cause {
	topics := s.Topics[kind]
	if s.Backlog == nil || len(topics) == 0 {
		return nil
	}
	b, err := s.Backlog(ctx, topics)
	var deleted []Cause
	if err == nil {
		deleted, err = s.deletions(ctx, kind, b.Deleted)
	}
	lagging := func(format string, args ...any) []Cause {
		return append(deleted, Cause{Code: Lagging, Message: fmt.Sprintf(format, args...), Scope: Scope{Kind: kind}})
	}
	switch {
	case err != nil:
		return lagging("Kafka cannot be asked whether records are waiting: %v", err)
	case len(b.Stopped) > 0:
		return lagging("%s", strings.Join(b.Stopped[:min(len(b.Stopped), describedCauses)], " "))
	case b.Waited > tolerableLag:
		return lagging("%d records are not applied yet, and the oldest has waited %s.", b.Records, b.Waited.Round(time.Second))
	case b.HeldFor > tolerableLag:
		return lagging("A Kafka transaction has been open for %s, and holds back %d records.", b.HeldFor.Round(time.Second), b.Held)
	case len(b.Missing) > 0 && len(b.Missing) < len(topics):
		// With no topic at all, the silence shows. Here the others would hide it.
		return lagging("Kafka has no topic %s, so records may be going to another name.", strings.Join(b.Missing, ", "))
	}
	return deleted
}
