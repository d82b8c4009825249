package buckets

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/schema"
)

type (
	// MeterType says what a series' numbers mean. It has the keys of readings.types, spelled as
	// in the configuration: Meters, Kind, Every, Stamp, Tolerance, Unit, Multiplier, Fields,
	// Rollover and MaxPerHour.
	MeterType = consumption.Type
	// Catalog lists the meters that should exist, as its Entries. HasSite, HasMeter and
	// HasAddress say by which parts they name series.
	Catalog = consumption.Catalog
	// CatalogEntry gives the series of a Site, Meter and Address their Labels, their time in
	// service (From, Until), and optionally a Type and a Multiplier.
	CatalogEntry = consumption.Entry
	// Meters knows each series' type and its entry in the catalog. It is safe for concurrent use.
	Meters = consumption.Meters
	// Tariff has the keys of readings.tariffs: Bands and Holidays.
	Tariff = consumption.Tariff
	// TypeSuggestion is a guess at a series' Kind and Every, with the Reason for it.
	TypeSuggestion = consumption.Suggestion
)

// NewMeters checks types, by their names, and a catalog. Either may be empty.
func NewMeters(types map[string]MeterType, catalog Catalog) (*Meters, error) {
	return consumption.NewMeters(types, catalog)
}

// SuggestType guesses a series' kind and interval from its latest readings. Without a field it
// looks at their value, or at the first of their values if the latest has only those.
func (f *Finder) SuggestType(ctx context.Context, s Series, field string) (TypeSuggestion, error) {
	var (
		times  []int64
		values []schema.Decimal
		seen   int
		w      = f.windowOf(minTime.UnixMilli(), maxTime.UnixMilli(), field)
	)
	err := f.lookBack(ctx, []string{s.name()}, w, 1, func(_ int, r *readings.Reading) bool {
		if w.field == "" && times == nil && !r.HasValue && len(r.Values) > 0 {
			w.field = r.Values[0].Name
		}
		if seen++; w.pick(r) && r.HasValue {
			times, values = append(times, r.Time), append(values, r.Value)
		}
		return seen < consumption.SuggestionReadings
	})
	if err != nil {
		return TypeSuggestion{}, err
	}
	slices.Reverse(times)
	slices.Reverse(values)
	return consumption.Suggest(times, values), nil
}
