package progress

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// homeField is the note, among those of the logs' clusters, of the cluster that the app last settled on.
const homeField = "#home"

// stopNewNames stops the topics that the app first meets during a move to another
// cluster. Copies often get new names, as MirrorMaker 2 gives them by default, so
// no position shows that their records have been counted.
func (s *LogChanges) stopNewNames(ctx context.Context, partitions []kafka.Partition) error {
	unread, readBefore := map[string]bool{}, map[string]bool{}
	for _, p := range partitions {
		if slices.Contains(s.stored[p.String()], "") {
			unread[p.Topic] = true
		}
	}
	if len(unread) == 0 {
		return nil
	}
	if err := s.readNotes(ctx); err != nil {
		return err
	}
	home, known := s.clusters[homeField]
	if !known || home == s.cluster {
		return nil
	}
	for source := range s.positions {
		if len(s.oldLogs(source)) > 0 {
			readBefore[ledger.TopicOf(source)] = true
		}
	}
	for topic := range unread {
		if !readBefore[topic] && s.clusters[s.present[topic]] != s.cluster {
			s.newlyNamed[topic] = true
			s.Stopped[topic] = StopError(fmt.Sprintf("Topic %s is not being read: the app has read the Kafka cluster %s, and kafka.brokers now leads to "+
				"the cluster %s, where this topic may be a copy whose records would count twice.", topic, home, s.cluster) + choices)
		}
	}
	return nil
}
