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

// Report gathers the evidence on a category's last days, and judges each key by it.
func (s *Service) Report(ctx context.Context, category string, days int) (r report.Report, err error) {
	e := report.Evidence{Calendar: s.calendar, Today: s.Today()}
	e.From = e.Today - calendar.Day(days) + 1
	if e.Catalog, err = s.options.Catalogs.Get(ctx, category); err != nil {
		return r, err
	}
	w, err := s.watch(ctx, caveat.Usage, caveat.Question{Category: category, From: s.calendar.DayStart(e.From), To: math.MaxInt64, LastUses: true})
	if err != nil {
		return r, err
	}
	if e.Tallies, err = s.store.Ledger.Tallies(ctx); err != nil {
		return r, err
	}
	if e.Days, err = s.store.Usage.DayTotals(ctx, category, math.MinInt32, math.MaxInt32); err != nil {
		return r, err
	}
	q := usage.Query{Category: category, From: e.From, To: e.Today, Today: e.Today}
	for day := range e.Days {
		q.To = max(q.To, day)
	}
	totals, err := s.store.Usage.Totals(ctx, q, 0)
	if err != nil {
		return r, err
	}
	e.Counts, e.CountsFrom = totals.Keys, totals.From
	// The last uses are read after everything that vouches for them, so they are at least as new.
	if e.LastUses, err = s.store.Usage.LastUses(ctx, category); err != nil {
		return r, err
	}
	later, err := w.newCauses(ctx)
	if err != nil {
		return r, err
	}
	e.Causes = slices.Concat(w.causes, later)
	return report.Judge(e), nil
}
