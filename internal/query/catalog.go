package query

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/query/meters"
)

// CatalogCauses returns all that is wrong with the catalog of meters.
func CatalogCauses(fleet meters.Fleet) caveat.Causes {
	return catalogCauses(fleet, buckets.Filter{}, nil)
}

func catalogCauses(fleet meters.Fleet, filter buckets.Filter, labels meters.LabelFilter) caveat.Causes {
	causes, _ := fleet.Causes(meters.Selection{Question: seriesQuestion(filter, math.MinInt64, math.MaxInt64), Labels: labels})
	return causes
}

// fleetWith is Fleet for a question that may filter by labels.
func (s *Service) fleetWith(ctx context.Context, labels meters.LabelFilter) (meters.Fleet, error) {
	fleet := s.Fleet(ctx)
	if len(labels) > 0 && fleet.Unloaded != nil {
		return fleet, fleet.Unloaded
	}
	if err := fleet.CheckLabels(labels); err != nil {
		return fleet, fmt.Errorf("%w: %w", buckets.ErrBadQuery, err)
	}
	return fleet, nil
}

// fewEntries is the most entries whose series are looked up by name, and not by a walk over all.
const fewEntries = 64

// neverReported returns, in order, the wanted entries of the catalog that match no stored series.
// Each is named by the parts that the catalog has. finder is nil if nothing has been stored.
func neverReported(ctx context.Context, finder *buckets.Finder, fleet meters.Fleet, filter buckets.Filter, isWanted func(*buckets.CatalogEntry) bool) ([]buckets.Series, error) {
	catalog := fleet.Catalog()
	var listed []*buckets.CatalogEntry
	for i := range catalog.Entries {
		if e := &catalog.Entries[i]; passes(filter, seriesOf(e)) && isWanted(e) {
			listed = append(listed, e)
		}
	}
	if len(listed) == 0 {
		return nil, nil
	}
	var search buckets.Filter
	if catalog.HasSite {
		search.Sites, search.SitePrefix = filter.Sites, filter.SitePrefix
	}
	if len(listed) <= fewEntries {
		search = buckets.Filter{}
		for _, e := range listed {
			switch {
			case catalog.HasSite:
				search.Sites = append(search.Sites, e.Site)
			case catalog.HasMeter:
				search.Meters = append(search.Meters, e.Meter)
			default:
				search.Addresses = append(search.Addresses, e.Address)
			}
		}
	}
	reported := make(map[*buckets.CatalogEntry]bool, len(listed))
	for s, err := range storedSeries(ctx, finder, search) {
		if err != nil {
			return nil, err
		}
		reported[fleet.Entry(s.Site, s.Meter, s.Address)] = true
	}
	var silent []buckets.Series
	for _, e := range listed {
		if !reported[e] {
			silent = append(silent, seriesOf(e))
		}
	}
	return silent, nil
}

// storedSeries is Finder.Series for a finder that may be nil.
func storedSeries(ctx context.Context, finder *buckets.Finder, filter buckets.Filter) iter.Seq2[buckets.Series, error] {
	if finder == nil {
		return func(func(buckets.Series, error) bool) {}
	}
	return finder.Series(ctx, filter)
}

func seriesOf(e *buckets.CatalogEntry) buckets.Series {
	return buckets.Series{Site: e.Site, Meter: e.Meter, Address: e.Address}
}

func isBefore(a, b buckets.Series) bool {
	return consumption.Series(a).Compare(consumption.Series(b)) < 0
}

// passes applies a filter to a series that is not stored.
func passes(f buckets.Filter, s buckets.Series) bool {
	isOneOf := func(values []string, part string) bool { return len(values) == 0 || slices.Contains(values, part) }
	return isOneOf(f.Sites, s.Site) && isOneOf(f.Meters, s.Meter) && isOneOf(f.Addresses, s.Address) &&
		strings.HasPrefix(s.Site, f.SitePrefix) && strings.HasPrefix(s.Address, f.AddressPrefix) && (f.After == nil || isBefore(*f.After, s))
}

// withListed merges series that are only listed into a sequence in the order of series. name
// gives an item's series, and item makes one of a series.
func withListed[T any](stored iter.Seq2[T, error], listed []buckets.Series, name func(T) buckets.Series, item func(buckets.Series) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		listed := listed
		for next, err := range stored {
			for ; err == nil && len(listed) > 0 && !isBefore(name(next), listed[0]); listed = listed[1:] {
				// The two are equal if the series has just reported for the first time.
				if listed[0] != name(next) && !yield(item(listed[0]), nil) {
					return
				}
			}
			if !yield(next, err) || err != nil {
				return
			}
		}
		for _, s := range listed {
			if !yield(item(s), nil) {
				return
			}
		}
	}
}
