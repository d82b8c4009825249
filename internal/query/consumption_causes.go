package query

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/meters"
)

// displacedNote is how a row spells the caveat readings_displaced.
const displacedNote = "displaced"

// CaveatCode returns the code of the caveat for which a row's note stands, or "".
func CaveatCode(note string) string {
	switch note {
	case displacedNote:
		return caveat.ReadingsDisplaced
	case caveat.Lagging, caveat.RecordsLost, caveat.RecordsRejected, caveat.ShortHistory, caveat.BackfillIncomplete,
		caveat.RangeCut, caveat.StaleCatalog, caveat.BadCatalogRow:
		return note
	}
	return ""
}

// rowCauses gathers the causes of the caveats of an answer about consumption. The Finder decides
// which rows a cause touches. The answer has the causes within its range, and those outside it
// that a row's notes point to.
type rowCauses struct {
	service *Service
	finder  *buckets.Finder
	fleet   meters.Fleet
	filter  buckets.Filter
	labels  meters.LabelFilter

	// doubts are the causes that a Finder may not see by itself.
	doubts []buckets.Doubt
	// touching are the answer's causes so far, and outside those of its series at other times.
	touching, outside caveat.Causes
	open              caveat.Causes
	// described is made of touching when it is needed, and is nil after touching has grown.
	described []caveat.Caveat
}

func (r *rowCauses) start(ctx context.Context, w *watch) (err error) {
	r.open = slices.DeleteFunc(slices.Clone(w.open), func(c caveat.Cause) bool { return !r.fleet.MayMatch(c.Scope, r.labels) })
	if r.touching, err = r.touchingSeries(ctx, w.question); err != nil {
		return err
	}
	atAnyTime := r.open.Touching(seriesQuestion(r.filter, math.MinInt64, math.MaxInt64))
	r.outside = atAnyTime.Without(r.touching)

	ofCatalog, unseen := r.fleet.Causes(meters.Selection{Question: w.question, Labels: r.labels})
	r.touching = append(r.touching, ofCatalog...)
	for _, c := range atAnyTime {
		// Kafka and the configured jobs give causes of these codes.
		if c.Code == caveat.Lagging || c.Code == caveat.RecordsLost || c.Code == caveat.BackfillIncomplete {
			unseen = append(unseen, c)
		}
	}
	for _, c := range unseen {
		at := c.Scope
		r.doubts = append(r.doubts, buckets.Doubt{
			Code: c.Code, Site: at.Site, Meter: at.Meter, Address: at.Address, From: scopeEnd(at.From), Until: scopeEnd(at.Until),
		})
	}
	return nil
}

func scopeEnd(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// touchingSeries returns the open causes that touch the answer's series in a question's range.
func (r *rowCauses) touchingSeries(ctx context.Context, q caveat.Question) (caveat.Causes, error) {
	return r.service.Caveats.TouchingReadings(ctx, r.open, caveat.Answer{Question: q, Series: func(yield func(caveat.Series, error) bool) {
		for s, err := range r.finder.Series(ctx, r.filter) {
			if (err != nil || r.labels.Matches(r.fleet.Entry(s.Site, s.Meter, s.Address))) && !yield(caveat.Series(s), err) {
				return
			}
		}
	}})
}

func (r *rowCauses) caveats() []caveat.Caveat {
	if r.described == nil {
		r.described = r.touching.Caveats()
	}
	return r.described
}

func (r *rowCauses) add(causes ...caveat.Cause) {
	r.touching, r.described = append(r.touching, causes...), nil
}

// explain makes sure that the answer has the causes for which a row's notes stand.
func (r *rowCauses) explain(ctx context.Context, row *buckets.ConsumptionRow) error {
	for _, note := range row.Notes {
		code := CaveatCode(note)
		if code == "" {
			continue
		}
		hasCode := func(c caveat.Cause) bool { return c.Code == code }
		if slices.ContainsFunc(r.outside, hasCode) {
			r.addNearest(code, row)
		}
		if slices.ContainsFunc(r.touching, hasCode) {
			continue
		}
		// It is a displaced reading outside the range, or the cause arose after the first look.
		var err error
		if r.open, err = r.service.Caveats.Causes(ctx, caveat.Readings); err != nil {
			return err
		}
		causes, err := r.touchingSeries(ctx, seriesQuestion(r.filter, math.MinInt64, math.MaxInt64))
		if err != nil {
			return err
		}
		if causes = slices.DeleteFunc(causes, func(c caveat.Cause) bool { return !hasCode(c) }); len(causes) == 0 {
			causes = caveat.Causes{{Code: code, Message: "This cause was open for a moment while the rows were read, so ask again."}}
		}
		r.add(causes...)
	}
	return nil
}

// addNearest adds the cause outside the range that is nearest to a row, unless one of the
// answer's causes is at least as near.
func (r *rowCauses) addNearest(code string, row *buckets.ConsumptionRow) {
	candidate, distance := nearest(r.outside, code, row)
	if candidate < 0 {
		return
	}
	if _, known := nearest(r.touching, code, row); distance < known {
		r.add(r.outside[candidate])
		r.outside = slices.Delete(r.outside, candidate, candidate+1)
	}
}

// nearest finds the cause with a code that may be about a row's series and is nearest to its
// period. The index is -1 if there is none.
func nearest(causes caveat.Causes, code string, row *buckets.ConsumptionRow) (index int, distance int64) {
	mayBe := func(a, b string) bool { return a == "" || b == "" || a == b }
	index, distance = -1, math.MaxInt64
	for i := range causes {
		at := &causes[i].Scope
		if causes[i].Code != code || !mayBe(at.Site, row.Site) || !mayBe(at.Meter, row.Meter) || !mayBe(at.Address, row.Address) {
			continue
		}
		d := int64(0)
		if at.From != 0 {
			d = max(d, at.From-row.To.UnixMilli()+1)
		}
		if at.Until != 0 {
			d = max(d, row.From.UnixMilli()-at.Until)
		}
		if d < distance {
			index, distance = i, d
		}
	}
	return index, distance
}
