package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// Page limits an answer to its first series. The answer fills in Count and Next as it is read.
type Page struct {
	// Limit is the most series to give, or 0 for all.
	Limit int
	// Count is how many series have been given.
	Count int
	// Next is the Filter.After of the next page, or nil if no series follows.
	Next *buckets.Series

	last buckets.Series
}

func (p *Page) admits(s buckets.Series) bool {
	if p.Limit > 0 && p.Count == p.Limit {
		p.Next = &p.last
		return false
	}
	p.Count, p.last = p.Count+1, s
	return true
}

// Series yields a page of the series that match.
func (s *Service) Series(ctx context.Context, filter buckets.Filter, page *Page) (iter.Seq2[buckets.Series, error], []caveat.Caveat, error) {
	question := seriesQuestion(filter, math.MinInt64, math.MaxInt64)
	question.KeptReadings = true
	w, err := s.watch(ctx, caveat.Readings, question)
	if err != nil {
		return nil, nil, err
	}
	finder, err := s.openFinder(ctx)
	return func(yield func(buckets.Series, error) bool) {
		if finder == nil {
			return
		}
		for series, err := range finder.Series(ctx, filter) {
			if err == nil && !page.admits(series) || !yield(series, err) {
				return
			}
		}
	}, w.causes.Caveats(), err
}

// Selection chooses readings.
type Selection struct {
	Filter buckets.Filter
	// From is included and To is not, in Unix milliseconds. An open end is
	// math.MinInt64 or math.MaxInt64.
	From, To int64
	// Field is as in buckets.Query.
	Field string
}

// Results yields series, each with its points, periods or gaps.
type Results[T any] = iter.Seq2[buckets.Result[T], error]

// Method is one way to read series: Points, Latest, Gaps or an Aggregate.
type Method[T any] struct {
	read        func(*buckets.Finder, context.Context, buckets.Query) Results[T]
	isLatest    bool
	isGaps      bool
	every       string // as in buckets.Query
	aggregation buckets.Aggregation
}

// The methods that take no parameters.
var (
	Points = Method[buckets.Point]{read: (*buckets.Finder).Readings}
	Latest = Method[buckets.Point]{read: (*buckets.Finder).Latest, isLatest: true}
)

// Gaps returns the method that finds the intervals without a reading. every is as in buckets.Query.
func Gaps(every string) Method[buckets.Gap] {
	return Method[buckets.Gap]{read: (*buckets.Finder).Gaps, isGaps: true, every: every}
}

// Aggregate returns the method that reduces readings to one value for each period.
func Aggregate(a buckets.Aggregation) Method[buckets.Period] {
	return Method[buckets.Period]{
		read: func(f *buckets.Finder, ctx context.Context, q buckets.Query) Results[buckets.Period] {
			return f.Aggregate(ctx, q, a)
		},
		aggregation: a,
	}
}

// Readings yields a page of series, each with what the method makes of its readings.
//
// The caller may send the first results before the last are read, and it is then
// too late to add a caveat. So if data may have gone missing during a long read,
// the results end with an error.
func Readings[T any](ctx context.Context, s *Service, method Method[T], selection Selection, page *Page) (Results[T], []caveat.Caveat, error) {
	question := seriesQuestion(selection.Filter, selection.From, selection.To)
	question.KeptReadings = method.isLatest && selection.To > s.options.Now().UnixMilli()
	if method.isGaps {
		grid, err := s.calendar.Grid(method.every, s.store.Layout.Slot)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: every: %w", buckets.ErrBadQuery, err)
		}
		question.From, question.To = grid.Cover(question.From, question.To)
	}
	w, err := s.watch(ctx, caveat.Readings, question)
	if err != nil {
		return nil, nil, err
	}
	finder, err := s.openFinder(ctx)
	q := buckets.Query{Filter: selection.Filter, From: rangeEnd(selection.From), To: rangeEnd(selection.To), Field: selection.Field, Every: method.every}
	if finder != nil {
		w.causes, err = s.Caveats.TouchingReadings(ctx, w.open, describe(ctx, finder, question, q, method.aggregation, *page))
	}
	return func(yield func(buckets.Result[T], error) bool) {
		if finder == nil {
			return
		}
		for result, err := range method.read(finder, ctx, q) {
			if err == nil && !page.admits(result.Series) {
				break
			}
			if !yield(result, err) {
				return
			}
		}
		if err := w.checkNoNewLoss(ctx); err != nil {
			yield(buckets.Result[T]{}, err)
		}
	}, w.causes.Caveats(), err
}

