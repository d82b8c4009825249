// Package progress compares the positions in Redis with what Kafka holds. It owns two answers:
// where a consumer must resume a partition ([Resume]), and how far the whole group has come
// ([Monitor]). Neither needs membership of the group, so any instance can ask.
//
// A log is one partition of one topic ID: a topic that is deleted and created again has new
// logs. Each shard resumes right after the last record that it shares with the present log,
// even if Kafka has truncated that log. Offsets that Kafka no longer has are returned as
// losses. If the place cannot be known, the result says that it is a guess, or the partition
// stops with a [StopError].
package progress

import (
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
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
	// Held is the number of records past End, which no reader gets until an open transaction
	// ends. When Lag is 0, HeldFor is how long the first of them has waited.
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
	// Deleted has the deleted logs that no consumer has recorded in Redis yet.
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

// Backlog returns the summary of the status from which caveats are raised.
func (s Status) Backlog() caveat.Backlog {
	b := caveat.Backlog{Missing: s.Missing, Stopped: s.Stopped, Deleted: s.Deleted}
	b.Records, b.Waited = s.Lag()
	b.Held, b.HeldFor = s.Held()
	return b
}
