package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/bits-and-blooms/bloom/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
)

// Backfill is what the backfill command runs.
type Backfill struct {
	Config config.Config
	Logger *slog.Logger
	// Out gets a line for each job: a sentence, or with JSON an object.
	Out  io.Writer
	JSON bool
	// Terminal, if set, gets a progress bar in place of the log's lines of progress.
	Terminal io.Writer
	// Corrections, if set, names the file to which Verify writes the rows that disagree with the stream.
	Corrections string
	// File, if it has a Path, is loaded in place of the configured jobs.
	File backfill.File
}

// LimitMemory makes the garbage collector keep the process within backfill.memory,
// unless GOMEMLIMIT is set. By default, the heap may double between collections.
func (b Backfill) LimitMemory() {
	// Rows take up to three quarters. With less than ownNeeds beside them, the collector would never rest.
	memory, filter := b.Config.Backfill.Memory, b.Config.Backfill.Bloom
	filterBits, _ := bloom.EstimateParameters(uint(filter.ExpectedBuckets), filter.FalsePositiveRate)
	ownNeeds := 48<<20 + int64(filterBits/8)
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		debug.SetMemoryLimit(max(memory/8*7, memory/4*3+ownNeeds))
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(300) // the drivers allocate for every cell, so collect less often within the limit
		}
	}
}

// withLoader waits until Redis is ready, and then calls use with a Loader.
func (b Backfill) withLoader(ctx context.Context, use func(*backfill.Loader) error) error {
	cfg := b.Config
	s, err := OpenStore(ctx, cfg, b.Logger)
	if err != nil {
		return err
	}
	_ = s.Close() // this store only checked Redis; the Loader makes its own, as it does for any program
	client, err := redisconn.Open(cfg.Redis)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // nothing is left to write
	loader, err := backfill.New(client, b.settings(s.Ledger.Format()), cfg.Backfill)
	if err != nil {
		return err
	}
	return use(loader)
}

func (b Backfill) settings(format int) backfill.Settings {
	cfg := b.Config
	return backfill.Settings{
		App: cfg.App, Timezone: cfg.Timezone, Earliest: cfg.Rules().Earliest, MaxFuture: cfg.MaxFuture,
		Shards: cfg.Redis.Shards, Slot: cfg.Readings.Slot.String(), BucketSlots: cfg.Readings.SlotsInBucket(),
		Keep: cfg.Readings.Keep, Format: format, ReadingRetentionDays: cfg.Readings.RetentionDays, Logger: b.Logger,
		EraseTopic: cfg.Readings.EraseTopic,
	}
}

func (b Backfill) print(value any, format string, args ...any) error {
	if b.JSON {
		return json.NewEncoder(b.Out).Encode(value)
	}
	_, err := fmt.Fprintf(b.Out, format+"\n", args...)
	return err
}

// Run loads the jobs once.
func (b Backfill) Run(ctx context.Context, options backfill.RunOptions) error {
	return b.withLoader(ctx, func(loader *backfill.Loader) (err error) {
		if options.Jobs, err = b.chooseJobs(ctx, loader, options.Jobs); err != nil {
			return err
		}
		// What --file has loaded before is no part of a run of every job, unless that run clears it.
		if options.Clear || len(options.Jobs) > 0 {
			if err := loader.AddLoadedFiles(ctx); err != nil {
				return err
			}
		}
		bar := progressBar{out: b.Terminal}
		options.Progress = bar.updater()
		results, err := loader.Run(ctx, options)
		bar.close()
		for _, r := range results {
			err = errors.Join(err, b.print(r, "%s: %d rows read, %d rejected%s; %s", r.Job, r.Rows, r.Rejected, describeLeftOut(r), describeCursor(r.Cursor, r.ByKey, r.Complete)))
		}
		return err
	})
}

// Forget drops what Redis knows of the jobs, and keeps their data.
func (b Backfill) Forget(ctx context.Context, jobs []string) error {
	return b.withLoader(ctx, func(loader *backfill.Loader) (err error) {
		if err := loader.Forget(ctx, jobs...); err != nil {
			return err
		}
		for _, job := range jobs {
			err = errors.Join(err, b.print(map[string]any{"job": job, "forgotten": true}, "%s: forgotten; what it loaded stays", job))
		}
		return err
	})
}

// Schedule runs the jobs on their cron, and serves /metrics, until ctx ends.
func (b Backfill) Schedule(ctx context.Context, jobs []string) error {
	listener, err := net.Listen("tcp", b.Config.Backfill.Listen)
	if err != nil {
		return fmt.Errorf("backfill.listen: %w", err)
	}
	registry, routes := newRegistry(), http.NewServeMux()
	routes.Handle("GET /metrics", metricsHandler(registry))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	b.Logger.Info("serving", "url", "http://"+listener.Addr().String()+"/metrics", "app", b.Config.App, "version", buildVersion())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve(ctx, listener, routes) })
	group.Go(func() error {
		return b.withLoader(ctx, func(loader *backfill.Loader) error { return loader.Schedule(ctx, registry, jobs...) })
	})
	return group.Wait()
}
