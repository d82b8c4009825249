package query

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Categories returns the categories that have been used or have a catalog, in order.
func (s *Service) Categories(ctx context.Context) ([]string, []caveat.Caveat, error) {
	w, err := s.watch(ctx, caveat.Usage, caveat.Question{From: math.MinInt64, To: math.MaxInt64})
	if err != nil {
		return nil, nil, err
	}
	categories, err := s.store.Usage.Categories(ctx)
	// A fault in a category that is listed leaves the list right.
	causes := slices.DeleteFunc(w.causes, func(c caveat.Cause) bool { return slices.Contains(categories, c.Scope.Category) })
	categories = append(categories, s.options.Catalogs.Categories()...)
	slices.Sort(categories)
	return slices.Compact(categories), causes.Caveats(), err
}

// Totals returns the counts of the top most used keys, or of all keys if top is 0.
func (s *Service) Totals(ctx context.Context, q usage.Query, top int) (totals usage.Totals, caveats []caveat.Caveat, err error) {
	caveats, err = s.readCounts(ctx, q, func() (_ calendar.Day, err error) {
		totals, err = s.store.Usage.Totals(ctx, q, top)
		return totals.From, err
	})
	return totals, caveats, err
}

// Daily returns the count of each day. Set byKey if KeysOfDay will follow. The
// answer then begins with the first day whose keys have not expired.
func (s *Service) Daily(ctx context.Context, q usage.Query, byKey bool) (daily usage.Daily, caveats []caveat.Caveat, err error) {
	daily.From = q.From
	caveats, err = s.readCounts(ctx, q, func() (_ calendar.Day, err error) {
		if q.All() && !byKey {
			daily.Counts, err = s.store.Usage.DayTotals(ctx, q.Category, q.From, q.To)
		} else {
			daily, err = s.store.Usage.Daily(ctx, q)
		}
		return daily.From, err
	})
	return daily, caveats, err
}

// KeysOfDay is Totals for one day of an answer from Daily, whose caveats cover it. They do not
// cover a later loss, so it fails if the day now has fewer uses than Daily counted.
func (s *Service) KeysOfDay(ctx context.Context, q usage.Query, day calendar.Day, counted usage.Count, top int) (usage.Totals, error) {
	q.From, q.To = day, day
	totals, err := s.store.Usage.Totals(ctx, q, top)
	if err == nil && totals.From != day {
		err = fmt.Errorf("the counts of %s expired while they were read", day)
	} else if err == nil && totals.Total.Cmp(counted) < 0 {
		err = fmt.Errorf("some counts of %s went missing while they were read, so ask again", day)
	}
	return totals, err
}

// readCounts calls read, and returns the caveats of what it read. The function
// read returns the first day whose counts have not expired.
func (s *Service) readCounts(ctx context.Context, q usage.Query, read func() (calendar.Day, error)) ([]caveat.Caveat, error) {
	w, err := s.watch(ctx, caveat.Usage, keysQuestion(q.Category, q.Filter, s.calendar.DayStart(q.From), s.calendar.DayStart(q.To+1)))
	if err != nil {
		return nil, err
	}
	first, err := read()
	if err != nil {
		return nil, err
	}
	later, err := w.newCausesIfLong(ctx)
	if err != nil {
		return nil, err
	}
	causes := slices.Concat(w.causes, later)
	if first > q.From {
		expired, err := s.store.Usage.DayTotals(ctx, q.Category, q.From, min(first-1, q.To))
		if err != nil {
			return nil, err
		}
		causes = append(causes, caveat.ExpiredCounts(expired, first)...)
	}
	return causes.Caveats(), nil
}

// Gauges returns the latest value of each selected gauge.
func (s *Service) Gauges(ctx context.Context, category string, filter usage.Filter) ([]usage.Gauge, []caveat.Caveat, error) {
	w, err := s.watch(ctx, caveat.Usage, keysQuestion(category, filter, math.MinInt64, math.MaxInt64))
	if err != nil {
		return nil, nil, err
	}
	gauges, err := s.store.Usage.Gauges(ctx, category, filter)
	damaged := caveat.DamagedGauges(gauges)
	gauges = slices.DeleteFunc(gauges, func(g usage.Gauge) bool { return g.Damaged })
	return gauges, append(causesOfGauges(w.causes, filter, gauges), damaged...).Caveats(), err
}

// causesOfGauges drops the causes that only touch gauges which have had a later value.
func causesOfGauges(causes caveat.Causes, filter usage.Filter, gauges []usage.Gauge) caveat.Causes {
	times := map[string]int64{}
	for _, g := range gauges {
		times[g.Key] = g.Time
	}
	return slices.DeleteFunc(causes, func(c caveat.Cause) bool {
		keys := filter.Keys
		if c.Scope.Key != "" {
			keys = []string{c.Scope.Key}
		}
		return c.Scope.Until != 0 && len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool { return times[key] <= c.Scope.Until })
	})
}

func keysQuestion(category string, f usage.Filter, from, to int64) caveat.Question {
	return caveat.Question{Category: category, Keys: caveat.Names{OneOf: f.Keys, Prefix: f.Prefix}, From: from, To: to}
}
