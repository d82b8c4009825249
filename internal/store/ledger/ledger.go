// Package ledger owns the Redis keys that hold an app's positions, settings,
// tallies and losses. It guarantees that each record counts exactly once.
//
// ZINCRBY cannot be repeated safely, yet Kafka redelivers and the Redis client
// resends. So each shard keeps a ledger: for every source, the position up to
// which the shard holds that source's records. The invariant is
//
//	a shard's counts are those of the records before its positions, once each.
//
// A flush is one script call per shard. It names the position that the batch
// started from and the one it ends at. Redis runs a script without
// interleaving, and replicates and saves it as a unit. The script compares the
// start with the ledger, checks everything that could make a write fail, and
// only then writes the data and the new position. So a call either does
// nothing, or adds exactly the records between the two positions to a shard
// that was at the first. Both keep the invariant, whoever calls and however
// often:
//
//   - A resent call finds the position moved, and does nothing.
//   - Of two owners of a partition, the slower finds the position moved.
//   - A crash between shards leaves some ahead of others, but each
//     shard's counts still match its own positions.
//   - A failover or an old snapshot takes data and position back together.
//
// A writer that is refused, or that does not know whether its call ran, drops its
// batch and reads all ledgers. It starts again from the lowest position, and
// leaves out of each shard what that shard already has.
//
// Readings are too many for one call, but rewriting them in order is harmless.
// They go in a chain of calls, of which only the last moves the position. Each
// call leaves a random token that the next must find, so a rollback or a second
// writer breaks the chain, and the position never covers a missing write.
//
// A small flush leaves most shards' positions as they are. skips.go says why that is safe.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// ErrMoved says that a shard is not where a batch started from. The batch may
// have been applied to other shards.
var ErrMoved = errors.New("the position in Redis is not the one this batch started from")

// Ledger reads an app's ledgers.
type Ledger struct {
	client redis.UniversalClient
	layout *format.Layout
	// fingerprints has the stored form of this instance's settings at each stage.
	fingerprints []string
	// format is the one in which the app was last found, or is to be created.
	format atomic.Int64
	// appSeen is set once the app has been found in Redis with settings that suit this instance.
	appSeen atomic.Bool
}

// New returns the ledgers of the app that l lays out.
func New(client redis.UniversalClient, l *format.Layout) *Ledger {
	ledger := &Ledger{client: client, layout: l}
	ledger.format.Store(int64(l.Format))
	for s := range stages {
		ledger.fingerprints = append(ledger.fingerprints, fingerprint(ledger.settingsAt(s)))
	}
	return ledger
}

// Format returns the storage format in which this instance last found the app, or in which it
// would create the app. CheckSettings and SaveSettings bring it up to date.
func (l *Ledger) Format() int { return int(l.format.Load()) }

func (l *Ledger) ledgerKey(shard int) string  { return l.layout.Prefix(shard) + "#ledger" }
func (l *Ledger) talliesKey(shard int) string { return l.layout.Prefix(shard) + "#tallies" }
func (l *Ledger) rejectsKey(shard int) string { return l.layout.Prefix(shard) + "#rejects" }
func (l *Ledger) lostKey(shard int) string    { return l.layout.Prefix(shard) + "#lost" }

// positionField begins the ledger's field for a source. ledger.lua knows it too.
const positionField = "at:"

// Positions returns the position that each source has reached in every shard, as
// [source][shard]. A position is whatever text the source's writer chose, and "" for none.
func (l *Ledger) Positions(ctx context.Context, sources ...string) (positions [][]string, err error) {
	if len(sources) == 0 {
		return nil, nil
	}
	p := l.client.Pipeline()
	result := l.queueStored(ctx, p, sources)
	if err := Exec(ctx, p); err != nil {
		return nil, err
	}
	positions, notes := result()
	for i := range positions {
		if positions[i], err = applySkips(positions[i], notes[i]); err != nil {
			return nil, err
		}
	}
	return positions, nil
}

// QueuePositions is Positions as a part of a pipeline, for sources that are not partitions.
// Call its result once the pipeline has run.
func (l *Ledger) QueuePositions(ctx context.Context, p redis.Pipeliner, sources ...string) func() [][]string {
	result := l.queueStored(ctx, p, sources)
	return func() [][]string {
		positions, _ := result()
		return positions
	}
}

// queueStored asks for the sources' positions as they are stored, and for their notes of
// skipped shards.
func (l *Ledger) queueStored(ctx context.Context, p redis.Pipeliner, sources []string) func() (positions [][]string, notes []string) {
	fields := make([]string, len(sources))
	for i, source := range sources {
		fields[i] = positionField + source
	}
	// The notes come first, since a later note no longer describes the positions that were read.
	noteReplies := make([]*redis.SliceCmd, len(sources))
	for i, source := range sources {
		noteReplies[i] = p.HMGet(ctx, l.ledgerKey(l.homeOf(source)), positionField+skipsSource(source))
	}
	replies := make([]*redis.SliceCmd, l.layout.Shards)
	for shard := range replies {
		replies[shard] = p.HMGet(ctx, l.ledgerKey(shard), fields...)
	}
	return func() ([][]string, []string) {
		positions, notes := make([][]string, len(sources)), make([]string, len(sources))
		for i := range sources {
			positions[i] = make([]string, len(replies))
			for _, note := range noteReplies[i].Val() {
				notes[i], _ = note.(string)
			}
		}
		for shard, reply := range replies {
			for i, value := range reply.Val() {
				positions[i][shard], _ = value.(string)
			}
		}
		return positions, notes
	}
}

// Sources returns the sources that have a position in any shard, in order.
func (l *Ledger) Sources(ctx context.Context) ([]string, error) {
	replies, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.MapStringStringCmd {
		return p.HGetAll(ctx, l.ledgerKey(shard))
	})
	var sources []string
	for _, reply := range replies {
		for field := range reply.Val() {
			if source, ok := strings.CutPrefix(field, positionField); ok {
				sources = append(sources, source)
			}
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources), err
}

// EachShard sends one command for every shard in one pipeline. It fails unless
// each has an answer, which may be redis.Nil.
func EachShard[C redis.Cmder](ctx context.Context, client redis.UniversalClient, l *format.Layout, queue func(p redis.Pipeliner, shard int) C) ([]C, error) {
	p := client.Pipeline()
	cmds := make([]C, l.Shards)
	for shard := range cmds {
		cmds[shard] = queue(p, shard)
	}
	return cmds, Exec(ctx, p)
}

// Exec runs a pipeline and returns its first failure. Unlike go-redis it does
// not let a redis.Nil hide a later error, and it names a key of the wrong type.
func Exec(ctx context.Context, p redis.Pipeliner) error {
	cmds, err := p.Exec(ctx)
	if err == nil {
		return nil
	}
	for _, cmd := range cmds {
		switch err := cmd.Err(); {
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			return fmt.Errorf("the Redis key %q holds something that Tallymeter did not write: %w", cmd.Args()[1], err)
		case err != nil && !errors.Is(err, redis.Nil):
			return err
		}
	}
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}
