package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/consumer"
	"github.com/tallymeter/tallymeter/internal/api"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/redisconn"
	"github.com/tallymeter/tallymeter/internal/report"
	"github.com/tallymeter/tallymeter/internal/store"
)

// Consumer is what the consumer command runs.
type Consumer struct {
	Config config.Config
	Logger *slog.Logger
	// APIOnly serves without joining the group.
	APIOnly bool
	// Listener, if set, replaces http.listen. Run closes it.
	Listener net.Listener
}

// Run serves and consumes until ctx ends, then flushes and returns nil.
func (c Consumer) Run(ctx context.Context) error {
	cfg, log := c.Config, c.Logger
	listener := c.Listener
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", cfg.HTTP.Listen); err != nil {
			return fmt.Errorf("http.listen: %w", err)
		}
	}
	defer func() { _ = listener.Close() }() // Serve has closed it, unless we never got there

	parts, err := connect(cfg, log)
	if err != nil {
		return err
	}
	defer parts.close()
	parts.store.SetsRetention = !c.APIOnly
	handler, err := parts.handler(cfg, log)
	if err != nil {
		return err
	}
	// Under wrong settings every query would find nothing, so look before serving.
	if err := checkStore(ctx, parts.store); isPermanent(err) {
		return err
	}

	log.Info("serving", "url", "http://"+listener.Addr().String(), "app", cfg.App, "version", buildVersion())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve(ctx, listener, handler) })
	group.Go(func() error { parts.catalogs.Run(ctx); return nil })
	group.Go(func() error { return watchStore(ctx, parts.store, log) })
	awaitRedis := func(ctx context.Context) error {
		if err := awaitStore(ctx, parts.store, log); err != nil {
			return err
		}
		if err := parts.store.CheckAccess(ctx, !c.APIOnly); redisconn.Refused(err) {
			return err
		}
		if !c.APIOnly {
			group.Go(func() error { sweep(ctx, parts.store, log); return nil })
			group.Go(func() error { audit(ctx, parts.store, log); return nil })
		}
		return nil
	}
	group.Go(func() error {
		if c.APIOnly {
			if err := awaitRedis(ctx); err != nil {
				return err
			}
			return parts.refusal(ctx, cfg)
		}
		return consumer.Run(ctx, consumer.Options{
			Kafka: cfg.Kafka, UsageTopics: cfg.Usage.Topics, ReadingTopics: cfg.Readings.Topics, Rules: cfg.Rules(),
			MaxWait: cfg.Batch.MaxWait, Memory: int64(cfg.Batch.Memory), AwaitStore: awaitRedis,
			Client: parts.kafka, Publisher: parts.publisher, Store: parts.store, Monitor: parts.monitor,
			Registry: parts.registry, Logger: log,
		})
	})
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// parts are the clients that the API and the consumer share.
type parts struct {
	store     *store.Store
	kafka     *kafka.Client
	publisher *kafka.Publisher
	monitor   *progress.Monitor
	catalogs  *report.Catalogs
	registry  *prometheus.Registry
}

func topicsOf(cfg config.Config) []string {
	return slices.Concat(cfg.Usage.Topics, cfg.Readings.Topics)
}

// connect does no I/O but reading certificates.
func connect(cfg config.Config, log *slog.Logger) (p *parts, err error) {
	p = &parts{registry: newRegistry()}
	if p.catalogs, err = report.OpenCatalogs(cfg.Usage.Catalogs, cfg.Calendar().Zone(), log); err != nil {
		return nil, err
	}
	if p.kafka, err = kafka.Open(cfg.Kafka, topicsOf(cfg)); err != nil {
		return nil, err
	}
	if p.publisher, err = kafka.NewPublisher(cfg.Kafka); err != nil {
		return nil, err
	}
	if p.store, err = NewStore(cfg); err != nil {
		p.publisher.Close()
		return nil, err
	}
	p.monitor = progress.NewMonitor(p.kafka, p.store.Ledger)
	return p, nil
}

func (p *parts) close() {
	p.publisher.Close()
	p.kafka.Close()
	_ = p.store.Close() // nothing is left to write
}

func (p *parts) handler(cfg config.Config, log *slog.Logger) (http.Handler, error) {
	return api.New(api.Options{
		Options: p.queryOptions(cfg), Config: cfg.HTTP, Rules: cfg.Rules(), Publisher: p.publisher,
		Metrics: metricsHandler(p.registry), Logger: log,
	})
}

// refusal returns an error if Kafka is up and refuses us.
func (p *parts) refusal(ctx context.Context, cfg config.Config) error {
	if topics := topicsOf(cfg); len(topics) > 0 {
		if err := p.kafka.CheckAccess(ctx, kafka.Read, topics...); kafka.Refused(err) {
			return kafka.Explain(err)
		}
	}
	return nil
}
