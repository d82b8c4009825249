package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

const (
	tick           = 100 * time.Millisecond
	recordsPerTick = 20
	largestBurst   = 4000
	transactionID  = "chaos"
	// ackPatience outlasts any fault. A record whose fate is unknown cannot be
	// modelled, so after that the run fails.
	ackPatience = 5 * time.Minute
)

// send returns once Kafka has acknowledged the events. They go as one batch
// for each partition: a restarted broker may recognise only the last as resent.
func send(ctx context.Context, client *kgo.Client, events []event) error {
	ctx = context.WithoutCancel(ctx)
	outcomes := make(chan error, len(events))
	for _, e := range events {
		client.Produce(ctx, e.record, func(_ *kgo.Record, err error) { outcomes <- err })
	}
	flushing, cancel := context.WithTimeout(ctx, ackPatience)
	defer cancel()
	err := client.Flush(flushing)
	for i := 0; i < len(events) && err == nil; i++ {
		err = <-outcomes
	}
	if err != nil {
		return fmt.Errorf("producing: %w", err)
	}
	return nil
}

func producerOn(addrs []string, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(addrs...), kgo.ManualFlushing(), kgo.StopProducerOnDataLossDetected(),
		kgo.AlwaysRetryEOF(), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(tick),
		kgo.RetryBackoffFn(func(int) time.Duration { return 2 * tick }))...)
}

// produce goes through the proxies, and relies on idempotence when it must resend.
// After an outage it makes up for the time lost.
func (w *world) produce(ctx context.Context) error {
	client, err := producerOn(w.kafka.Addrs)
	if err != nil {
		return err
	}
	defer client.Close()
	g, start := w.generator(producerStream), time.Now()
	for sent := 0; sleep(ctx, tick); {
		due := int(time.Since(start)/tick) * recordsPerTick
		events := g.events(min(due-sent, largestBurst))
		if err := send(ctx, client, events); err != nil {
			return err
		}
		w.addToModel(events, "records acknowledged")
		sent += len(events)
	}
	return nil
}

// sendDirectly avoids the proxies. Its producer is new, so it has no memory of
// records that Kafka has lost.
func (w *world) sendDirectly(ctx context.Context, events []event) error {
	client, err := producerOn(w.directAddrs())
	if err != nil {
		return err
	}
	defer client.Close()
	if err := send(ctx, client, events); err != nil {
		return err
	}
	w.addToModel(events, "records acknowledged")
	return nil
}

func (w *world) addToModel(events []event, as string) {
	for _, e := range events {
		e.apply(w.model)
	}
	w.report.load.add(as, int64(len(events)))
	w.acknowledged.Add(int64(len(events)))
}

// transact commits and aborts transactions among the plain records. It avoids
// the proxies and the faults of brokers, so that no outcome is in doubt.
func (w *world) transact(ctx context.Context) error {
	w.broker.Lock()
	addrs := w.directAddrs()
	w.broker.Unlock()
	client, err := producerOn(addrs, kgo.TransactionalID(transactionID), kgo.TransactionTimeout(ackPatience))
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
	events := g.events(1 + g.IntN(recordsPerTick))
	if err := send(ctx, client, events); err != nil {
		return err
	}
	sleep(ctx, between(g.Rand, 0, 3*tick)) // plain records land behind the open transaction
	commit := g.IntN(2) == 0
	if err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit)); err != nil {
		return err
	}
	if err := awaitMarkers(ctx, client); err != nil {
		return err
	}
	if !commit {
		w.report.load.add("records in aborted transactions", int64(len(events)))
		return nil
	}
	w.addToModel(events, "records in committed transactions")
	return nil
}

// awaitMarkers waits until the transaction's outcome is in its partitions. Kafka
// answers before that, and a crash in between would test Kafka's own recovery.
func awaitMarkers(ctx context.Context, client *kgo.Client) error {
	return local.Await(ctx, func(ctx context.Context) error {
		request := kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{transactionID}}
		reply, err := request.RequestWith(ctx, client)
		if err == nil && !strings.HasPrefix(reply.TransactionStates[0].State, "Complete") {
			err = fmt.Errorf("the transaction's state is %q", reply.TransactionStates[0].State)
		}
		return err
	})
}
