package query

import (
	"context"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Window selects a category's last days.
type Window struct {
	Category string
	Days     int
	// Envs are the environments whose uses count, or empty for all.
	Envs []string
}

func (s *Service) question(w Window) report.Question {
	today := s.Today()
	return report.Question{
		Category: w.Category, From: today - calendar.Day(w.Days) + 1, Today: today, Envs: w.Envs, Rules: s.options.UsageRules[w.Category],
	}
}

// Report gathers the evidence on a window, and judges each key by it. The report can also give the
// full Verdict on each of the keys in explained.
func (s *Service) Report(ctx context.Context, window Window, explained ...string) (r report.Report, err error) {
	e := report.Evidence{Question: s.question(window), Calendar: s.calendar}
	if e.Catalog, err = s.options.Catalogs.Get(ctx, e.Category); err != nil {
		return r, err
	}
	w, err := s.watch(ctx, caveat.Usage, caveat.Question{Category: e.Category, From: s.calendar.DayStart(e.From), To: math.MaxInt64, LastUses: true})
	if err != nil {
		return r, err
	}
	// The uses are read after everything that vouches for them, so they are at least as new.
	if err := s.readReportingDays(ctx, &e); err != nil {
		return r, err
	}
	if err := s.readUses(ctx, &e, explained); err != nil {
		return r, err
	}
	later, err := w.newCauses(ctx)
	if err != nil {
		return r, err
	}
	e.Causes = slices.Concat(w.causes, later)
	return report.Judge(e), nil
}

// readReportingDays reads on which days the category, its services and its groups reported.
func (s *Service) readReportingDays(ctx context.Context, e *report.Evidence) (err error) {
	if e.Tallies, err = s.store.Ledger.Tallies(ctx); err != nil {
		return err
	}
	if e.Services, err = s.services(ctx, e.Category); err != nil {
		return err
	}
	if e.Days, err = s.store.Usage.DayTotals(ctx, e.Category, math.MinInt32, math.MaxInt32); err != nil {
		return err
	}
	q := usage.Query{Category: e.Category, From: e.EvidenceFrom(), To: e.Today, Today: e.Today}
	if len(e.Rules.Ignore) > 0 {
		e.RuleDays, err = s.store.Usage.DaysByLabel(ctx, q, e.RuleLabel)
	}
	if err == nil && e.NeedsGroupDays() {
		e.GroupDays, err = s.store.Usage.DaysByLabel(ctx, q, e.SoleGroup)
	}
	return err
}

// readUses reads each key's count, last use and readers.
func (s *Service) readUses(ctx context.Context, e *report.Evidence, explained []string) (err error) {
	q := usage.Query{Category: e.Category, From: e.From, To: e.Today, Today: e.Today}
	for day := range e.Days {
		q.To = max(q.To, day)
	}
	if e.IsFiltered() {
		e.Counts, e.CountsFrom, err = s.store.Usage.CountsIn(ctx, q, e.Envs)
	} else {
		e.Counts, e.CountsFrom, err = s.store.Usage.Counts(ctx, q)
	}
	if err != nil {
		return err
	}
	if e.LastUses, err = s.store.Usage.LastUses(ctx, e.Category); err != nil || len(e.Services.All) == 0 {
		return err
	}
	keys := e.NeedingReaders()
	for _, key := range explained {
		if day, used := e.LastUses.Get(key); used {
			keys[key] = day
		}
	}
	e.Readers, err = s.store.Usage.Readers(ctx, e.Category, keys)
	return err
}

func (s *Service) services(ctx context.Context, category string) (usage.Services, error) {
	if s.options.IgnoreReaders {
		return usage.Services{}, nil
	}
	return s.store.Usage.Services(ctx, category)
}

// Services returns the window's first day, and how regularly each service has reported since.
func (s *Service) Services(ctx context.Context, window Window) (from calendar.Day, rows []report.ServiceRow, caveats []caveat.Caveat, err error) {
	q := s.question(window)
	w, err := s.watch(ctx, caveat.Usage, caveat.Question{Category: q.Category, From: s.calendar.DayStart(q.From), To: math.MaxInt64})
	if err != nil {
		return 0, nil, nil, err
	}
	services, err := s.services(ctx, q.Category)
	rows, causes := report.ListServices(q, services)
	return q.From, rows, slices.Concat(w.causes, causes).Caveats(), err
}
