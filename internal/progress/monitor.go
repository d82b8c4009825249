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

	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

const (
	askTimeout  = 4 * time.Second
	parallelism = 8
)

// Monitor measures progress. It is safe for concurrent use.
type Monitor struct {
	kafka  *kafka.Client
	ledger *ledger.Ledger

	mu     sync.Mutex
	oldest map[kafka.ID]waiter
}

// waiter is the oldest unapplied record of a partition.
type waiter struct {
	log    string
	offset int64
	since  time.Time
}

// NewMonitor does no I/O.
func NewMonitor(k *kafka.Client, l *ledger.Ledger) *Monitor {
	return &Monitor{kafka: k, ledger: l, oldest: map[kafka.ID]waiter{}}
}

// Status returns the progress on topics as of now. It fails unless Redis and
// every partition's leader answer.
func (m *Monitor) Status(ctx context.Context, topics []string) (Status, error) {
	if len(topics) == 0 {
		return Status{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, err := m.kafka.Metadata(ctx, topics)
	if err != nil {
		return Status{}, err
	}
	survey, err := TakeSurvey(ctx, m.ledger, found)
	if err != nil {
		return Status{}, err
	}
	stops := make([]Stop, len(found.Partitions))
	measured, err := m.measure(ctx, found.Partitions, func(i int, bounds kafka.Bounds) (int64, error) {
		p := found.Partitions[i]
		if _, stopped := survey.Stopped[p.Topic]; stopped {
			return bounds.Start, bounds.Err
		}
		r, err := survey.resume(ctx, epochsOnly{m.kafka}, p, bounds)
		if errors.As(err, &stops[i]) {
			return bounds.Start, nil
		}
		if r.Guessed {
			stops[i] = Stop(fmt.Sprintf("Partition %s is no longer the log that was read, and no consumer has gone on with it yet.", p.ID))
		}
		return r.Applied(), err
	})
	if err != nil {
		return Status{}, err
	}
	status := Status{Partitions: measured, Missing: found.Missing, Deleted: survey.Deleted}
	for _, stop := range slices.Concat(slices.Sorted(maps.Values(survey.Stopped)), stops) {
		if stop != "" {
			status.Stopped = append(status.Stopped, string(stop))
		}
	}
	return status, nil
}

// epochsOnly is a Log that fetches no record, which would be too slow for every query.
type epochsOnly struct{ *kafka.Client }

func (epochsOnly) RecordDiffers(context.Context, kafka.PartitionOffset, int32, int64) (bool, error) {
	return false, nil
}

// Since returns the progress of partitions from positions that the caller
// remembers, so it works while Redis is down. A position without a Log is taken
// to be in the present one. Partitions that Kafka cannot tell of are left out.
func (m *Monitor) Since(ctx context.Context, topics []string, applied map[kafka.ID]Position) []Partition {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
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
			if result.Held = b.Written - b.End; err == nil && result.Held > 0 && result.Lag == 0 {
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

// waited returns the age of the record at offset, by its batch's timestamp. If
// that is missing or ahead of the clock, it counts from the first time asked.
func (m *Monitor) waited(ctx context.Context, p kafka.Partition, offset int64) (time.Duration, error) {
	m.mu.Lock()
	w, known := m.oldest[p.ID]
	m.mu.Unlock()
	if !known || w.log != p.Log() || w.offset != offset {
		stamp, err := m.kafka.Timestamp(ctx, kafka.PartitionOffset{Partition: p, Offset: offset})
		if err != nil {
			return 0, err
		}
		w = waiter{p.Log(), offset, time.Now()}
		if stamp > 0 && stamp < w.since.UnixMilli() {
			w.since = time.UnixMilli(stamp)
		}
		m.mu.Lock()
		m.oldest[p.ID] = w
		m.mu.Unlock()
	}
	return time.Since(w.since), nil
}
