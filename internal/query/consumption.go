package query

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/query/meters"
)

// Consumption is the answer to what some series used.
type Consumption struct {
	// Rows ends with an error if data may have gone missing during a long read.
	Rows iter.Seq2[*buckets.ConsumptionRow, error]
	// Labels are the names of the catalog's labels.
	Labels []string

	causes *rowCauses
}

// Caveats returns the caveats of the question, and of the rows that have been read so far. A
// row can add one, since it also rests on the readings outside the range that bound it.
func (c *Consumption) Caveats() []caveat.Caveat { return c.causes.caveats() }

// Consumption prepares the answer to a request. It fills in the request's Meters and Doubts, and
// its Tariff if one is named.
func (s *Service) Consumption(ctx context.Context, selection Selection, request buckets.ConsumptionRequest, tariff string) (*Consumption, error) {
	if tariff != "" {
		found, err := s.tariff(tariff)
		if err != nil {
			return nil, err
		}
		request.Tariff = &found
	}
	// Without its catalog, a bill would lack multipliers and whole meters.
	fleet := s.Fleet(ctx)
	if fleet.Unloaded != nil {
		return nil, fleet.Unloaded
	}
	question := seriesQuestion(selection.Filter, selection.From, selection.To)
	w, err := s.watch(ctx, caveat.Readings, question)
	if err != nil {
		return nil, err
	}
	finder, err := s.openFinder(ctx)
	if err != nil {
		return nil, err
	}
	if finder == nil {
		// A wrong request is refused also while the app has no readings.
		request.Meters = fleet.Meters
		if _, err := consumption.NewPlan(request, s.calendar, s.options.Store.Layout.Slot, selection.From, selection.To, selection.Field); err != nil {
			return nil, fmt.Errorf("%w: %w", buckets.ErrBadQuery, err)
		}
		if len(fleet.Catalog().Entries) > 0 {
			return nil, fmt.Errorf("%w, so the catalog's meters have no rows: start a consumer", buckets.ErrNoApp)
		}
		return &Consumption{Rows: func(func(*buckets.ConsumptionRow, error) bool) {}, causes: &rowCauses{touching: w.causes}}, nil
	}
	causes := &rowCauses{service: s, finder: finder, fleet: fleet, filter: selection.Filter, labels: request.Labels}
	if err := causes.start(ctx, w); err != nil {
		return nil, err
	}
	request.Meters, request.Doubts = fleet.Meters, causes.doubts
	q := buckets.Query{Filter: selection.Filter, From: rangeEnd(selection.From), To: rangeEnd(selection.To), Field: selection.Field}
	return &Consumption{Labels: fleet.LabelNames(), causes: causes, Rows: func(yield func(*buckets.ConsumptionRow, error) bool) {
		var (
			row buckets.ConsumptionRow
			err error
		)
		for row, err = range finder.Consumption(ctx, q, request) {
			if err == nil {
				err = causes.explain(ctx, &row)
			}
			if !yield(&row, err) || err != nil {
				return
			}
		}
		if err := w.checkNoNewLoss(ctx); err != nil {
			yield(nil, err)
		}
	}}, nil
}

// Fleet returns the meters' types with the latest catalog.
func (s *Service) Fleet(ctx context.Context) meters.Fleet { return s.options.Meters.Get(ctx) }

func (s *Service) tariff(name string) (buckets.Tariff, error) {
	tariffs := s.options.Meters.Config().Tariffs
	tariff, found := tariffs[name]
	switch {
	case found:
		return tariff, nil
	case len(tariffs) == 0:
		return tariff, fmt.Errorf("%w: tariff: %.80q is unknown, since readings.tariffs has none", buckets.ErrBadQuery, name)
	}
	return tariff, fmt.Errorf("%w: tariff: %.80q is not in readings.tariffs, which has %s",
		buckets.ErrBadQuery, name, strings.Join(slices.Sorted(maps.Keys(tariffs)), ", "))
}
