package buckets

import (
	"context"
	"time"

	"github.com/tallymeter/tallymeter/internal/caveat"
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
	if a.Agg == "delta" {
		question = question.WithAdjoiningSlots(f.layout)
	}
	causes, err := (&caveat.Source{Store: f.store, Now: time.Now}).Causes(ctx, caveat.Readings)
	if err != nil {
		return nil, err
	}
	var caveats []Caveat
	for _, c := range causes.Touching(question).Caveats() {
		caveats = append(caveats, Caveat(c))
	}
	return caveats, nil
}
