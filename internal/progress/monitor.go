package progress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	measureTimeout = 4 * time.Second
	parallelism    = 8
)

// Monitor measures progress. It is safe for concurrent use.
type Monitor struct {
	kafka  *kafka.Client
	ledger *ledger.Ledger

	mu     sync.Mutex
	oldest map[kafka.ID]oldestRecord
}

// oldestRecord is the oldest unapplied record of a partition.
type oldestRecord struct {
	log    string
	offset int64
	since  time.Time
}

// NewMonitor returns a Monitor. It does no I/O.
func NewMonitor(k *kafka.Client, l *ledger.Ledger) *Monitor {
	return &Monitor{kafka: k, ledger: l, oldest: map[kafka.ID]oldestRecord{}}
}

// Status returns the progress on topics as of now. It fails unless Redis and
// every partition's leader answer.
func (m *Monitor) Status(ctx context.Context, topics []string) (Status, error) {
	if len(topics) == 0 {
		return Status{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	found, err := m.kafka.Metadata(ctx, topics)
	if err != nil {
		return Status{}, err
	}
	changes, err := FindLogChanges(ctx, m.ledger, found)
	if err != nil {
		return Status{}, err
	}
	stops := make([]StopError, len(found.Partitions))
	measured, err := m.measure(ctx, found.Partitions, func(i int, bounds kafka.Bounds) (int64, error) {
		p := found.Partitions[i]
		if _, stopped := changes.Stopped[p.Topic]; stopped {
			return bounds.Start, bounds.Err
		}
		r, err := changes.resume(ctx, epochsOnly{m.kafka}, p, bounds)
		if errors.As(err, &stops[i]) {
			return bounds.Start, nil
		}
		if r.Guessed {
			stops[i] = StopError(fmt.Sprintf("Partition %s is no longer the log that was read, and no consumer has gone on with it yet.", p.ID))
		}
		return r.Applied(), err
	})
	if err != nil {
		return Status{}, err
	}
	status := Status{Partitions: measured, Missing: found.Missing, Deleted: changes.Deleted}
	for _, stop := range slices.Concat(slices.Sorted(maps.Values(changes.Stopped)), stops) {
		if stop != "" {
			status.Stopped = append(status.Stopped, string(stop))
		}
	}
	return status, nil
}

// epochsOnly is a Leader that compares only epochs. Fetching a record as well would be too
// slow for every query.
type epochsOnly struct{ *kafka.Client }

func (epochsOnly) RecordDiffers(context.Context, kafka.PartitionOffset, int32, int64) (bool, error) {
	return false, nil
}

// FromPositions measures progress from positions that the caller remembers, so it works while
// Redis is down. A position without a Log is taken to be in the present log. Partitions for
// which Kafka gives no answer are left out.
func (m *Monitor) FromPositions(ctx context.Context, topics []string, applied map[kafka.ID]Position) []Partition {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	all, _, _ := m.kafka.Partitions(ctx, topics)
	var partitions []kafka.Partition
	for _, p := range all {
		if _, ok := applied[p.ID]; ok {
			partitions = append(partitions, p)
		}
	}
	measured, _ := m.measure(ctx, partitions, func(i int, bounds kafka.Bounds) (int64, error) {
		at := applied[partitions[i].ID]
		if at.Offset < 0 || at.Log != "" && at.Log != partitions[i].Log() {
			return bounds.Start, bounds.Err
		}
		return at.Offset, bounds.Err
	})
	return measured
}

// measure returns the partitions that it could measure, and the first failure.
func (m *Monitor) measure(ctx context.Context, partitions []kafka.Partition, applied func(int, kafka.Bounds) (int64, error)) ([]Partition, error) {
	bounds := m.kafka.Bounds(ctx, partitions)
	results := make([]*Partition, len(partitions))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, p := range partitions {
		group.Go(func() (err error) {
			b := *bounds[p.ID]
			result := Partition{Topic: p.Topic, Partition: p.Number, End: b.End}
			if result.Applied, err = applied(i, b); err == nil && result.Applied < b.End {
				result.Lag = b.End - result.Applied
				result.Waited, err = m.waited(ctx, p, max(result.Applied, b.Start))
			}
			result.Held = b.Written - b.End
			if err == nil && result.Held > 0 && result.Lag == 0 {
				result.HeldFor, err = m.waited(ctx, p, b.End)
			}
			if err != nil {
				return fmt.Errorf("partition %s: %w", p.ID, err)
			}
			results[i] = &result
			return nil
		})
	}
	err := group.Wait()
	measured := make([]Partition, 0, len(partitions))
	for _, result := range results {
		if result != nil {
			measured = append(measured, *result)
		}
	}
	return measured, err
}

// waited returns the age of the record at offset, from its batch's timestamp. If that is
// missing or in the future, the age counts from the first call for that record.
func (m *Monitor) waited(ctx context.Context, p kafka.Partition, offset int64) (time.Duration, error) {
	m.mu.Lock()
	w, known := m.oldest[p.ID]
	m.mu.Unlock()
	if !known || w.log != p.Log() || w.offset != offset {
		stamp, err := m.kafka.Timestamp(ctx, kafka.PartitionOffset{Partition: p, Offset: offset})
		if err != nil {
			return 0, err
		}
		w = oldestRecord{p.Log(), offset, time.Now()}
		if stamp > 0 && stamp < w.since.UnixMilli() {
			w.since = time.UnixMilli(stamp)
		}
		m.mu.Lock()
		m.oldest[p.ID] = w
		m.mu.Unlock()
	}
	return time.Since(w.since), nil
}
