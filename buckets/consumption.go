package buckets

import (
	"context"
	"errors"
	"iter"

	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

type (
	// ConsumptionRequest says how to turn readings into rows.
	ConsumptionRequest = consumption.Request
	// ConsumptionRow is what one series or group used in one period.
	ConsumptionRow = consumption.Row
	// ConsumptionPage limits an answer to some series or groups.
	ConsumptionPage = consumption.Page
	// Doubt is a reason to distrust some readings.
	Doubt = consumption.Doubt
)

// Consumption is not built yet.
func (f *Finder) Consumption(ctx context.Context, q Query, r ConsumptionRequest) iter.Seq2[ConsumptionRow, error] {
	return withError(func(func(ConsumptionRow) bool) error { return errors.ErrUnsupported })
}
