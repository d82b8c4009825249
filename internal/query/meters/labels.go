package meters

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

// LabelFilter chooses the series that have, for each name, one of its values. A series that the
// catalog does not list has the value "" for every label.
type LabelFilter map[string][]string

// Matches takes the entry of a series, which is nil if the catalog does not list it.
func (filter LabelFilter) Matches(entry *consumption.Entry) bool {
	for name, values := range filter {
		value := ""
		if entry != nil {
			value = entry.Labels[name]
		}
		if !slices.Contains(values, value) {
			return false
		}
	}
	return true
}

// CheckLabels returns an error if the filter names a label that the catalog does not have.
func (f Fleet) CheckLabels(filter LabelFilter) error {
	var known []string
	for _, label := range f.Labels {
		known = append(known, label.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(filter)) {
		switch {
		case known == nil:
			return fmt.Errorf("label.%.80s: there are no labels, which are the further columns of readings.catalog", name)
		case !slices.Contains(known, name):
			return fmt.Errorf("label.%.80s: the catalog's labels are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// MayMatch reports whether some series of a scope may pass a filter.
func (f Fleet) MayMatch(at caveat.Scope, filter LabelFilter) bool {
	c := f.Catalog()
	namesOneEntry := (at.Site != "" || !c.HasSite) && (at.Meter != "" || !c.HasMeter) && (at.Address != "" || !c.HasAddress)
	return !namesOneEntry || filter.Matches(f.Entry(at.Site, at.Meter, at.Address))
}
