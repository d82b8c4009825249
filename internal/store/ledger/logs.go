package ledger

import (
	"github.com/tallymeter/tallymeter/internal/store/change"
)

// Clusters stores the ID of the Kafka cluster on which each log was read, by the ID of the
// log.
func (l *Ledger) Clusters() Notes[string] {
	return Notes[string]{l.client, l.layout.App + ":#clusters"}
}

// LogKey names the note about one partition of a log.
func LogKey(source, log string) string { return source + " " + log }

// DeletedLog is a partition of a topic that was deleted.
type DeletedLog struct {
	Kind   change.Kind `json:"kind"`
	Source string      `json:"source"`
	Log    string      `json:"log"`
	// Applied is the offset that every shard had reached.
	Applied int64 `json:"applied"`
	// Noticed is when a consumer found that it was gone.
	Noticed int64 `json:"noticed"`
}

// DeletedLogs stores each DeletedLog by its LogKey.
func (l *Ledger) DeletedLogs() Notes[DeletedLog] {
	return Notes[DeletedLog]{l.client, l.layout.App + ":#deleted-logs"}
}

// LogEnds stores, by LogKey, the offset at which a deleted log ended, if a consumer was
// reading it when it was deleted. It is a separate hash because another consumer may write the
// entry in DeletedLogs.
func (l *Ledger) LogEnds() Notes[int64] { return Notes[int64]{l.client, l.layout.App + ":#log-ends"} }

// UncertainResume says that a partition's log changed, and that reading went on from a place which may be wrong.
type UncertainResume struct {
	Kind   change.Kind `json:"kind"`
	Source string      `json:"source"`
	// Truncated says that the place is certain, and that the doubt is only about unread records beyond it.
	Truncated bool `json:"truncated,omitempty"`
}

// UncertainResumes stores each UncertainResume under a name that tells it from later ones.
func (l *Ledger) UncertainResumes() Notes[UncertainResume] {
	return Notes[UncertainResume]{l.client, l.layout.App + ":#uncertain-resumes"}
}
