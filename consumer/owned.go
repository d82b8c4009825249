package consumer

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
)

// owned is what this process remembers of partitions. It feeds the commits and
// the lag metrics, and shows a loss after Redis has forgotten everything.
type owned struct {
	mu   sync.Mutex
	past map[kafka.ID]progress.Past
	told map[change.Loss]int64 // where a loss was last said to end, by its beginning
	// current has the partitions of this generation. A position that Redis does
	// not hold has no Log: it serves the lag, and is never committed.
	current map[kafka.ID]progress.Position
}

// take notes a new assignment, and returns its partitions in order.
func (o *owned) take(assignments map[string][]kafkago.PartitionAssignment) []kafka.ID {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.past == nil {
		o.past, o.told = map[kafka.ID]progress.Past{}, map[change.Loss]int64{}
	}
	o.current = map[kafka.ID]progress.Position{}
	var ids []kafka.ID
	for topic, partitions := range assignments {
		for _, p := range partitions {
			id := kafka.ID{Topic: topic, Number: int32(p.ID)}
			past := o.past[id]
			past.Committed = p.Offset > 0
			o.past[id], o.current[id] = past, progress.Position{Offset: p.Offset}
			ids = append(ids, id)
		}
	}
	// Others will read the partitions that have left, and may see logs that we
	// do not. A past with gaps would make up losses.
	maps.DeleteFunc(o.past, func(id kafka.ID, _ progress.Past) bool { _, kept := o.current[id]; return !kept })
	slices.SortFunc(ids, func(a, b kafka.ID) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
	})
	return ids
}

func (o *owned) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current = nil
}

// confirm notes how far every shard has a partition's records.
func (o *owned) confirm(id kafka.ID, at progress.Position) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current[id] = at
}

// saw notes how far a partition's log reaches.
func (o *owned) saw(id kafka.ID, e progress.Extent) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.past[id] = o.past[id].With(e)
}

// news returns how many of a loss's offsets this process has not yet told of.
func (o *owned) news(loss change.Loss) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	to := loss.To
	loss.To, loss.Until = 0, 0
	told := max(o.told[loss], loss.From)
	o.told[loss] = max(told, to)
	return max(0, to-told)
}

func (o *owned) pastOf(id kafka.ID) progress.Past {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.past[id]
}

func (o *owned) positions() map[kafka.ID]progress.Position {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.current)
}

// offsets returns the positions that Redis has confirmed.
func (o *owned) offsets() map[kafka.ID]int64 {
	offsets := map[kafka.ID]int64{}
	for id, at := range o.positions() {
		if at.Log != "" {
			offsets[id] = at.Offset
		}
	}
	return offsets
}
