package app

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

// ContinueFrom lets the partitions that the consumer has stopped reading go on
// from "committed", "start" or "end", and writes a line for each.
func (c Consumer) ContinueFrom(ctx context.Context, out io.Writer, from string) error {
	if !slices.Contains([]string{progress.FromCommitted, progress.FromStart, progress.FromEnd}, from) {
		return setting.Errorf("--continue-from", "is %q, but must be committed, start or end", from)
	}
	cfg := c.Config
	p, err := newClients(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.store.Ledger.CheckSettings(ctx); err != nil {
		return err
	}
	moved, err := progress.Continuation{
		Kafka: p.kafka, Store: p.store, Group: cfg.Kafka.Group, Topics: topicsOf(cfg), From: from,
		KindOf: func(topic string) change.Kind {
			if slices.Contains(cfg.UsageTopics(), topic) {
				return change.Usage
			}
			return change.Readings
		},
	}.Run(ctx)
	if err != nil {
		return kafka.Explain(err)
	}
	if len(moved) == 0 {
		_, err = fmt.Fprintln(out, "No partition is stopped, so nothing was changed.")
	}
	for _, want := range moved {
		if _, err := fmt.Fprintf(out, "%s goes on from offset %d\n", want.ID, want.Offset); err != nil {
			return err
		}
	}
	return err
}
