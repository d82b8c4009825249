// Package demo owns the demo command's scenario. It runs the real consumer and backfill on
// embedded servers, and feeds them generated data. It listens only on loopback, and leaves
// nothing behind when it stops.
package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/demo/embedded"
	"github.com/tallymeter/tallymeter/internal/query/report"
)

const (
	usageTopic    = "config-usage"
	readingsTopic = "meter-readings"
	partitions    = 3
)

// Run serves on listen until ctx ends. Once the history is loaded, it writes
// to out where to look and what to try.
func Run(ctx context.Context, listen string, out io.Writer, log *slog.Logger) error {
	listener, err := listenOnLoopback(listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // the consumer has closed it, unless we never got there

	broker, err := embedded.StartKafka()
	if err != nil {
		return err
	}
	defer broker.Close()
	for _, topic := range []string{usageTopic, readingsTopic} {
		if err := broker.CreateTopic(topic, partitions); err != nil {
			return err
		}
	}
	redis, err := embedded.StartRedis()
	if err != nil {
		return err
	}
	defer redis.Close()

	dir, err := os.MkdirTemp("", "tallymeter-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	database, now := filepath.Join(dir, "demo.db"), time.Now().UTC()
	keys, meters := newKeys(now), newMeters(now)
	if err := writeDatabase(ctx, database, keys, meters); err != nil {
		return fmt.Errorf("writing the demo's database: %w", err)
	}
	cfg, err := configure(broker.Addr(), redis.Addr(), database)
	if err != nil {
		return err
	}
	feed, err := newFeed(cfg.Kafka, keys, meters)
	if err != nil {
		return err
	}
	defer feed.close()
	if err := feed.publishHistory(ctx, now); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return app.Consumer{Config: cfg, Logger: log, Listener: listener}.Run(ctx) })
	group.Go(func() error {
		if err := (app.Backfill{Config: cfg, Logger: log, Out: io.Discard}).Run(ctx, backfill.RunOptions{}); err != nil {
			return err
		}
		url := "http://" + listener.Addr().String()
		if err := awaitCaughtUp(ctx, url); err != nil {
			return err
		}
		if err := printWelcome(out, url, broker.Addr(), now); err != nil {
			return err
		}
		return feed.publishLive(ctx)
	})
	return group.Wait()
}

// listenOnLoopback refuses other addresses, since the demo has no token.
func listenOnLoopback(listen string) (net.Listener, error) {
	host, _, err := net.SplitHostPort(listen)
	if addr, _ := netip.ParseAddr(host); err != nil || host != "localhost" && !addr.IsLoopback() {
		return nil, setting.Errorf("--listen", "%q is not a loopback address and port, such as 127.0.0.1:8080", listen)
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("%w\nChoose another port: make demo ARGS='--listen 127.0.0.1:8090'", err)
	}
	return listener, nil
}

func configure(broker, redis, database string) (config.Config, error) {
	dsn := "sqlite://" + filepath.ToSlash(database)
	cfg := config.Default()
	cfg.Kafka.Brokers, cfg.Redis.Addrs = []string{broker}, []string{redis}
	cfg.Redis.Shards = 2 // each shard costs the embedded Redis a new Lua interpreter per flush
	cfg.Usage.Topics, cfg.Readings.Topics = []string{usageTopic}, []string{readingsTopic}
	cfg.Readings.Keep = "all"
	describeMeters(&cfg, dsn)

	catalog := report.DefaultCatalogConfig()
	catalog.DSN, catalog.Query = setting.Secret(dsn), "SELECT name, created_at, service FROM item"
	cfg.Usage.Catalogs = map[string]report.CatalogConfig{"config": catalog}
	cfg.Usage.Rules = map[string]report.Rules{"config": rules}

	job := backfill.DefaultJob()
	job.DSN, job.Table = dsn, "reading"
	job.Columns = backfill.Columns{ID: "id", Time: "read_at", Site: "site", Meter: "meter", Address: "address", Value: "kwh"}
	cfg.Backfill.Jobs = map[string]backfill.Job{"history": job}

	err := cfg.Validate()
	return cfg, err
}
