package ingest

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

// ownedPartitions is what this process remembers of its partitions. The commits and the lag
// metrics come from it, and it reveals a loss after Redis has lost everything.
type ownedPartitions struct {
	mu             sync.Mutex
	prior          map[kafka.ID]progress.PriorState
	reportedLosses map[change.Loss]int64 // by loss without its end: the offset up to which it has been reported
	// current has the partitions of this generation. A position that Redis does not hold has
	// no Log. It is used to measure lag, and is never committed.
	current map[kafka.ID]progress.Position
}

// assign records a new assignment, and returns its partitions in order.
func (o *ownedPartitions) assign(assignments map[string][]kafkago.PartitionAssignment) []kafka.ID {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.prior == nil {
		o.prior, o.reportedLosses = map[kafka.ID]progress.PriorState{}, map[change.Loss]int64{}
	}
	o.current = map[kafka.ID]progress.Position{}
	var ids []kafka.ID
	for topic, partitions := range assignments {
		for _, p := range partitions {
			id := kafka.ID{Topic: topic, Number: int32(p.ID)}
			prior := o.prior[id]
			prior.Committed = p.Offset > 0
			o.prior[id], o.current[id] = prior, progress.Position{Offset: p.Offset}
			ids = append(ids, id)
		}
	}
	// Forget the partitions that went to other members. Those may read logs that this process
	// never sees, and an incomplete list of logs would report false losses.
	maps.DeleteFunc(o.prior, func(id kafka.ID, _ progress.PriorState) bool { _, kept := o.current[id]; return !kept })
	slices.SortFunc(ids, func(a, b kafka.ID) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
	})
	return ids
}

func (o *ownedPartitions) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current = nil
}

// confirm notes how far every shard has a partition's records.
func (o *ownedPartitions) confirm(id kafka.ID, at progress.Position) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current[id] = at
}

// noteExtent records how far a partition's log reaches.
func (o *ownedPartitions) noteExtent(id kafka.ID, e progress.Extent) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.prior[id] = o.prior[id].With(e)
}

// markReported records that a loss is being reported, and returns how many of its offsets this
// process had not reported before.
func (o *ownedPartitions) markReported(loss change.Loss) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	to := loss.To
	loss.To, loss.Until = 0, 0
	from := max(o.reportedLosses[loss], loss.From)
	o.reportedLosses[loss] = max(from, to)
	return max(0, to-from)
}

func (o *ownedPartitions) priorStateOf(id kafka.ID) progress.PriorState {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.prior[id]
}

func (o *ownedPartitions) positions() map[kafka.ID]progress.Position {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.current)
}

// offsets returns the positions that Redis has confirmed.
func (o *ownedPartitions) offsets() map[kafka.ID]int64 {
	offsets := map[kafka.ID]int64{}
	for id, at := range o.positions() {
		if at.Log != "" {
			offsets[id] = at.Offset
		}
	}
	return offsets
}
