package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// normalBatchBytes keeps batches of many records under a broker's default limit.
	normalBatchBytes = 1_000_000
	// A record of at least largeRecordBytes is sent in a batch of its own, so that only the
	// topic's size limit can refuse it.
	largeRecordBytes = 900_000
	bufferedBytes    = 2 * MaxBatchBytes
)

// Publisher writes records idempotently, so a lost acknowledgement makes no
// duplicate. Keys pick partitions as in Java. It never creates a topic.
type Publisher struct {
	normal, large *kgo.Client
	throttle      *throttle
}

// NewPublisher returns a Publisher, which connects on first use.
func NewPublisher(c Config) (*Publisher, error) {
	opts, err := c.ClientOptions()
	if err != nil {
		return nil, err
	}
	throttle := new(throttle)
	opts = slices.Clip(append(opts, kgo.WithHooks(throttle),
		kgo.ProducerLinger(0), kgo.UnknownTopicRetries(1), kgo.MetadataMinAge(250*time.Millisecond),
		kgo.MaxBufferedRecords(1<<20), kgo.MaxBufferedBytes(bufferedBytes), kgo.DisableClientMetrics()))
	normal, err := kgo.NewClient(append(opts, kgo.ProducerBatchMaxBytes(normalBatchBytes))...)
	if err != nil {
		return nil, err
	}
	large, err := kgo.NewClient(append(opts, kgo.ProducerBatchMaxBytes(MaxBatchBytes))...)
	if err != nil {
		normal.Close()
		return nil, err
	}
	return &Publisher{normal, large, throttle}, nil
}

// Close drops whatever has not been sent.
func (p *Publisher) Close() {
	p.normal.Close()
	p.large.Close()
}

// Publish returns once Kafka has all the records. After an error it may have
// any of them.
func (p *Publisher) Publish(ctx context.Context, records []*kgo.Record) error {
	_, err := p.Send(ctx, records)
	return err
}

// Send is Publish that also says how many records Kafka has confirmed.
func (p *Publisher) Send(ctx context.Context, records []*kgo.Record) (confirmed int, err error) {
	results := make(chan error, len(records))
	pending := 0
	// franz-go cannot cancel a request in flight, so its callbacks may run after ctx has
	// ended.
	await := func() {
		for ; pending > 0; pending-- {
			select {
			case result := <-results:
				if result == nil {
					confirmed++
				} else if err == nil {
					err = result
				}
			case <-ctx.Done():
				err = ctx.Err()
				if cause := p.Throttled(); cause != nil {
					err = fmt.Errorf("%w, while %w", err, cause)
				}
				return
			}
		}
	}
	for _, r := range records {
		client := p.normal
		if recordSize(r) >= largeRecordBytes {
			client = p.large
			await()
		}
		pending++
		client.Produce(ctx, r, func(r *kgo.Record, err error) {
			if err != nil {
				err = fmt.Errorf("writing to topic %s: %w", r.Topic, err)
			}
			results <- err
		})
		if client == p.large {
			await()
		}
	}
	await()
	return confirmed, err
}

func recordSize(r *kgo.Record) int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value) + 10
	}
	return n
}
