package progress

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// StopError says in full sentences why a partition must not be read until the operator has
// chosen where to continue.
type StopError string

func (s StopError) Error() string { return string(s) }

// choices ends the message of a StopError that --continue-from can lift.
const choices = " Choose where to go on, with consumer --continue-from=committed (the group's offsets on this cluster), " +
	"start (the topic holds only new records) or end (it holds only records that were counted)."

// unknownCluster stands for the cluster of a log that only the first release has read.
const unknownCluster = "?"

// LogChanges says what has become of the logs that the ledgers name.
//
// A topic that has a new ID on the same cluster was created again, so all its records are new.
// On another cluster it may be a copy, whose records have already been counted under other
// offsets. Only the operator knows which those are, so such a topic is stopped.
type LogChanges struct {
	// Stopped has the topics that must not be read.
	Stopped map[string]StopError
	// Deleted has the deleted logs that Redis has no note of yet, by ledger.LogKey.
	Deleted map[string]ledger.DeletedLog

	ledger *ledger.Ledger
	// stored has positions and histories by source, and positions has the former parsed.
	stored    map[string][]string
	positions map[string][]Position
	// present has the ID of each topic that exists.
	present map[string]string
	cluster string
	// clusters has the cluster of each log. Those in unsaved are not in Redis yet.
	clusters, unsaved map[string]string
	noted             map[string]ledger.DeletedLog
	// unexplained has the logs that were either deleted or left on another cluster.
	unexplained map[string]ledger.DeletedLog
	// newlyNamed has the stopped topics that the app never read under their present names.
	newlyNamed map[string]bool
	allPresent bool
}

// FindLogChanges compares the ledgers with the topics. It writes nothing.
func FindLogChanges(ctx context.Context, l *ledger.Ledger, topics kafka.Metadata) (*LogChanges, error) {
	s := &LogChanges{
		Stopped: map[string]StopError{}, Deleted: map[string]ledger.DeletedLog{}, ledger: l, cluster: topics.Cluster,
		stored: map[string][]string{}, positions: map[string][]Position{}, present: map[string]string{},
		unsaved: map[string]string{}, unexplained: map[string]ledger.DeletedLog{},
		newlyNamed: map[string]bool{}, allPresent: len(topics.Missing) == 0,
	}
	var sources, histories []string
	for _, p := range topics.Partitions {
		sources, histories = append(sources, p.String()), append(histories, HistorySource(p.ID))
		s.present[p.Topic] = p.Log()
	}
	for _, topic := range topics.Missing {
		sources = append(sources, kafka.ID{Topic: topic}.String())
	}
	if err := s.readPositions(ctx, sources, histories); err != nil {
		return nil, err
	}
	if err := s.stopNewNames(ctx, topics.Partitions); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(sources, func(source string) bool { return len(s.oldLogs(source)) > 0 }) {
		return s, nil
	}

	// The old topic may have had more partitions.
	others, err := l.Sources(ctx)
	if err != nil {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(source string) bool {
		topic := ledger.TopicOf(source)
		return s.stored[source] != nil || s.present[topic] == "" && !slices.Contains(topics.Missing, topic)
	})
	if err := s.readPositions(ctx, others, nil); err != nil {
		return nil, err
	}
	if err := s.readNotes(ctx); err != nil {
		return nil, err
	}
	for _, source := range slices.Concat(sources, others) {
		for log, applied := range s.oldLogs(source) {
			s.classify(ledger.DeletedLog{Source: source, Log: log, Applied: applied}, slices.Contains(sources, source))
		}
	}
	return s, nil
}

func (s *LogChanges) readPositions(ctx context.Context, sources, histories []string) error {
	all := slices.Concat(sources, histories)
	stored, err := s.ledger.Positions(ctx, all...)
	for i := range stored {
		s.stored[all[i]] = stored[i]
	}
	for _, source := range sources {
		// A position that cannot be read is reported when its partition is resumed.
		s.positions[source], _ = ledger.ParsePositions(s.stored[source])
	}
	return err
}

// resume calls Resume with the positions and histories that s has read.
func (s *LogChanges) resume(ctx context.Context, leader Leader, p kafka.Partition, bounds kafka.Bounds) (Resumption, error) {
	return Resume(ctx, leader, p, bounds, s.stored[p.String()], PriorState{Histories: s.stored[HistorySource(p.ID)]})
}

func (s *LogChanges) readNotes(ctx context.Context) (err error) {
	if s.noted != nil {
		return nil
	}
	if s.clusters, err = s.ledger.Clusters().All(ctx); err == nil {
		s.noted, err = s.ledger.DeletedLogs().All(ctx)
	}
	return err
}

