package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// evictionsKey is a hash with a field for each run of a server that has evicted keys. A field
// holds two numbers: the server's counter when it was last read, and how many keys the server
// has evicted since the app was created. The hash keeps what a restart or a failover would
// erase. If the hash is itself evicted, the running server's whole counter is taken as the
// loss, so the loss still shows.
func evictionsKey(app string) string { return app + ":#evictions" }

// Eviction says that one run of a server has evicted keys, maybe the app's.
type Eviction struct {
	Run  string // the server's run_id
	Keys int64
}

// evictionCount is one field of the hash.
type evictionCount struct {
	counter, evicted int64
	unsaved          bool
}

// evictionCounts returns the stored counts, brought up to date from the servers.
func (l *Ledger) evictionCounts(ctx context.Context) (map[string]evictionCount, Servers, error) {
	// The hash is read first, so that a counter below the stored one means a reset.
	stored, err := l.client.HGetAll(ctx, evictionsKey(l.layout.App)).Result()
	if err != nil {
		return nil, nil, err
	}
	servers, err := l.Servers(ctx)
	if err != nil {
		return nil, nil, err
	}
	counts := map[string]evictionCount{}
	for run, text := range stored {
		var c evictionCount
		if _, err := fmt.Sscan(text, &c.counter, &c.evicted); err != nil {
			return nil, nil, fmt.Errorf("the Redis key %q holds something that Tallymeter did not write: %w", evictionsKey(l.layout.App), err)
		}
		counts[run] = c
	}
	for run, info := range servers {
		counter, _ := strconv.ParseInt(infoField(info, "evicted_keys"), 10, 64) // 0 if it is hidden
		c := counts[run]
		rise := counter - c.counter
		if rise < 0 { // after CONFIG RESETSTAT
			rise = counter
		}
		counts[run] = evictionCount{counter, c.evicted + rise, counter != c.counter}
	}
	return counts, servers, nil
}

// Evictions returns what Redis has evicted since the app was created. It also asks the
// servers, so the answer is right even if no writer has been running. It returns the servers'
// INFO for the caller to reuse.
func (l *Ledger) Evictions(ctx context.Context) ([]Eviction, Servers, error) {
	counts, servers, err := l.evictionCounts(ctx)
	var evictions []Eviction
	for _, run := range slices.Sorted(maps.Keys(counts)) {
		if keys := counts[run].evicted; keys > 0 {
			evictions = append(evictions, Eviction{run, keys})
		}
	}
	return evictions, servers, err
}

// SaveEvictions stores the servers' counters, which they forget when they restart.
func (l *Ledger) SaveEvictions(ctx context.Context) error { return l.saveEvictions(ctx, false) }

// saveEvictions stores the counters. If newApp is true, the evictions so far are not counted,
// because they cannot have taken keys of this app.
func (l *Ledger) saveEvictions(ctx context.Context, newApp bool) error {
	counts, _, err := l.evictionCounts(ctx)
	var fields []any
	for run, c := range counts {
		if newApp {
			c.evicted = 0
		}
		if c.unsaved {
			fields = append(fields, run, fmt.Sprint(c.counter, c.evicted))
		}
	}
	if err != nil || len(fields) == 0 {
		return err
	}
	return l.client.HSet(ctx, evictionsKey(l.layout.App), fields...).Err()
}

// ignoreEvictionsBeforeApp is called for an app that has no stored settings. The settings may
// themselves have been evicted, so the app counts as new only if Redis has no other trace of
// it.
func (l *Ledger) ignoreEvictionsBeforeApp(ctx context.Context) error {
	p := l.client.Pipeline()
	traces := []*redis.IntCmd{p.Exists(ctx, evictionsKey(l.layout.App))}
	for shard := range l.layout.Shards {
		traces = append(traces, p.Exists(ctx, l.ledgerKey(shard)))
	}
	if err := Exec(ctx, p); err != nil {
		return err
	}
	known := l.appSeen.Load() || slices.ContainsFunc(traces, func(c *redis.IntCmd) bool { return c.Val() > 0 })
	return l.saveEvictions(ctx, !known)
}
