// Package store is the only door to Redis. It holds the client, and hands out
// the readers of the packages that own the keys, so no other code builds a key
// or sends a command. It has redisconn connect, and check the servers and the ACL.
//
// It guarantees that a flush is atomic in each shard: one script checks the
// ledger's positions, and only then writes the usage, the readings and the new
// positions. The store also seals buckets, applies erases and the retention, and looks for lost keys.
package store

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Store is an app's data in Redis. It is safe for concurrent use, and worth
// keeping, since its readers have caches.
type Store struct {
	Layout *format.Layout
	// Ledger has the sources' positions, the settings and the records of losses.
	Ledger *ledger.Ledger
	// Usage reads counts and gauges.
	Usage *usage.Reader
	// Readings finds series and reads their slots.
	Readings *readings.Reader
	// Erases has the erases of series, which every flush heeds.
	Erases *erases.Registry
	// Jobs has the history of backfill jobs.
	Jobs *jobs.Log
	// Retention is this program's configuration. Writes follow the app's stored
	// retention, which is the same only if SetsRetention is true.
	Retention Retention
	// SetsRetention is for a consumer, whose flushes and sweeps store its Retention.
	SetsRetention bool

	client         redis.UniversalClient
	rewriter       readings.Rewriter
	retentionMutex sync.Mutex
	started        atomic.Int64 // when this store first stored its Retention
}

// New returns the store of the app that l lays out. It does no I/O.
func New(client redis.UniversalClient, l *format.Layout, r Retention) *Store {
	s := &Store{
		Layout: l, Retention: r, client: client,
		Ledger: ledger.New(client, l), Usage: usage.NewReader(client, l, r.UsageDays), Jobs: jobs.New(client, l),
		Erases: erases.NewRegistry(client, l),
	}
	s.Readings = readings.NewReader(client, l, s.Ledger.Format)
	s.rewriter = readings.Rewriter{Reader: s.Readings, Ledger: s.Ledger}
	return s
}

// Open is New with a client of its own, which connects when it is first used.
// Close the store when done.
func Open(c redisconn.Config, l *format.Layout, r Retention) (*Store, error) {
	client, err := redisconn.Open(c)
	if err != nil {
		return nil, err
	}
	return New(client, l, r), nil
}

// Load returns a store with the layout that is saved with an app's data. It
// fails with ledger.ErrNoApp if there is none.
func Load(ctx context.Context, client redis.UniversalClient, app string) (*Store, error) {
	l, err := ledger.LoadLayout(ctx, client, app)
	if err != nil {
		return nil, err
	}
	return New(client, l, Retention{}), nil
}

// WithClient calls a constructor that needs a client, such as buckets.Open, with a
// store's client and app. Its caller thus never holds the client.
func WithClient[T any](ctx context.Context, s *Store, open func(context.Context, redis.UniversalClient, string) (T, error)) (T, error) {
	return open(ctx, s.client, s.Layout.App)
}

// Close closes the client.
func (s *Store) Close() error { return s.client.Close() }

// Ping fails unless every master answers.
func (s *Store) Ping(ctx context.Context) error {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return master.Ping(ctx).Err() })
	}
	return s.client.Ping(ctx).Err()
}

// CheckServers fails if a master is down or cannot keep counts exact, for
// example because it may evict keys. redisconn.Refused tells the two apart.
func (s *Store) CheckServers(ctx context.Context) error { return redisconn.Check(ctx, s.client) }

// CheckAccess fails if the user's ACL bars a command that a reader needs, or
// that a writer needs if writer is true. It writes nothing.
func (s *Store) CheckAccess(ctx context.Context, writer bool) error {
	return redisconn.CheckAccess(ctx, s.client, s.Layout.App, writer)
}

// ReplaceReadings overwrites slots whatever their times, as Rewriter.Replace describes.
func (s *Store) ReplaceReadings(ctx context.Context, replacements []readings.Replacement) ([]bool, error) {
	return s.rewriter.Replace(ctx, replacements)
}

// ClearReadings removes what backfills wrote to a shard, as Rewriter.Clear describes.
func (s *Store) ClearReadings(ctx context.Context, shard int, step func() ledger.Move) error {
	return s.rewriter.Clear(ctx, shard, step)
}
