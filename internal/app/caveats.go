package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/schema"
)

func enabledJobs(cfg config.Config) map[string]caveat.Scope {
	scopes := map[string]caveat.Scope{}
	for name, job := range cfg.Backfill.Jobs {
		before := int64(math.MaxInt64)
		if t, err := schema.ParseTime(job.Before, cfg.Rules().Zone); err == nil {
			before = t.UnixMilli()
		}
		if job.Enabled {
			scopes[name] = jobs.ScopeOf(job.Kind, cmp.Or(job.Columns.Category, job.Constants["category"], job.File), before)
		}
	}
	return scopes
}

// reuseCausesFor bounds how old Kafka's part in an answer's caveats can be. A record may wait
// as long in a consumer's batch.
const reuseCausesFor = 200 * time.Millisecond

func (p *clients) queryOptions(cfg config.Config) query.Options {
	return query.Options{
		Store: p.store, UsageTopics: cfg.UsageTopics(), ReadingTopics: cfg.ReadingTopics(),
		Jobs: enabledJobs(cfg), Progress: p.monitor, Catalogs: p.catalogs, Meters: p.meters,
		UsageRules: cfg.Usage.Rules, IgnoreReaders: !cfg.Usage.Readers, ReuseCausesFor: reuseCausesFor,
	}
}

// withCaveats calls use with the source of caveats that a running instance would have.
func (c Consumer) withCaveats(ctx context.Context, use func(*caveat.Source) error) error {
	cfg := c.Config
	p, err := newClients(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.store.Ledger.CheckSettings(ctx); err != nil {
		return err
	}
	return use(query.New(p.queryOptions(cfg)).Caveats)
}

// ListCaveats writes a line for each open cause.
func (c Consumer) ListCaveats(ctx context.Context, out io.Writer) error {
	return c.withCaveats(ctx, func(source *caveat.Source) error {
		causes, err := source.All(ctx)
		if err == nil && len(causes) == 0 {
			_, err = fmt.Fprintln(out, "No caveat is open.")
		}
		return errors.Join(err, printCauses(out, "", causes))
	})
}

// Acknowledge ends the causes with the given IDs or codes, and writes a line for each.
func (c Consumer) Acknowledge(ctx context.Context, out io.Writer, names []string) error {
	return c.withCaveats(ctx, func(source *caveat.Source) error {
		ended, err := source.Acknowledge(ctx, names)
		return errors.Join(err, printCauses(out, "ended  ", ended))
	})
}

func printCauses(out io.Writer, lead string, causes caveat.Causes) error {
	for _, c := range causes {
		id := c.ID
		if id == "" {
			id = "-"
		}
		if _, err := fmt.Fprintf(out, "%s%-10s  %s  %s\n", lead, id, c.Code, c.Message); err != nil {
			return err
		}
	}
	return nil
}
