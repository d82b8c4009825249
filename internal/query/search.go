package query

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/meters"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Search chooses series by their names and labels.
type Search struct {
	Filter buckets.Filter
	Labels meters.LabelFilter
	// Text must be a part of the site, meter, address or a label, in any letter case.
	Text string
	// WithListed also finds the catalog's meters that have never reported.
	WithListed bool
	// Suggestions is for how many of the series without a type one is suggested.
	Suggestions int
}

// Found is a series with what is known about it.
type Found struct {
	buckets.Description
	// TypeName is "" if the series has no type.
	TypeName string
	Type     buckets.MeterType
	// Labels is nil if the catalog does not list the series. Do not change it.
	Labels    map[string]string
	Suggested buckets.TypeSuggestion
}

// Matches are the answer to a Search.
type Matches struct {
	Series iter.Seq2[Found, error]
	// Labels are the names of the catalog's labels.
	Labels  []string
	Caveats []caveat.Caveat
}

// describeBatch is how many series are described at a time.
const describeBatch = 128

// Search finds a page of series. It walks the index in Redis for each question and keeps no copy,
// so it neither misses a new series nor shows an erased one.
func (s *Service) Search(ctx context.Context, search Search, page *Page) (Matches, error) {
	fleet, err := s.fleetWith(ctx, search.Labels)
	if err != nil {
		return Matches{}, err
	}
	question := seriesQuestion(search.Filter, math.MinInt64, math.MaxInt64)
	question.KeptReadings = true
	w, err := s.watch(ctx, caveat.Readings, question)
	if err != nil {
		return Matches{}, err
	}
	finder, err := s.openFinder(ctx)
	if err != nil {
		return Matches{}, err
	}
	names, err := search.names(ctx, finder, fleet, s.store.Erases.Known())
	return Matches{
		Labels:  fleet.LabelNames(),
		Caveats: slices.Concat(w.causes, catalogCauses(fleet, search.Filter, search.Labels)).Caveats(),
		Series: func(yield func(Found, error) bool) {
			var batch []buckets.Series
			flush := func() bool {
				found, err := search.describe(ctx, finder, fleet, batch)
				if batch = batch[:0]; err != nil {
					yield(Found{}, err)
					return false
				}
				return !slices.ContainsFunc(found, func(f Found) bool { return !yield(f, nil) })
			}
			for series, err := range names {
				if err != nil {
					yield(Found{}, err)
					return
				}
				if !page.admits(series) {
					break
				}
				if batch = append(batch, series); len(batch) == describeBatch && !flush() {
					return
				}
			}
			flush()
		},
	}, err
}

// names yields the series that match, in order. The catalog may still list a series that has been
// erased, but that does not bring it back.
func (search *Search) names(ctx context.Context, finder *buckets.Finder, fleet meters.Fleet, erased *erases.Set) (iter.Seq2[buckets.Series, error], error) {
	text, matching := meters.NewText(search.Text), &listed{catalog: fleet.Catalog()}
	for _, e := range fleet.EntriesWith(text) {
		if search.Labels.Matches(e) {
			matching.add(e)
		}
	}
	matches := func(s buckets.Series) bool {
		return matching.has(s) || text.IsIn(s.Site, s.Meter, s.Address) && search.Labels.Matches(fleet.Entry(s.Site, s.Meter, s.Address))
	}
	stored := func(yield func(buckets.Series, error) bool) {
		for s, err := range storedSeries(ctx, finder, search.Filter) {
			if (err != nil || matches(s)) && !yield(s, err) {
				return
			}
		}
	}
	if !search.WithListed {
		return stored, nil
	}
	wanted, err := matching.within(ctx, finder, search.Filter)
	return withListed(stored, wanted, func(s buckets.Series) buckets.Series { return s }, func(s buckets.Series) (buckets.Series, bool) {
		_, isErased := erased.Until(string(format.AppendName(nil, s.Site, s.Meter, s.Address)))
		return s, !isErased
	}), err
}

// describe uses up the search's Suggestions.
func (search *Search) describe(ctx context.Context, finder *buckets.Finder, fleet meters.Fleet, batch []buckets.Series) (found []Found, err error) {
	descriptions := make([]buckets.Description, len(batch))
	if finder != nil {
		if descriptions, err = finder.Describe(ctx, batch); err != nil {
			return nil, err
		}
	}
	for i, s := range batch {
		f := Found{Description: descriptions[i]}
		f.Series = s
		f.TypeName, f.Type = fleet.TypeOf(s.Site, s.Meter, s.Address)
		if e := fleet.Entry(s.Site, s.Meter, s.Address); e != nil {
			f.Labels = e.Labels
		}
		if f.TypeName == "" && !f.Last.IsZero() && search.Suggestions > 0 {
			search.Suggestions--
			if f.Suggested, err = finder.SuggestType(ctx, s, ""); err != nil {
				return nil, err
			}
		}
		found = append(found, f)
	}
	return found, nil
}
