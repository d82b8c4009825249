package caveat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// cachedCauses are the causes for one version of a kind's omissions. There can be
// thousands, which are too many to read and describe again for every query.
type cachedCauses struct {
	version string
	causes  []Cause
}

// rejections returns the causes for the records and rows that were rejected, newest first.
func (s *Source) rejections(ctx context.Context, kind Kind) ([]Cause, error) {
	// The version is read first, so the omissions that are cached under it are at least as new.
	version, undescribed, err := s.Store.Ledger.OmissionsVersion(ctx, kind)
	if err != nil {
		return nil, err
	}
	causes, err := s.omissions(ctx, kind, version)
	if err != nil || !undescribed {
		return causes, err
	}
	older, err := s.undescribedRejections(ctx)
	return slices.Concat(causes, older), err
}

func (s *Source) omissions(ctx context.Context, kind Kind, version string) ([]Cause, error) {
	cache := &s.usageOmissions
	if kind == Readings {
		cache = &s.readingOmissions
	}
	if cached := cache.Load(); cached != nil && cached.version == version {
		return cached.causes, nil
	}
	omissions, err := s.Store.Ledger.Omissions(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(omissions, func(a, b *ledger.StoredOmission) int { return cmp.Compare(b.Until, a.Until) })
	cached := &cachedCauses{version: version}
	for _, o := range omissions {
		if o.Kind == kind {
			cached.causes = append(cached.causes, s.omissionCause(o))
		}
	}
	cache.Store(cached)
	return cached.causes, nil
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
func (s *Source) undescribedRejections(ctx context.Context) (causes []Cause, err error) {
	t, err := s.Store.Ledger.Tallies(ctx)
	if err != nil {
		return nil, err
	}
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
	if others <= 0 {
		return causes, nil
	}
	rest := Cause{
		Code: RecordsRejected, ID: NewID(RecordsRejected, others), Unnamed: others, Scope: Scope{Kind: Readings},
		Message: fmt.Sprintf("An older release rejected %s of readings topics or backfills, and did not note what they were about. "+
			"/v1/rejects has the latest.", plural(others, "record")),
	}
	loads, err := s.Store.Jobs.Loads(ctx, nil)
	if slices.ContainsFunc(loads, func(load jobs.Load) bool { return load.Scope.Kind == Usage && load.ReleaseMayHaveRejected() }) {
		rest.Scope.Kind = ""
	}
	return append(causes, rest), err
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
