package caveat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/ledger"
)

// rejections returns the causes for the records and rows that were rejected, newest first.
func (s *Source) rejections(ctx context.Context, kind Kind) ([]Cause, error) {
	omissions, undescribed, err := s.Store.Ledger.Omissions(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(omissions, func(a, b *ledger.StoredOmission) int { return cmp.Compare(b.Until, a.Until) })
	var causes []Cause
	for _, o := range omissions {
		if o.Kind == kind {
			causes = append(causes, s.omissionCause(o))
		}
	}
	if !undescribed {
		return causes, nil
	}
	tallies, err := s.Store.Ledger.Tallies(ctx)
	return append(causes, s.undescribedRejections(tallies)...), err
}

func (s *Source) omissionCause(o *ledger.StoredOmission) Cause {
	c := Cause{
		Code: RecordsRejected, ID: NewID(o.Omission, o.Records), Scope: o.Scope,
		remove: func(ctx context.Context) error { return s.Store.Ledger.RemoveOmission(ctx, o) },
	}
	rejected := "The consumer rejected " + plural(o.Records, "record") + " of the topic " + o.Source
	if job, ok := strings.CutPrefix(o.Source, "backfill:"); ok {
		rejected = "The backfill " + job + " rejected " + plural(o.Records, "row")
	}
	if o.Reason != "" {
		rejected += " as " + string(o.Reason)
	}
	switch {
	case o.Expired:
		c.Code = RangeCut
		c.Message = fmt.Sprintf("%s, because earliest or readings.retention_days allowed nothing before %s.", rejected, s.date(o.Until+1))
	case o.Unnamed:
		c.Unnamed = o.Records
		c.Message = fmt.Sprintf("%s, with no readable key or series, %s. /v1/rejects has the details.", rejected, s.dates(o.Scope))
	default:
		c.Message = fmt.Sprintf("%s, for %s, %s. /v1/rejects has the details.", rejected, names(o.Scope), s.dates(o.Scope))
	}
	return c
}

// undescribedRejections returns the causes for records that the first release rejected. That
// release counted the stream's rejected usage records by their day of arrival, and kept only a
// total of all the others.
func (s *Source) undescribedRejections(t ledger.Tallies) (causes []Cause) {
	others := -t.Described
	for _, records := range t.Rejected {
		others += records
	}
	days := s.Store.Layout.Calendar
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(t.UsageRejected))) {
		records := t.UsageRejected[day] - t.UsageDescribed[day]
		others -= records
		if records > 0 {
			causes = append(causes, Cause{
				Code: RecordsRejected, ID: NewID(RecordsRejected, day, records), Unnamed: records,
				Scope:   Scope{Kind: Usage, From: days.DayStart(day), Until: days.DayStart(day+1) - 1},
				Message: fmt.Sprintf("An older release rejected %s on %s, and did not note their keys.", plural(records, "usage record"), day),
			})
		}
	}
	if others > 0 {
		causes = append(causes, Cause{
			Code: RecordsRejected, ID: NewID(RecordsRejected, others), Unnamed: others,
			Message: fmt.Sprintf("An older release rejected %s of readings topics or backfills, and did not note what they were about. "+
				"/v1/rejects has the latest.", plural(others, "record")),
		})
	}
	return causes
}

// names says in words which keys or series a scope has.
func names(at Scope) string {
	var parts []string
	for _, part := range [][2]string{{"key", at.Key}, {"category", at.Category}, {"site", at.Site}, {"meter", at.Meter}, {"address", at.Address}} {
		if part[1] != "" {
			parts = append(parts, fmt.Sprintf("%s %.80q", part[0], part[1]))
		}
	}
	if len(parts) == 0 {
		return "more keys or series than can be listed"
	}
	return "the " + strings.Join(parts, ", ")
}

func (s *Source) dates(at Scope) string {
	switch {
	case at.Until == 0:
		return "at any time"
	case at.From == 0:
		return "at an unknown time up to " + s.date(at.Until)
	case s.date(at.From) == s.date(at.Until):
		return "on " + s.date(at.From)
	}
	return "probably from " + s.date(at.From) + " to " + s.date(at.Until)
}

func (s *Source) date(ms int64) string { return s.Store.Layout.Calendar.DayOf(ms).String() }
