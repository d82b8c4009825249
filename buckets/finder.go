// Package buckets reads the meter readings that Tallymeter keeps in Redis.
//
// A [Finder] gives a Go program what the HTTP API gives others: series, their
// readings, their gaps and their aggregates, all in exact decimals. It needs
// only a Redis client, and never writes. Before you act on an answer, ask
// [Finder.Caveats] whether it may be wrong.
//
// Queries over many series are iterators. They read ahead in pipelines and hold
// a bounded part of the answer, so break out of the loop to stop one. An error
// is the last thing that an iterator yields. A query is no snapshot: it may see
// some of what is written while it runs.
package buckets

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

var (
	// ErrNoApp says that no consumer or backfill has run for the app in this Redis.
	ErrNoApp = ledger.ErrNoApp
	// ErrBadQuery is wrapped by the error for a query that cannot be answered as put.
	ErrBadQuery = errors.New("bad query")
	// ErrDamaged is wrapped by the error for stored data that Tallymeter did not write.
	ErrDamaged = format.ErrDamaged
)

// Finder answers queries about one app's readings. It is safe for concurrent
// use. Open one and keep it.
type Finder struct {
	layout *format.Layout
	ledger *ledger.Ledger
	reader *readings.Reader
	causes *caveat.Source
}

// Open reads the settings that are stored with an app's data. The client may be
// of a single server, of Sentinel or of a cluster, and stays the caller's to close.
func Open(ctx context.Context, client redis.UniversalClient, app string) (*Finder, error) {
	s, err := store.Load(ctx, client, app)
	if err != nil {
		return nil, fmt.Errorf("opening app %q: %w", app, err)
	}
	return &Finder{layout: s.Layout, ledger: s.Ledger, reader: s.Readings, causes: &caveat.Source{Store: s, Now: time.Now}}, nil
}

// Zone returns the app's time zone, in which periods begin and results are given.
func (f *Finder) Zone() *time.Location { return f.layout.Calendar.Zone() }

// Series names a sequence of readings. Any of its parts may be empty.
type Series struct{ Site, Meter, Address string }

func (s Series) name() string { return string(format.AppendName(nil, s.Site, s.Meter, s.Address)) }

func seriesNamed(name string) (s Series) {
	s.Site, s.Meter, s.Address = format.SplitName(name)
	return s
}

// Series yields the series that match, ordered by the bytes of site, meter and address.
func (f *Finder) Series(ctx context.Context, filter Filter) iter.Seq2[Series, error] {
	return withError(func(yield func(Series) bool) error {
		return f.find(ctx, filter, readings.BySite, func(name string) bool { return yield(seriesNamed(name)) })
	})
}

// Result is one series' part of an answer.
type Result[T any] struct {
	Series
	// Items yields the series' points, periods or gaps, oldest first. There may
	// be none. Range over it at most once, and before taking the next Result.
	Items iter.Seq2[T, error]
}

// withError makes an iterator of a function that yields values and may then fail.
func withError[T any](run func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		wanted := true
		err := run(func(value T) bool {
			wanted = wanted && yield(value, nil)
			return wanted
		})
		if err != nil && wanted {
			var none T
			yield(none, err)
		}
	}
}

func badQuery(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadQuery, fmt.Sprintf(format, args...))
}
