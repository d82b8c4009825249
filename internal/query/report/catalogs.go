package report

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// loadTimeout turns a database that hangs into a failed refresh.
	loadTimeout = time.Minute
	retryPause  = 10 * time.Second
)

// Catalog is the keys that exist in one category. It is immutable.
type Catalog struct {
	Entries []Entry // by key
	Loaded  time.Time
	// Stale is why the last refresh failed, or nil if it did not.
	Stale error

	places map[string]int // in Entries, by key; made once, for every report
}

// Entry is a key of a catalog.
type Entry struct {
	Key     string
	Created time.Time // zero if the catalog does not say
	Groups  []string  // sorted; several if the key is repeated

	listed  time.Time // for a key from a file, a time at which it is known to have existed
	warning string    // from the file
}

// Warning says why the key may be needed although nothing used it in a window, or is empty.
// Dates are in the zone of windowStart.
func (e Entry) Warning(windowStart time.Time) string {
	var sentences []string
	if e.Created.IsZero() && e.listed.After(windowStart) {
		sentences = append(sentences, fmt.Sprintf("Its file gives no creation time, and the key is known to exist only since %s, so it may be newer than the window. "+
			"Check the file's history before you delete it.", e.listed.In(windowStart.Location()).Format(time.DateOnly)))
	}
	if e.warning != "" {
		sentences = append(sentences, e.warning)
	}
	return strings.Join(sentences, " ")
}

// Catalogs keeps each category's catalog fresh. A nil *Catalogs has none.
type Catalogs struct {
	sources map[string]*source
	zone    *time.Location
	logger  *slog.Logger
}

type source struct {
	CatalogConfig
	load   func(context.Context) ([]Entry, error) // called only by Run
	tried  chan struct{}                          // closed after the first attempt
	latest atomic.Pointer[Catalog]
}

// OpenCatalogs checks the configuration and does no I/O, so that a database
// which is down cannot keep a consumer from starting. zone is that of creation
// times which carry none.
func OpenCatalogs(configs map[string]CatalogConfig, zone *time.Location, logger *slog.Logger) (*Catalogs, error) {
	c := &Catalogs{sources: map[string]*source{}, zone: zone, logger: logger}
	for category, config := range configs {
		if err := config.Validate(category); err != nil {
			return nil, err
		}
		c.sources[category] = &source{CatalogConfig: config, load: config.loader(zone), tried: make(chan struct{})}
	}
	return c, nil
}

// Categories returns the categories that have a catalog, in order.
func (c *Catalogs) Categories() []string {
	if c == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(c.sources))
}

// Check loads each catalog once, and says which fail.
func (c *Catalogs) Check(ctx context.Context) error {
	// Each catalog of files waits for them to settle, so the loads run side by side.
	categories := c.Categories()
	failures := make([]error, len(categories))
	var loading sync.WaitGroup
	for i, category := range categories {
		loading.Go(func() {
			if _, err := c.sources[category].loader(c.zone)(ctx); err != nil {
				failures[i] = fmt.Errorf("usage.catalogs.%s: %w", category, err)
			}
		})
	}
	loading.Wait()
	return errors.Join(failures...)
}

// Run loads and refreshes the catalogs until ctx ends. Call it once.
func (c *Catalogs) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, category := range c.Categories() {
		running.Go(func() {
			s := c.sources[category]
			pause := c.refresh(ctx, category, s)
			close(s.tried)
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
					pause = c.refresh(ctx, category, s)
				}
			}
		})
	}
	running.Wait()
}

// refresh loads a catalog, and returns how long to wait before the next load.
func (c *Catalogs) refresh(ctx context.Context, category string, s *source) time.Duration {
	started := time.Now()
	entries, err := s.load(ctx)
	if err == nil {
		places := make(map[string]int, len(entries))
		for i, entry := range entries {
			places[entry.Key] = i
		}
		s.latest.Store(&Catalog{Entries: entries, Loaded: started, places: places})
		return s.Refresh
	}
	if ctx.Err() == nil && c.logger != nil {
		c.logger.Warn("cannot load the catalog", "category", category, "error", err)
	}
	var kept Catalog
	if last := s.latest.Load(); last != nil {
		kept = *last
	}
	kept.Stale = err
	s.latest.Store(&kept)
	return min(s.Refresh, retryPause)
}

// Get returns a category's catalog, or nil if none is configured. It fails if the catalog has
// never loaded, because an empty catalog would make a report show no unused key.
func (c *Catalogs) Get(ctx context.Context, category string) (*Catalog, error) {
	if c == nil || c.sources[category] == nil {
		return nil, nil
	}
	s := c.sources[category]
	select {
	case <-s.tried:
	case <-ctx.Done():
		return nil, fmt.Errorf("the catalog of %s is still loading: %w", category, ctx.Err())
	}
	catalog := s.latest.Load()
	if catalog.Loaded.IsZero() {
		return nil, fmt.Errorf("the catalog of %s has never loaded: %w", category, catalog.Stale)
	}
	return catalog, nil
}
