package query

import (
	"context"
	"fmt"
	"math"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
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
