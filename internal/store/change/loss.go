package change

// Loss is a range of offsets whose records Kafka no longer had when a shard needed them.
type Loss struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Log       string `json:"log"` // the topic's ID
	From      int64  `json:"from"`
	To        int64  `json:"to"`    // excluded
	Until     int64  `json:"until"` // the records were published no later than this
	// Kind is "" in a loss that the first release stored.
	Kind Kind `json:"kind,omitempty"`
	// Reason is "" if Kafka dropped the whole range while the app was meant to read it.
	Reason LossReason `json:"reason,omitempty"`
	// Removed is how many of the range's offsets compaction has emptied.
	Removed int64 `json:"-"`
}

// LossReason says why Kafka no longer had some records.
type LossReason string

const (
	// Compacted records were removed from among others that remain. A shard keeps one such
	// loss for each partition, and widens its range as more are found. Storing one with an
	// empty range deletes it.
	Compacted LossReason = "compacted"
	// BeforeStart records were gone when the app first read the partition.
	BeforeStart LossReason = "before_start"
)

// Records returns how many records may be missing.
func (l Loss) Records() int64 {
	if l.Reason == Compacted {
		return l.Removed
	}
	return l.To - l.From
}
