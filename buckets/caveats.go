package buckets

import (
	"context"
	"iter"
	"math"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// Caveat is a reason why an answer may be wrong.
type Caveat struct {
	// Code is one of those that the HTTP API gives, such as "records_lost".
	Code string
	// Message says what happened, and what ends the caveat.
	Message string
}

// Caveats returns the reasons why the answer to a query may be wrong. Pass the
// Aggregation that the query will have, or the zero value if it has none.
//
// Call it before the query. Called afterwards, it could vouch for readings that
// arrived too late for the answer.
//
// It gives the caveats that Redis knows. A Finder cannot see Kafka or the
// configuration, so only the HTTP API says that records are waiting in Kafka, or
// that a configured backfill has never run.
func (f *Finder) Caveats(ctx context.Context, q Query, a Aggregation) ([]Caveat, error) {
	w, err := f.window(q)
	if err != nil {
		return nil, err
	}
	question := caveat.Question{
		Sites:     caveat.Names{OneOf: q.Sites, Prefix: q.SitePrefix},
		Meters:    caveat.Names{OneOf: q.Meters},
		Addresses: caveat.Names{OneOf: q.Addresses, Prefix: q.AddressPrefix},
		From:      w.from, To: w.to,
	}
	if q.From.IsZero() {
		question.From = math.MinInt64
	}
	if q.Every != "" && a.Agg == "" {
		grid, err := f.grid(q.Every)
		if err != nil {
			return nil, err
		}
		question.From, question.To = grid.Cover(question.From, question.To)
	}
	causes, err := f.causes.Causes(ctx, caveat.Readings)
	if err != nil {
		return nil, err
	}
	if a.Combine != "" {
		q.After = nil // it names a group, and no series
	}
	answer := caveat.Answer{Question: question, Series: withError(func(yield func(caveat.Series) bool) error {
		return f.find(ctx, q.Filter, readings.BySite, func(name string) bool { return yield(caveat.Series(seriesNamed(name))) })
	})}
	if a.Agg == "delta" {
		answer.Baselines = f.baselines(ctx, q, a)
	}
	touching, err := f.causes.TouchingReadings(ctx, causes, answer)
	if err != nil {
		return nil, err
	}
	var caveats []Caveat
	for _, c := range touching.Caveats() {
		caveats = append(caveats, Caveat(c))
	}
	return caveats, nil
}

func (f *Finder) baselines(ctx context.Context, q Query, a Aggregation) iter.Seq2[caveat.Baseline, error] {
	a.Step, a.Combine, a.GroupBy = "all", "", ""
	return withError(func(yield func(caveat.Baseline) bool) error {
		for series, err := range f.Aggregate(ctx, q, a) {
			if err != nil {
				return err
			}
			b := caveat.Baseline{Series: caveat.Series(series.Series), Time: math.MinInt64}
			for period, err := range series.Items {
				if err != nil {
					return err
				}
				b.Time = period.First.Time.UnixMilli()
			}
			if !yield(b) {
				break
			}
		}
		return nil
	})
}
