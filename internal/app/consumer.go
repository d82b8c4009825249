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

	"github.com/tallymeter/tallymeter/internal/api"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
	"github.com/tallymeter/tallymeter/internal/ingest"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query/meters"
	"github.com/tallymeter/tallymeter/internal/query/report"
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

	p, err := newClients(cfg, log)
	if err != nil {
		return err
	}
	defer p.close()
	p.store.SetsRetention = !c.APIOnly
	p.erases = p.newEraseTopic(cfg, c.APIOnly, log)
	handler, err := p.handler(cfg, log)
	if err != nil {
		return err
	}
	// With other settings than the stored ones, every query would find nothing. So check
	// before serving.
	if err := checkStore(ctx, p.store); isPermanent(err) {
		return err
	}

	log.Info("serving", "url", "http://"+listener.Addr().String(), "app", cfg.App, "version", buildVersion())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve(ctx, listener, handler) })
	group.Go(func() error { p.catalogs.Run(ctx); return nil })
	group.Go(func() error { p.meters.Run(ctx); return nil })
	group.Go(func() error { return watchStore(ctx, p.store, log) })
	awaitRedis := func(ctx context.Context) error {
		if err := awaitStore(ctx, p.store, log); err != nil {
			return err
		}
		if err := p.store.CheckAccess(ctx, !c.APIOnly); redisconn.Refused(err) {
			return err
		}
		if p.erases != nil {
			group.Go(func() error { p.erases.Run(ctx); return nil })
		}
		if !c.APIOnly {
			group.Go(func() error { sweep(ctx, p.store, log); return nil })
			group.Go(func() error { p.store.KeepSealing(ctx, log); return nil })
			group.Go(func() error { audit(ctx, p.store, log); return nil })
		}
		return nil
	}
	group.Go(func() error {
		if c.APIOnly {
			if err := awaitRedis(ctx); err != nil {
				return err
			}
			return p.checkKafkaAccess(ctx, cfg)
		}
		return ingest.Run(ctx, ingest.Options{
			Kafka: cfg.Kafka, UsageTopics: cfg.UsageTopics(), ReadingTopics: cfg.ReadingTopics(), Rules: cfg.Rules(),
			MaxWait: cfg.Batch.MaxWait, Memory: int64(cfg.Batch.Memory), AwaitStore: awaitRedis,
			Client: p.kafka, Publisher: p.publisher, Store: p.store, Monitor: p.monitor, Erases: p.erases,
			Registry: p.registry, Logger: log,
		})
	})
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// clients are the connections that the API and the consumer share.
type clients struct {
	store     *store.Store
	kafka     *kafka.Client
	publisher *kafka.Publisher
	monitor   *progress.Monitor
	erases    *ingest.EraseTopic // nil if there is none
	catalogs  *report.Catalogs
	meters    *meters.Source
	registry  *prometheus.Registry
}

func topicsOf(cfg config.Config) []string {
	return slices.Concat(cfg.UsageTopics(), cfg.ReadingTopics())
}

// newClients connects to nothing yet. Its only I/O is to read certificates.
func newClients(cfg config.Config, log *slog.Logger) (p *clients, err error) {
	p = &clients{registry: newRegistry()}
	if p.catalogs, err = report.OpenCatalogs(cfg.Usage.Catalogs, cfg.Calendar().Zone(), log); err != nil {
		return nil, err
	}
	if p.meters, err = meters.Open(cfg.Readings.Meters(), cfg.Calendar(), log); err != nil {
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

func (p *clients) close() {
	p.publisher.Close()
	p.kafka.Close()
	_ = p.store.Close() // nothing is left to write
}

func (p *clients) handler(cfg config.Config, log *slog.Logger) (http.Handler, error) {
	return api.New(api.Options{
		Options: p.queryOptions(cfg), Config: cfg.HTTP, Rules: cfg.Rules(), Publisher: p.publisher,
		Metrics: metricsHandler(p.registry), Logger: log, EraseTopic: forAPI(p.erases),
		RedisServers: cfg.Redis.Addrs, KafkaServers: cfg.Kafka.Brokers,
	})
}

// checkKafkaAccess returns an error if Kafka is up and refuses to let the user read the
// topics.
func (p *clients) checkKafkaAccess(ctx context.Context, cfg config.Config) error {
	if topics := topicsOf(cfg); len(topics) > 0 {
		if err := p.kafka.CheckAccess(ctx, kafka.Read, topics...); kafka.Refused(err) {
			return kafka.Explain(err)
		}
	}
	return nil
}
