package backfill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/backfill/internal/verify"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

// extraSearch is the part of a verify that --extra and --prune ask for.
type extraSearch struct {
	loader *Loader
	jobs   []*job // all are readings jobs
	prune  bool
	flag   string // the one that asked for it
	tables []jobs.Table
	pruned int64
}

var errRunDuringPrune = errors.New("a backfill has written, or Redis has lost data, while the rows were read, so the prune has stopped: run it again when no backfill is running")

// findExtra returns the number of extra readings, and how many of them it has removed.
func (l *Loader) findExtra(ctx context.Context, chosen []*job, options VerifyOptions) (extra, pruned int64, err error) {
	e := &extraSearch{loader: l, jobs: chosen, prune: options.Prune, flag: "--extra"}
	if e.prune {
		e.flag = "--prune"
	}
	search := verify.Search{Store: l.store, Logger: l.logger, Now: l.now, Memory: l.config.rowBytes(), Round: e.round}
	if search.From, search.To, err = l.searchRange(ctx, options); err != nil {
		return 0, 0, err
	}
	// Each round checks this again, but a refusal should not wait for one.
	if e.tables, err = e.eachJob(ctx, func(verify.Input) error { return nil }); err == nil {
		_, err = l.checkAllAreRead(ctx, e.flag, e.tables)
	}
	if err != nil {
		return 0, 0, err
	}
	extra, err = search.Run(ctx)
	if err != nil && e.pruned > 0 {
		l.logger.Warn("the prune was cut short", "pruned", e.pruned)
	}
	return extra, e.pruned, err
}

var dateOnly = regexp.MustCompile(`^\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d{8})\s*$`)

// searchRange returns the first and the last time to search.
func (l *Loader) searchRange(ctx context.Context, options VerifyOptions) (from, to int64, err error) {
	calendar := l.store.Layout.Calendar
	from, to = math.MinInt64, math.MaxInt64
	if options.From != "" {
		t, err := schema.ParseTime(options.From, calendar.Zone())
		if err != nil {
			return 0, 0, setting.Errorf("--from", "%w", err)
		}
		from = t.UnixMilli()
	}
	if options.To != "" {
		t, err := schema.ParseTime(options.To, calendar.Zone())
		if err != nil {
			return 0, 0, setting.Errorf("--to", "%w", err)
		}
		if to = t.UnixMilli() - 1; dateOnly.MatchString(options.To) {
			to = calendar.DayStart(calendar.DayOf(t.UnixMilli())+1) - 1
		}
	}
	if to < from {
		return 0, 0, setting.Errorf("--to", "must be after --from")
	}
	// A row that has grown too old to be loaded cannot account for its reading. The search may pass midnight.
	rules, err := l.presentRules(ctx)
	if days := rules.ReadingRetentionDays; days > 0 {
		from = max(from, calendar.DayStart(calendar.DayOf(l.now().AddDate(0, 0, 1-days).UnixMilli())))
	}
	if !rules.Earliest.IsZero() {
		from = max(from, rules.Earliest.UnixMilli())
	}
	return from, to, err
}

// eachJob opens each job's rows for use, and returns the tables that it has opened.
func (e *extraSearch) eachJob(ctx context.Context, use func(verify.Input) error) (read []jobs.Table, err error) {
	for _, j := range e.jobs {
		err := j.withReader(ctx, func(reader *rows.Reader) error {
			about := reader.Source.Describe()
			if len(about.Missing) > 0 {
				return setting.Errorf(e.flag, "must read every file that has ever loaded readings, and the job %q can no longer read %s: "+
					"put them back, or give up their readings with backfill --clear", j.name, strings.Join(about.Missing, ", "))
			}
			read = append(read, j.table(about))
			return use(j.verifyInput(reader))
		})
		if err != nil {
			return nil, err
		}
	}
	return read, nil
}

// round finds the extra readings among those that were gathered, and removes them if asked.
func (e *extraSearch) round(ctx context.Context, round *verify.Round) (err error) {
	l := e.loader
	guard := ledger.Move{Source: jobs.PruneSource, From: slices.Repeat([]string{rand.Text()[:16]}, l.store.Layout.Shards)}
	var before [][]string
	if e.prune {
		if err := e.setToken(ctx, guard.From); err != nil {
			return err
		}
		// A token that stays behind only costs the next run one step.
		defer func() { _ = l.move(context.WithoutCancel(ctx), removal(guard.Source, guard.From)) }()
		if before, err = l.checkAllAreRead(ctx, e.flag, e.tables); err != nil {
			return err
		}
	}
	l.logger.Info("reading every job's rows, to find the readings that have none")
	read, err := e.eachJob(ctx, func(input verify.Input) error { return round.CrossOff(ctx, input) })
	if err != nil {
		return err
	}
	after, err := l.checkAllAreRead(ctx, e.flag, read)
	if err != nil {
		return err
	}
	extra, toFill := round.Finish()
	if !e.prune || !slices.ContainsFunc(extra, func(shard []readings.Lookup) bool { return len(shard) > 0 }) {
		return nil
	}
	// A run of the first release does not know the token, but it moves its cursor.
	if !slices.EqualFunc(before, after, slices.Equal) {
		return errRunDuringPrune
	}
	// The slots that were emptied are filled even if the rest cannot be pruned.
	return errors.Join(e.remove(ctx, extra, guard), e.fill(ctx, toFill))
}

func (e *extraSearch) setToken(ctx context.Context, tokens []string) error {
	l := e.loader
	return e.jobs[0].retry.Do(ctx, func() error {
		stored, err := l.store.Ledger.Positions(ctx, jobs.PruneSource)
		if err != nil {
			return err
		}
		return l.move(ctx, ledger.Move{Source: jobs.PruneSource, From: stored[0], To: tokens})
	})
}

func (e *extraSearch) remove(ctx context.Context, extra [][]readings.Lookup, guard ledger.Move) error {
	for shard, lookups := range extra {
		err := e.loader.store.PruneReadings(ctx, shard, lookups, guard)
		if errors.Is(err, ledger.ErrMoved) {
			return errRunDuringPrune
		} else if err != nil {
			return fmt.Errorf("pruning: %w", err)
		}
		for _, q := range lookups {
			e.pruned += int64(len(q.Times))
		}
	}
	return nil
}

// fill gives each slot that has lost its reading to the row that the reading had displaced.
func (e *extraSearch) fill(ctx context.Context, slots verify.Places) error {
	if len(slots) == 0 {
		return nil
	}
	for _, j := range e.jobs {
		err := j.withReader(ctx, func(reader *rows.Reader) error {
			job := j.verifyJob(reader)
			job.Logger = slog.New(slog.DiscardHandler) // these rows are expected to be missing
			_, err := verify.Run(ctx, job, verify.Options{IDs: j.ids, Only: slots, Repair: true, Memory: e.loader.config.rowBytes() / 2})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
