package query

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

// listed are some of the catalog's entries, for an answer that also has the meters which have
// never reported. Each is named by the parts that the catalog has, and they are in order.
type listed struct {
	catalog buckets.Catalog
	names   []buckets.Series
}

func (l *listed) add(e *buckets.CatalogEntry) {
	l.names = append(l.names, buckets.Series{Site: e.Site, Meter: e.Meter, Address: e.Address})
}

// nameOf returns the name that a series' entry would have.
func (l *listed) nameOf(s buckets.Series) buckets.Series {
	keep := func(isListed bool, part string) string {
		if isListed {
			return part
		}
		return ""
	}
	c := &l.catalog
	return buckets.Series{Site: keep(c.HasSite, s.Site), Meter: keep(c.HasMeter, s.Meter), Address: keep(c.HasAddress, s.Address)}
}

// has reports whether a series belongs to one of the entries.
func (l *listed) has(s buckets.Series) bool {
	_, found := slices.BinarySearchFunc(l.names, l.nameOf(s), compareSeries)
	return found
}

// fewEntries is the most entries whose series are looked up by name, and not by a walk over all.
const fewEntries = 64

// within returns the entries that withListed needs for the stored series of a filter. finder is
// nil if nothing has been stored.
func (l *listed) within(ctx context.Context, finder *buckets.Finder, filter buckets.Filter) (*listed, error) {
	c := l.catalog
	kept := &listed{c, slices.DeleteFunc(slices.Clone(l.names), func(s buckets.Series) bool { return !passes(filter, s) })}
	// With the usual columns, an entry's series come just where it would, so withListed sees whether there are any.
	areAdjacent := c.HasSite && (c.HasMeter || !c.HasAddress)
	mayBeHidden := !c.HasMeter && len(filter.Meters) > 0 || !c.HasAddress && len(filter.Addresses) > 0
	if len(kept.names) == 0 || areAdjacent && !mayBeHidden {
		return kept, nil
	}
	var search buckets.Filter
	unreported := make(map[buckets.Series]bool, len(kept.names))
	for _, s := range kept.names {
		switch unreported[s] = true; {
		case len(kept.names) > fewEntries:
		case c.HasSite:
			search.Sites = append(search.Sites, s.Site)
		case c.HasMeter:
			search.Meters = append(search.Meters, s.Meter)
		default:
			search.Addresses = append(search.Addresses, s.Address)
		}
	}
	for s, err := range storedSeries(ctx, finder, search) {
		if err != nil {
			return nil, err
		}
		delete(unreported, l.nameOf(s))
	}
	kept.names = slices.DeleteFunc(kept.names, func(s buckets.Series) bool { return !unreported[s] })
	return kept, nil
}

// withListed merges the entries that have no stored series into a sequence in the order of series.
// name gives an item's series. item makes one for an entry, or reports that it is left out.
func withListed[T any](stored iter.Seq2[T, error], l *listed, name func(T) buckets.Series, item func(buckets.Series) (T, bool)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		offer := func(s buckets.Series) bool {
			made, isWanted := item(s)
			return !isWanted || yield(made, nil)
		}
		names := l.names
		for next, err := range stored {
			for ; err == nil && len(names) > 0 && compareSeries(names[0], name(next)) <= 0; names = names[1:] {
				if names[0] != l.nameOf(name(next)) && !offer(names[0]) {
					return
				}
			}
			if !yield(next, err) || err != nil {
				return
			}
		}
		for _, s := range names {
			if !offer(s) {
				return
			}
		}
	}
}

// storedSeries is Finder.Series for a finder that may be nil.
func storedSeries(ctx context.Context, finder *buckets.Finder, filter buckets.Filter) iter.Seq2[buckets.Series, error] {
	if finder == nil {
		return func(func(buckets.Series, error) bool) {}
	}
	return finder.Series(ctx, filter)
}

func compareSeries(a, b buckets.Series) int {
	return consumption.Series(a).Compare(consumption.Series(b))
}

// passes applies a filter to a series that is not stored.
func passes(f buckets.Filter, s buckets.Series) bool {
	isOneOf := func(values []string, part string) bool { return len(values) == 0 || slices.Contains(values, part) }
	return isOneOf(f.Sites, s.Site) && isOneOf(f.Meters, s.Meter) && isOneOf(f.Addresses, s.Address) &&
		strings.HasPrefix(s.Site, f.SitePrefix) && strings.HasPrefix(s.Address, f.AddressPrefix) && (f.After == nil || compareSeries(*f.After, s) < 0)
}
