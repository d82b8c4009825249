// Package meters owns what the configuration and the catalog say about meters: their types,
// tariffs, labels and dates in service. It loads the catalog from SQL or a CSV file, and keeps
// it fresh.
//
// It guarantees that a catalog which is stale, or a row which cannot be trusted, is the cause of
// a caveat, and that one bad row does not keep the others from being used.
package meters

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/query/refresh"
)

// Source gives the latest Fleet. It is safe for concurrent use. A nil *Source has no types, no
// tariffs and no catalog.
type Source struct {
	config   Config
	calendar *calendar.Calendar
	// typesOnly stands in for a catalog that is not configured, or has never loaded.
	typesOnly Fleet
	catalog   *refresh.Source[Fleet] // nil if none is configured
	// hadRows says that an earlier version of the catalog had rows.
	hadRows atomic.Bool
}

// Fleet is the types with one version of the catalog. What it refers to is immutable.
type Fleet struct {
	*consumption.Meters
	// Labels are the catalog's, in the order of their names.
	Labels []Label
	// Loaded is when the catalog was read. It is zero if there is none, or if it has never loaded.
	Loaded time.Time
	// Unloaded is why a configured catalog has never loaded, or nil.
	Unloaded error

	stale    error
	problems []problem
	folded   []string // for each entry of the catalog
}

// Label is a column of the catalog.
type Label struct {
	Name   string
	Values []string // sorted, and without the empty one
}

// Open checks the configuration and does no I/O, so that a database which is down cannot keep a
// consumer from starting. logger may be nil.
func Open(config Config, days *calendar.Calendar, logger *slog.Logger) (*Source, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	typesOnly, err := consumption.NewMeters(config.Types, consumption.Catalog{})
	if err != nil {
		return nil, err
	}
	s := &Source{config: config, calendar: days, typesOnly: Fleet{Meters: typesOnly}}
	if config.Catalog.isSet() {
		s.catalog = refresh.New("the catalog of meters (readings.catalog)", config.Catalog.Refresh, s.load, logger)
	}
	return s, nil
}

// Config returns the configuration. Do not change it.
func (s *Source) Config() Config {
	if s == nil {
		return Config{}
	}
	return s.config
}

// HasCatalog reports whether a catalog is configured.
func (s *Source) HasCatalog() bool { return s != nil && s.catalog != nil }

// Run loads and refreshes the catalog until ctx ends. Call it once.
func (s *Source) Run(ctx context.Context) {
	if s.HasCatalog() {
		s.catalog.Run(ctx)
	}
}

// Get waits for the first attempt to load the catalog. If the catalog has never loaded, the
// Fleet has only the types, and says why.
func (s *Source) Get(ctx context.Context) Fleet {
	if s == nil {
		return Fleet{}
	}
	fleet := s.typesOnly
	if s.catalog == nil {
		return fleet
	}
	state, err := s.catalog.Get(ctx)
	if fleet.Unloaded = err; err == nil {
		fleet = state.Value
		fleet.Loaded, fleet.stale = s.calendar.Time(state.Loaded.UnixMilli()), state.Stale
	}
	return fleet
}

// checkedProblems is how many bad rows Check spells out.
const checkedProblems = 20

// Check loads the catalog once, and fails if it cannot, or if any row is bad.
func (s *Source) Check(ctx context.Context) error {
	fleet, err := s.load(ctx)
	if err != nil {
		return fmt.Errorf("readings.catalog: %w", err)
	}
	var failures []error
	for _, p := range fleet.problems[:min(len(fleet.problems), checkedProblems)] {
		failures = append(failures, errors.New(p.message))
	}
	if more := len(fleet.problems) - checkedProblems; more > 0 {
		failures = append(failures, fmt.Errorf("the catalog has %d more faults", more))
	}
	return errors.Join(failures...)
}

// errEmptied keeps a table that is being filled again from taking the multipliers out of a bill.
var errEmptied = errors.New("it has lost all its rows; put them back, or restart the consumer if it is meant to be empty")

// fileAttempts is how often a file is read that changes each time.
const fileAttempts = 5

func (s *Source) load(ctx context.Context) (Fleet, error) {
	read := readQuery
	if s.config.Catalog.File != "" {
		read = readFile
	}
	for attempt := 1; ; attempt++ {
		var t table
		switch err := read(ctx, s.config.Catalog, &t); {
		case err == nil && len(t.rows) == 0 && s.hadRows.Load():
			return Fleet{}, errEmptied
		case err == nil:
			s.hadRows.Store(len(t.rows) > 0)
			return newFleet(&t, s.config.Types, s.calendar)
		case !errors.Is(err, errFileChanged) || attempt == fileAttempts:
			return Fleet{}, err
		}
	}
}
