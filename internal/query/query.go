// Package query answers questions about an app's usage and readings. It knows
// nothing of HTTP.
//
// It guarantees that every answer comes with the caveats that touch it. It looks
// for their causes before it reads the data, since a later look could vouch for
// records that the read missed. After a long read it looks again, since Redis
// may have lost data in the meantime.
package query

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/meters"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store"
)

// Progress says how far the group has come. It fails if Kafka or Redis cannot be asked.
type Progress interface {
	Status(ctx context.Context, topics []string) (progress.Status, error)
}

// Options are what queries need. Store and Progress are required.
type Options struct {
	Store                      *store.Store
	UsageTopics, ReadingTopics []string
	// Jobs gives the data that each configured and enabled backfill job can write.
	Jobs     map[string]caveat.Scope
	Progress Progress
	// KafkaTimeout, unless it is 0, limits the wait for Progress, so that a query
	// has time left to answer from Redis while Kafka is down.
	KafkaTimeout time.Duration
	// ReuseCausesFor is as caveat.Source.ReuseFor.
	ReuseCausesFor time.Duration
	Catalogs       *report.Catalogs
	// Meters has the meters' types, the tariffs and the catalog of meters. It may be nil.
	Meters *meters.Source
	// UsageRules are those of the report, by category.
	UsageRules map[string]report.Rules
	// IgnoreReaders says that services are no longer stored. Those that were would look silent.
	IgnoreReaders bool
	// Now defaults to time.Now.
	Now func() time.Time
}

// Service answers one app's queries. It is safe for concurrent use.
type Service struct {
	// Caveats lists the open causes of caveats, and acknowledges them.
	Caveats *caveat.Source

	options  Options
	store    *store.Store
	calendar *calendar.Calendar
	finder   atomic.Pointer[buckets.Finder] // nil until the app is found in Redis
	// silentUntil has, by a kind's first topic, the time until which queries wait only briefly for Kafka.
	silentUntil sync.Map
}

// New returns a Service. It does no I/O.
func New(o Options) *Service {
	if o.Now == nil {
		o.Now = time.Now
	}
	s := &Service{options: o, store: o.Store, calendar: o.Store.Layout.Calendar}
	s.Caveats = &caveat.Source{
		Store: o.Store, Now: o.Now, Jobs: o.Jobs, ReuseFor: o.ReuseCausesFor,
		Topics:  map[caveat.Kind][]string{caveat.Usage: o.UsageTopics, caveat.Readings: o.ReadingTopics},
		Backlog: s.backlog,
	}
	return s
}

// Today returns the current day in the app's time zone.
func (s *Service) Today() calendar.Day { return s.calendar.DayOf(s.options.Now().UnixMilli()) }