// describe says on which readings a page of an answer rests.
func describe(ctx context.Context, f *buckets.Finder, question caveat.Question, q buckets.Query, a buckets.Aggregation, page Page) caveat.Answer {
	if a.Combine != "" {
		q.After, page.Limit = nil, 0 // the page is one of groups, each of which may hold any series
	}
	answer := caveat.Answer{Question: question, Series: func(yield func(caveat.Series, error) bool) {
		page := page
		for series, err := range f.Series(ctx, q.Filter) {
			if err == nil && !page.admits(series) || !yield(caveat.Series(series), err) {
				return
			}
		}
	}}
	if a.Agg == "delta" {
		answer.Baselines = baselines(ctx, f, q, a, page)
	}
	return answer
}

// baselines yields the readings from which the deltas of a page of series are measured.
func baselines(ctx context.Context, f *buckets.Finder, q buckets.Query, a buckets.Aggregation, page Page) iter.Seq2[caveat.Baseline, error] {
	a.Step, a.Combine, a.GroupBy = "all", "", ""
	return func(yield func(caveat.Baseline, error) bool) {
		page := page
		for series, err := range f.Aggregate(ctx, q, a) {
			b := caveat.Baseline{Series: caveat.Series(series.Series), Time: math.MinInt64}
			if err == nil {
				for period, itemErr := range series.Items {
					if err = itemErr; err == nil {
						b.Time = period.First.Time.UnixMilli()
					}
				}
			}
			if err == nil && !page.admits(series.Series) || !yield(b, err) {
				return
			}
		}
	}
}

func (w *watch) checkNoNewLoss(ctx context.Context) error {
	later, err := w.newCausesIfLong(ctx)
	for _, c := range later {
		if c.Code == caveat.Lagging || c.Code == caveat.RecordsLost {
			return errors.New("data may have gone missing during the query, so ask again: " + c.Message)
		}
	}
	return err
}

// openFinder returns nil for as long as nothing has been stored.
func (s *Service) openFinder(ctx context.Context) (*buckets.Finder, error) {
	if f := s.finder.Load(); f != nil {
		return f, nil
	}
	f, err := store.WithClient(ctx, s.store, buckets.Open)
	if !errors.Is(err, buckets.ErrNoApp) {
		s.finder.Store(f)
		return f, err
	}
	// A cluster can lose the settings alone, and an empty answer would then be false.
	var lost error
	err = s.store.Readings.Find(ctx, readings.Filter{}, readings.BySite, "", func(string) bool {
		lost = errors.New("there are readings in Redis, but not the app's settings: start a consumer to store them again")
		return false
	})
	return nil, errors.Join(err, lost)
}

func seriesQuestion(f buckets.Filter, from, to int64) caveat.Question {
	return caveat.Question{
		Sites:     caveat.Names{OneOf: f.Sites, Prefix: f.SitePrefix},
		Meters:    caveat.Names{OneOf: f.Meters},
		Addresses: caveat.Names{OneOf: f.Addresses, Prefix: f.AddressPrefix},
		From:      from, To: to,
	}
}

// rangeEnd turns an end of a Selection into an end of a buckets.Query.
func rangeEnd(ms int64) time.Time {
	if ms == math.MinInt64 || ms == math.MaxInt64 {
		return time.Time{}
	}
	// A Finder rounds the nanosecond up again. Without it, the first instant of
	// year 1 would be the zero time, which stands for an open end.
	return time.UnixMilli(ms).Add(-time.Nanosecond)
}