// oldLogs returns the logs that some shard is in and that Kafka does not have, each with its lowest offset.
func (s *LogChanges) oldLogs(source string) map[string]int64 {
	logs, present := map[string]int64{}, s.present[ledger.TopicOf(source)]
	for _, p := range s.positions[source] {
		if lowest, seen := logs[p.Log]; p.Log != "" && p.Log != present && (!seen || p.Offset < lowest) {
			logs[p.Log] = p.Offset
		}
	}
	return logs
}

// clusterOf returns the cluster of an old log. If none is stored, any topic that still has the
// ID in its positions proves that the app is on the same cluster as before. Save must store
// the answer before any record is read, because a position in a new topic would look like such
// proof.
func (s *LogChanges) clusterOf(log string) string {
	if cluster, known := s.clusters[log]; known {
		return cluster
	}
	cluster := unknownCluster
	for source, positions := range s.positions {
		if present := s.present[ledger.TopicOf(source)]; present != "" && slices.ContainsFunc(positions, func(p Position) bool { return p.Log == present }) {
			cluster = s.cluster
		}
	}
	s.clusters[log], s.unsaved[log] = cluster, cluster
	return cluster
}

// classify decides whether a partition's old log was deleted, or whether its topic must stop.
// inUse is false for a partition that the new topic does not have.
func (s *LogChanges) classify(old ledger.DeletedLog, inUse bool) {
	topic := ledger.TopicOf(old.Source)
	switch cluster := s.clusterOf(old.Log); {
	case cluster == s.cluster, cluster == unknownCluster && s.present[topic] == "":
		s.addDeleted(old)
	case !inUse:
	case cluster == unknownCluster:
		s.unexplained[ledger.LogKey(old.Source, old.Log)] = old
		s.Stopped[topic] = StopError(fmt.Sprintf("Topic %s is not being read: it is not the topic that was read before. It was deleted and created "+
			"again, or it is a copy on another cluster, whose records would count twice.", topic) + choices)
	case s.present[topic] == "":
		s.Stopped[topic] = StopError(fmt.Sprintf("Topic %s is not being read: it was read on the Kafka cluster %s, and kafka.brokers now leads to "+
			"the cluster %s, which has no such topic. Correct kafka.brokers, or create the topic.", topic, cluster, s.cluster))
	default:
		s.Stopped[topic] = StopError(fmt.Sprintf("Topic %s is not being read: it was read on the Kafka cluster %s, and kafka.brokers now leads to "+
			"the cluster %s, where copied records would count twice.", topic, cluster, s.cluster) + choices)
	}
}

func (s *LogChanges) addDeleted(old ledger.DeletedLog) {
	key := ledger.LogKey(old.Source, old.Log)
	// A last flush may have come after the note was made.
	if note, noted := s.noted[key]; !noted || note.Applied != old.Applied {
		old.Noticed = note.Noticed
		s.Deleted[key] = old
	}
}

// Save stores what was found. A writer must call it before it moves a position to another log,
// because the old position is the only evidence of the change.
func (s *LogChanges) Save(ctx context.Context, kindOf func(topic string) change.Kind) error {
	if err := s.readNotes(ctx); err != nil {
		return err
	}
	for topic, log := range s.present {
		if cluster, known := s.clusters[log]; (!known || cluster != s.cluster) && !s.newlyNamed[topic] {
			s.unsaved[log] = s.cluster
		}
	}
	// A move is over once every topic has arrived and is being read.
	if home, known := s.clusters[homeField]; !known || home != s.cluster && s.allPresent && len(s.Stopped) == 0 {
		s.unsaved[homeField] = s.cluster
	}
	if err := s.ledger.Clusters().Set(ctx, s.unsaved); err != nil {
		return err
	}
	for key, old := range s.Deleted {
		old.Kind = kindOf(ledger.TopicOf(old.Source))
		if old.Noticed == 0 {
			old.Noticed = time.Now().UnixMilli()
		}
		s.Deleted[key] = old
	}
	if err := s.ledger.DeletedLogs().Set(ctx, s.Deleted); err != nil {
		return err
	}
	// A broker that is starting may report an existing topic as missing. So forget the
	// deletion of any log that is present again.
	returned := maps.Clone(s.noted)
	maps.DeleteFunc(returned, func(_ string, note ledger.DeletedLog) bool {
		return note.Log != s.present[ledger.TopicOf(note.Source)] || len(s.oldLogs(note.Source)) > 0
	})
	keys := slices.Collect(maps.Keys(returned))
	if err := s.ledger.LogEnds().Delete(ctx, keys...); err != nil {
		return err
	}
	return s.ledger.DeletedLogs().Delete(ctx, keys...)
}
