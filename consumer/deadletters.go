package consumer

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
)

const (
	// letterTimeout is how long one batch's dead letters are retried. While the
	// topic keeps failing they get only shortTimeout, or every flush would wait.
	letterTimeout = 10 * time.Second
	shortTimeout  = 500 * time.Millisecond
	letterBytes   = 640 // of a record in memory, beside its key, value and message
)

// deadLetters copies rejected records to kafka.dead_letter_topic, at least once.
type deadLetters struct {
	consumer *consumer
	failing  bool
	copied   map[kafka.ID]progress.Position
}

// write returns the dead letter for a record, or nil if no topic is set.
func (d *deadLetters) write(b *aggregator.Batch, r *kafka.Record, note change.Reject) *kgo.Record {
	topic := d.consumer.Kafka.DeadLetterTopic
	if topic == "" {
		return nil
	}
	letter := &kgo.Record{Topic: topic, Key: slices.Clone(r.Key), Value: slices.Clone(r.Value)}
	letter.Headers = append(r.Headers(),
		kgo.RecordHeader{Key: "tallymeter-source", Value: []byte(note.Source)},
		kgo.RecordHeader{Key: "tallymeter-partition", Value: []byte(strconv.Itoa(int(note.Partition)))},
		kgo.RecordHeader{Key: "tallymeter-offset", Value: []byte(note.Offset)},
		kgo.RecordHeader{Key: "tallymeter-timestamp", Value: []byte(strconv.FormatInt(r.Timestamp, 10))},
		kgo.RecordHeader{Key: "tallymeter-reason", Value: []byte(note.Reason)},
		kgo.RecordHeader{Key: "tallymeter-message", Value: []byte(note.Message)},
	)
	size := letterBytes + len(r.Key) + len(r.Value)
	for _, h := range letter.Headers {
		size += len(h.Key) + len(h.Value)
	}
	b.Reserve(size)
	return letter
}

// send fails only if ctx ends first. A topic that is unavailable is counted and
// logged, and must not stop the good records.
func (d *deadLetters) send(ctx context.Context, letters []*kgo.Record, steps []step) error {
	if len(letters) == 0 {
		return nil
	}
	timeout := letterTimeout
	if d.failing {
		timeout = shortTimeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c := d.consumer
	confirmed, err := c.Publisher.Send(bounded, letters)
	c.metrics.letters.Add(float64(confirmed))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil {
		c.letterWait.Over()
		for _, s := range steps {
			d.copied[s.cursor.ID] = s.to
		}
	} else {
		c.metrics.letterErrors.Add(float64(len(letters) - confirmed))
		c.letterWait.Fail(kafka.Explain(err))
	}
	d.failing = confirmed == 0
	return nil
}
