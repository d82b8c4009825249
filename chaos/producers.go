package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	tick           = 100 * time.Millisecond
	recordsPerTick = 20
	// ackPatience outlasts any fault. A record whose fate is unknown cannot be
	// modelled, so after that the run fails.
	ackPatience = 5 * time.Minute
)

// send produces n new events. wait returns them once Kafka has acknowledged all.
func send(ctx context.Context, client *kgo.Client, g *generator, n int) (wait func() ([]event, error)) {
	events, outcomes := make([]event, n), make(chan error, n)
	for i := range events {
		events[i] = g.event()
		client.Produce(context.WithoutCancel(ctx), events[i].record, func(_ *kgo.Record, err error) { outcomes <- err })
	}
	return func() ([]event, error) {
		late := time.After(ackPatience)
		for range events {
			select {
			case err := <-outcomes:
				if err != nil {
					return nil, fmt.Errorf("producing: %w", err)
				}
			case <-late:
				return nil, fmt.Errorf("producing: no acknowledgement after %s", ackPatience)
			}
		}
		return events, nil
	}
}

func producerOn(addr string, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(tick), kgo.RetryBackoffFn(func(int) time.Duration { return 2 * tick }),
		kgo.MaxBufferedRecords(1_000_000), kgo.StopProducerOnDataLossDetected())...)
}

// produce goes through the proxy, and relies on idempotence when it must resend.
// It does not wait for Kafka, so an outage is followed by a burst.
func (w *world) produce(ctx context.Context) error {
	client, err := producerOn(w.kafka.Addr)
	if err != nil {
		return err
	}
	defer client.Close()
	g := w.generator(producerStream)
	sending, ctx := errgroup.WithContext(ctx)
	for sleep(ctx, tick) {
		wait := send(ctx, client, g, recordsPerTick)
		sending.Go(func() error {
			events, err := wait()
			w.acknowledge(events, "records acknowledged")
			return err
		})
	}
	return sending.Wait()
}

func (w *world) acknowledge(events []event, as string) {
	for _, e := range events {
		e.apply(w.model)
	}
	w.load.add(as, int64(len(events)))
}

// transact commits and aborts transactions among the plain records. It avoids
// the proxy and the broker's restarts, so that no outcome is in doubt.
func (w *world) transact(ctx context.Context) error {
	client, err := producerOn(w.kafka.Direct, kgo.TransactionalID("chaos"), kgo.TransactionTimeout(ackPatience))
	if err != nil {
		return err
	}
	defer client.Close()
	g := w.generator(transactionStream)
	for sleep(ctx, time.Second) {
		if err := w.transaction(context.WithoutCancel(ctx), client, g); err != nil {
			return fmt.Errorf("in a transaction: %w", err)
		}
	}
	return nil
}

func (w *world) transaction(ctx context.Context, client *kgo.Client, g *generator) error {
	w.broker.Lock()
	defer w.broker.Unlock()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	events, err := send(ctx, client, g, 1+g.IntN(recordsPerTick))()
	if err != nil {
		return err
	}
	sleep(ctx, between(g.Rand, 0, 3*tick)) // plain records land behind the open transaction
	commit := g.IntN(2) == 0
	if err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit)); err != nil {
		return err
	}
	if !commit {
		w.load.add("records in aborted transactions", int64(len(events)))
		return nil
	}
	w.acknowledge(events, "records in committed transactions")
	return nil
}
