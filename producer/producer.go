// Package producer publishes uses and meter readings to Tallymeter's Kafka topics.
//
// Count, Gauge, Hold and Release never wait for Kafka and never fail. Uses are
// summed in memory by category, key and minute, and sent in the background;
// what cannot be kept shows in [Producer.Dropped]. An empty category means "config".
//
// No use counts twice: each record is handed to an idempotent client once, and
// only that client retries, in a way that lets Kafka spot the repeat.
package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/schema"
)

// Producer publishes uses and readings. It is safe for concurrent use.
type Producer struct {
	config  Config
	client  *kgo.Client
	buffer  *buffer
	flushes chan chan error
	stop    chan struct{}
	stopped chan struct{}
	close   func() error
}

// New starts a producer, which the caller must close. It works while Kafka is
// down, and fails only for a wrong setting.
func New(config Config) (*Producer, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	client, err := config.newClient()
	if err != nil {
		return nil, err
	}
	p := &Producer{
		config: config, client: client, buffer: newBuffer(config.BufferBytes, time.Now),
		flushes: make(chan chan error), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	p.close = sync.OnceValue(p.shutDown)
	go p.run()
	return p, nil
}

// Count adds n uses of key, from 0 to 10^12, to the present minute.
func (p *Producer) Count(category, key string, n int64) { p.buffer.count(category, key, n) }

// Gauge sets a gauge. Only its last value in each interval is sent.
func (p *Producer) Gauge(category, key string, value float64) { p.buffer.gauge(category, key, value) }

// Hold reports key as in use, now and every hour, until each Hold has had its Release.
func (p *Producer) Hold(category, key string) { p.buffer.hold(category, key) }

// Release ends one Hold of key. Without one, it does nothing.
func (p *Producer) Release(category, key string) { p.buffer.release(category, key) }

// Dropped returns how many uses were invalid, did not fit in the buffer, or were never
// confirmed by Kafka. A dropped gauge, a dropped report of a held key and a count that is out
// of range each add 1.
func (p *Producer) Dropped() uint64 {
	total, _ := p.buffer.drops()
	return total
}

// Flush waits until every use so far is in Kafka or in Dropped. After a
// timeout the uses are still on their way: do not count them again.
func (p *Producer) Flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	answer := make(chan error, 1)
	select {
	case p.flushes <- answer:
		return await(ctx, p.config.UsageTopic, answer)
	case <-p.stopped:
		return nil
	case <-ctx.Done():
		return unconfirmedError(ctx, p.config.UsageTopic)
	}
}

// Close flushes and then stops the producer. Uses that Kafka has not confirmed by then are
// added to [Producer.Dropped].
func (p *Producer) Close() error { return p.close() }

func (p *Producer) shutDown() error {
	p.buffer.close()
	err := p.Flush(context.Background())
	close(p.stop)
	p.client.Close() // This fails every unconfirmed record, so sendRound returns.
	<-p.stopped
	return err
}

// run sends one round at a time, so that an outage fills only the bounded buffer.
func (p *Producer) run() {
	defer close(p.stopped)
	ticker := time.NewTicker(p.config.Interval)
	defer ticker.Stop()
	var logged uint64
	for running := true; running; {
		select {
		case answer := <-p.flushes:
			answer <- p.sendRound()
			continue
		case <-ticker.C:
			_ = p.sendRound() // a failure is a drop, which is logged below
		case <-p.stop:
			running = false
			for _, event := range p.buffer.take() {
				p.buffer.drop(dropCountOf(event), kgo.ErrClientClosed)
			}
		}
		if total, cause := p.buffer.drops(); total > logged {
			logged = total
			p.config.Logger.Warn("tallymeter dropped uses", "total", total, "last_cause", cause)
		}
	}
}

func (p *Producer) sendRound() error {
	events := p.buffer.take()
	answers := make(chan error, len(events))
	for _, event := range events {
		event.Service, event.Env = p.config.Service, p.config.Env
		lost := dropCountOf(event)
		onResult := func(_ *kgo.Record, err error) {
			if err != nil {
				p.buffer.drop(lost, err)
				p.buffer.renewHolds()
			}
			answers <- err
		}
		if value, err := schema.Marshal(event); err != nil {
			onResult(nil, err)
		} else {
			p.client.TryProduce(context.Background(), &kgo.Record{Topic: p.config.UsageTopic, Value: value}, onResult)
		}
	}
	var failure error
	for range len(events) {
		if err := <-answers; err != nil {
			failure = err
		}
	}
	return failure
}

func await(ctx context.Context, topic string, answer <-chan error) error {
	select {
	case err := <-answer:
		if err != nil {
			return fmt.Errorf("producer: sending to %q: %w", topic, err)
		}
		return nil
	case <-ctx.Done():
		return unconfirmedError(ctx, topic)
	}
}

func unconfirmedError(ctx context.Context, topic string) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return fmt.Errorf("producer: waiting for %q: %w", topic, ctx.Err())
	}
	return fmt.Errorf("producer: Kafka did not confirm in time (is it up, and does %q exist?): %w", topic, ctx.Err())
}
