// Package progress compares the ledgers with Kafka, to say how far the whole
// group has come. It needs no membership, so any instance can ask.
package progress

import (
	"time"

	"github.com/tallymeter/tallymeter/internal/caveat"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

// Partition is how far one partition has been applied.
type Partition struct {
	Topic     string
	Partition int32
	// Applied is the next offset of the shard that is furthest behind.
	Applied int64
	// End is the last stable offset.
	End int64
	Lag int64
	// Waited is how long the oldest unapplied record has waited.
	Waited time.Duration
	// Held is the records past End, which an open transaction keeps from all
	// readers. With no Lag, HeldFor is how long the first of them has waited.
	Held    int64
	HeldFor time.Duration
}

// Status is the progress on some topics.
type Status struct {
	Partitions []Partition // by topic and number
	// Missing are the topics that do not exist. They hold nothing to apply.
	Missing []string
	// Stopped says in full sentences why some partitions are not being read.
	Stopped []string
	// Deleted has the deleted logs that no consumer has noted yet.
	Deleted map[string]ledger.DeletedLog
}

// Lag returns the records yet to be applied, and the longest that one has waited.
func (s Status) Lag() (records int64, waited time.Duration) {
	for _, p := range s.Partitions {
		records, waited = records+p.Lag, max(waited, p.Waited)
	}
	return records, waited
}

// Held is Lag for the records behind open transactions. A transaction that
// hangs stops a partition without any lag.
func (s Status) Held() (records int64, waited time.Duration) {
	for _, p := range s.Partitions {
		records, waited = records+p.Held, max(waited, p.HeldFor)
	}
	return records, waited
}

// Backlog sums the status up for the source of caveats.
func (s Status) Backlog() caveat.Backlog {
	b := caveat.Backlog{Missing: s.Missing, Stopped: s.Stopped, Deleted: s.Deleted}
	b.Records, b.Waited = s.Lag()
	b.Held, b.HeldFor = s.Held()
	return b
}
