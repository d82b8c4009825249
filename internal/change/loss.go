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
}
