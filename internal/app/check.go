package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
)

const checkTimeout = 15 * time.Second

// Check tries each server once and writes a line about it. It changes nothing.
// With APIOnly, it asks for no permission to write or to join the group. Its
// error wraps a setting.Error if the configuration is at fault.
func (c Consumer) Check(ctx context.Context, out io.Writer) error {
	cfg := c.Config
	p, err := newClients(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer p.close()

	var failures []error
	try := func(what string, check func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		line := "ok      " + what
		if err := check(ctx); err != nil {
			line = "FAILED  " + what
			failures = append(failures, fmt.Errorf("%s: %w", what, err))
		}
		_, _ = fmt.Fprintln(out, line) // the exit status also gives the result
	}

	try("configuration", func(context.Context) error { return cfg.Validate() })
	try("Redis at "+strings.Join(cfg.Redis.Addrs, ", "), func(ctx context.Context) error {
		if err := checkStore(ctx, p.store); err != nil {
			return err
		}
		if err := p.store.CheckAccess(ctx, !c.APIOnly); err != nil || c.APIOnly {
			return err
		}
		return p.store.Probe(ctx)
	})
	topics := topicsOf(cfg)
	if cfg.Kafka.DeadLetterTopic != "" && !c.APIOnly {
		topics = append(topics, cfg.Kafka.DeadLetterTopic)
	}
	if len(topics) > 0 {
		before := len(failures)
		try("Kafka at "+strings.Join(cfg.Kafka.Brokers, ", "), func(ctx context.Context) error {
			if c.APIOnly {
				return kafka.Explain(p.kafka.CheckCluster(ctx))
			}
			return kafka.Explain(p.kafka.CheckGroup(ctx, cfg.Kafka.Group))
		})
		if len(failures) > before {
			topics = nil
		}
	}
	for _, topic := range topics {
		needed := kafka.Read
		if topic == cfg.Kafka.DeadLetterTopic {
			needed = kafka.Write
		}
		before := len(failures)
		try("topic "+topic, func(ctx context.Context) error { return kafka.Explain(p.kafka.CheckTopic(ctx, needed, topic)) })
		if len(failures) == before && needed == kafka.Read && !slices.Contains(cfg.Kafka.CompactedTopics, topic) {
			warnOfCompaction(ctx, out, p.kafka, topic)
		}
	}
	if len(failures) == 0 {
		checkInputs(out, p.kafka, cfg.Rules(), try)
	}
	if topic := p.newEraseTopic(cfg, c.APIOnly, slog.New(slog.DiscardHandler)); topic != nil && len(failures) == 0 {
		try("erase topic "+topic.Name, func(ctx context.Context) error { return kafka.Explain(topic.Check(ctx)) })
	}
	if len(failures) == 0 && len(topics) > 0 {
		try("positions in Kafka", func(ctx context.Context) error {
			status, err := p.monitor.Status(ctx, topicsOf(cfg))
			if len(status.Stopped) > 0 {
				return errors.New(strings.Join(status.Stopped, " "))
			}
			return err
		})
	}
	if categories := p.catalogs.Categories(); len(categories) > 0 {
		try("catalogs of "+strings.Join(categories, ", "), p.catalogs.Check)
	}
	if p.meters.HasCatalog() {
		try("catalog of meters", p.meters.Check)
	}
	return errors.Join(failures...)
}

// warnOfCompaction writes a warning if a topic is compacted. That does not fail the check,
// since answers get a caveat if compaction ever removes an unread record.
func warnOfCompaction(ctx context.Context, out io.Writer, client *kafka.Client, topic string) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	switch compacted, err := client.IsCompacted(ctx, topic); {
	case err != nil:
		_, _ = fmt.Fprintf(out, "skipped the cleanup.policy of topic %s: %v\n", topic, err)
	case compacted:
		_, _ = fmt.Fprintf(out, "WARNING topic %s is compacted, so a replay or a late read gets only the last record of each Kafka key. "+
			"Set its cleanup.policy to delete, or name it in kafka.compacted_topics if you compact it on purpose.\n", topic)
	}
}
