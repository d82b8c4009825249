package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/meters"
)

// LatestOf returns the method Latest for the series that have some labels. If olderThan is above
// 0, it gives only those that have been silent for that long, and the catalog's meters that have
// never reported. The caveats are the catalog's, and add to those of the readings.
func (s *Service) LatestOf(ctx context.Context, filter buckets.Filter, labels meters.LabelFilter, olderThan time.Duration) (Method[buckets.Point], []caveat.Caveat, error) {
	if len(labels) == 0 && olderThan == 0 {
		return Latest, nil, nil
	}
	fleet, err := s.fleetWith(ctx, labels)
	rule := silence{fleet: fleet, calendar: s.calendar, now: s.options.Now(), length: olderThan}
	expected := &listed{catalog: fleet.Catalog()}
	if olderThan > 0 {
		for i := range expected.catalog.Entries {
			expected.add(&expected.catalog.Entries[i])
		}
	}
	method := Latest
	method.read = func(f *buckets.Finder, ctx context.Context, q buckets.Query) Results[buckets.Point] {
		return func(yield func(buckets.Result[buckets.Point], error) bool) {
			wanted, err := expected.within(ctx, f, q.Filter)
			if err != nil {
				yield(buckets.Result[buckets.Point]{}, err)
				return
			}
			all := withListed(f.Latest(ctx, q), wanted,
				func(r buckets.Result[buckets.Point]) buckets.Series { return r.Series },
				func(series buckets.Series) (buckets.Result[buckets.Point], bool) { return resultOf(series, nil), true })
			keepLatest(all, func(series buckets.Series, latest []buckets.Point) bool {
				return labels.Matches(fleet.Entry(series.Site, series.Meter, series.Address)) && (olderThan == 0 || rule.isSilent(series, latest))
			})(yield)
		}
	}
	return method, catalogCauses(fleet, filter, labels).Caveats(), err
}

// keepLatest leaves out the series for which keep is false. It gives keep one point or none.
func keepLatest(all Results[buckets.Point], keep func(buckets.Series, []buckets.Point) bool) Results[buckets.Point] {
	return func(yield func(buckets.Result[buckets.Point], error) bool) {
		for result, err := range all {
			var latest []buckets.Point
			if err == nil {
				for point, itemErr := range result.Items {
					latest, err = append(latest, point), itemErr
				}
			}
			if (err != nil || keep(result.Series, latest)) && !yield(resultOf(result.Series, latest), err) || err != nil {
				return
			}
		}
	}
}

func resultOf(series buckets.Series, points []buckets.Point) buckets.Result[buckets.Point] {
	return buckets.Result[buckets.Point]{Series: series, Items: func(yield func(buckets.Point, error) bool) {
		for _, point := range points {
			if !yield(point, nil) {
				return
			}
		}
	}}
}

// silence decides which meters should have reported by now.
type silence struct {
	fleet    meters.Fleet
	calendar *calendar.Calendar
	now      time.Time
	length   time.Duration
}

// isSilent takes the series' latest point, or none. A meter is not silent after its time in
// service, nor before the next reading that its type expects is due.
func (s silence) isSilent(series buckets.Series, latest []buckets.Point) bool {
	since := s.now.Add(-s.length)
	if e := s.fleet.Entry(series.Site, series.Meter, series.Address); e != nil && (e.From.After(since) || !e.Until.IsZero() && !e.Until.After(s.now)) {
		return false
	}
	if len(latest) == 0 {
		return true
	}
	if !latest[0].Time.Before(since) {
		return false
	}
	_, t := s.fleet.TypeOf(series.Site, series.Meter, series.Address)
	every, err := calendar.ParseSlot(t.Every)
	if err != nil {
		return true // its type does not say how often it reports
	}
	last := latest[0].Time.UnixMilli()
	start, end := s.calendar.Boundaries(every, last)
	wait := (end - start) * 11 / 10
	if meters.StampOf(t) == "start" {
		wait += end - start // such a reading arrives an interval after its time
	}
	return last+wait < s.now.UnixMilli()
}

// GapsByType returns the method that finds each series' gaps at the interval of its type, or else
// at the slot. The caveats are the catalog's, and add to those of the readings.
func (s *Service) GapsByType(ctx context.Context, selection Selection, page Page) (Method[buckets.Gap], []caveat.Caveat, error) {
	method := Gaps("")
	if len(s.options.Meters.Config().Types) == 0 {
		return method, nil, nil
	}
	fleet := s.Fleet(ctx)
	method.read = func(f *buckets.Finder, ctx context.Context, q buckets.Query) Results[buckets.Gap] {
		q.Every = ""
		return f.GapsByType(ctx, q, fleet.Meters)
	}
	finder, err := s.openFinder(ctx)
	if err != nil {
		return method, nil, err
	}
	// The answer rests on whole intervals, so its caveats are those of the longest.
	var intervals []string
	for series, err := range storedSeries(ctx, finder, selection.Filter) {
		if err != nil {
			return method, nil, err
		}
		if !page.admits(series) {
			break
		}
		if _, t := fleet.TypeOf(series.Site, series.Meter, series.Address); !slices.Contains(intervals, t.Every) {
			intervals = append(intervals, t.Every)
		}
	}
	length := func(every string) int64 {
		grid, _ := s.calendar.Grid(every, s.store.Layout.Slot) // the types have been checked
		start, end := grid.Interval(0)
		return end - start
	}
	if intervals != nil {
		method.every = slices.MaxFunc(intervals, func(a, b string) int { return cmp.Compare(length(a), length(b)) })
	}
	return method, catalogCauses(fleet, selection.Filter, nil).Caveats(), nil
}
