package ingest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

const (
	// deadLetterTimeout is how long one batch's dead letters are retried. While the topic
	// keeps failing, they get only shortTimeout, so that not every flush is delayed.
	deadLetterTimeout = 10 * time.Second
	shortTimeout      = 500 * time.Millisecond
	deadLetterBytes   = 640 // the memory that a dead letter takes beside its key, value and headers
)

// deadLetters copies rejected records to kafka.dead_letter_topic, at least once.
type deadLetters struct {
	consumer *consumer
	failing  bool
	// copied is how far dead letters have been sent for records whose flush has not succeeded
	// yet. It keeps a retry from sending them again.
	copied map[kafka.ID]progress.Position
}

// build returns the dead letter for a message, or nil if no topic is set. value holds the
// message's rejected records.
func (d *deadLetters) build(b *change.Batch, r *kafka.Record, value []byte, note change.Reject) *kgo.Record {
	topic := d.consumer.Kafka.DeadLetterTopic
	if topic == "" {
		return nil
	}
	letter := &kgo.Record{Topic: topic, Key: slices.Clone(r.Key), Value: slices.Clone(value)}
	letter.Headers = append(r.Headers(),
		kgo.RecordHeader{Key: "tallymeter-source", Value: []byte(note.Source)},
		kgo.RecordHeader{Key: "tallymeter-partition", Value: []byte(strconv.Itoa(int(note.Partition)))},
		kgo.RecordHeader{Key: "tallymeter-offset", Value: []byte(note.Offset)},
		kgo.RecordHeader{Key: "tallymeter-timestamp", Value: []byte(strconv.FormatInt(r.Timestamp, 10))},
		kgo.RecordHeader{Key: "tallymeter-reason", Value: []byte(note.Reason)},
		kgo.RecordHeader{Key: "tallymeter-message", Value: []byte(note.Message)},
	)
	size := deadLetterBytes + len(r.Key) + len(value)
	for _, h := range letter.Headers {
		size += len(h.Key) + len(h.Value)
	}
	b.Reserve(size)
	return letter
}

// send fails only if ctx ends first. A topic that is unavailable is counted and
// logged, and must not stop the good records.
func (d *deadLetters) send(ctx context.Context, letters []*kgo.Record, partitions []partitionFlush) error {
	if len(letters) == 0 {
		return nil
	}
	timeout := deadLetterTimeout
	if d.failing {
		timeout = shortTimeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c := d.consumer
	confirmed, err := c.Publisher.Send(bounded, letters)
	// A broker that has just started may not know the topic yet.
	for errors.Is(err, kerr.UnknownTopicOrPartition) && waiting.Sleep(bounded, shortTimeout) {
		confirmed, err = c.Publisher.Send(bounded, letters)
	}
	c.metrics.letters.Add(float64(confirmed))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.metrics.letterErrors.Add(float64(len(letters) - confirmed))
	d.failing = confirmed == 0
	for _, s := range partitions {
		if err == nil {
			d.copied[s.cursor.ID] = s.to
		} else if len(s.counts.rejected) > 0 {
			c.Logger.Warn("dead letters may be missing", "topic", s.cursor.Topic, "partition", s.cursor.Number,
				"from", s.counts.firstRejected, "to", s.to.Offset-1, "cause", kafka.Explain(err))
		}
	}
	return nil
}

// flushed forgets which dead letters were sent, once a flush has passed them. If those offsets
// are ever read again, they may hold other records.
func (d *deadLetters) flushed(s partitionFlush) {
	if id := s.cursor.ID; s.to.Offset >= d.copied[id].Offset {
		delete(d.copied, id)
	}
}
