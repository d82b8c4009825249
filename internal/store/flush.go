package store

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

//go:embed flush.lua
var flushScript string

var script = redis.NewScript(ledger.Script + ledger.ManifestScript + usage.Script + readings.Script + erases.Script + flushScript)

const (
	// pipelineShards is how many shards share a pipeline, with one call each.
	pipelineShards = 8
	// pipelines is how many pipelines run at once, so that Redis has work while the next calls
	// are being built. Other clients wait for at most this many calls.
	pipelines = 2
	// maxRefusals is how often in a row the script may ask for a call to be built again.
	maxRefusals = 20
	// After so many refusals in a row, a call writes only lists, which rival writers can share.
	refusalsWithBlocks = 2
)

// Flush writes a batch and moves the sources' positions, atomically in each shard. After any
// error, ledger.ErrMoved included, some shards may have the batch and others not. The caller
// must then drop the batch and resume from the positions in the ledgers.
func (s *Store) Flush(ctx context.Context, shards []change.Shard, moves []ledger.Move) error {
	stored, err := s.retentionToApply(ctx)
	if err != nil {
		return err
	}
	if moves, err = s.Ledger.SkipIdleShards(ctx, moves, func(shard int) bool { return hasNoRecords(shards[shard]) }); err != nil {
		return err
	}
	return s.flush(ctx, shards, moves, stored)
}

// hasNoRecords looks at every field of a shard's changes, so that a new one cannot be overlooked.
func hasNoRecords(changes change.Shard) bool {
	changes.Window = nil // It does not depend on the shard's records.
	return reflect.ValueOf(changes).IsZero()
}

func (s *Store) flush(ctx context.Context, shards []change.Shard, moves []ledger.Move, retention ledger.Retention) error {
	f := flush{store: s, retention: retention, moves: moves, token: rand.Text()[:16], now: time.Now()}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pipelines)
	for first := 0; first < len(shards); first += pipelineShards {
		var chains []*chain
		for shard := first; shard < min(first+pipelineShards, len(shards)); shard++ {
			changes := &shards[shard]
			chains = append(chains, &chain{shard: shard, changes: changes, buckets: changes.Buckets, reads: usage.ReadsOf(changes)})
		}
		group.Go(func() error { return f.run(ctx, chains) })
	}
	return group.Wait()
}

// Probe runs the flush script with nothing to write. It fails if Redis does not
// let us run it, or is too full to take a write. It changes nothing.
func (s *Store) Probe(ctx context.Context) error {
	if err := s.flush(ctx, make([]change.Shard, s.Layout.Shards), nil, ledger.Retention{}); err != nil {
		return err
	}
	// SET with XX leaves a missing key missing, but a full server refuses it.
	_, err := ledger.EachShard(ctx, s.client, s.Layout, func(p redis.Pipeliner, shard int) *redis.Cmd {
		return p.Do(ctx, "set", s.Ledger.AbsentKey(shard), "", "xx")
	})
	if redis.HasErrorPrefix(err, "OOM") {
		return fmt.Errorf("the server is full and takes no writes; raise its maxmemory, or shorten a retention: %w", err)
	}
	return err
}

// flush is the state that all calls of one Flush share.
type flush struct {
	store     *Store
	retention ledger.Retention
	moves     []ledger.Move
	token     string
	now       time.Time
}

// chain is the sequence of script calls that writes one shard's part of a batch.
type chain struct {
	shard   int
	changes *change.Shard
	buckets []*change.Bucket // not yet sent
	reads   usage.Reads      // not yet written
	calls   int              // that have been written
	after   string           // the token that the last of those left
	erases  erases.Guard
	bases   readings.Bases

	// These describe the call that is under way.
	part     readings.Part
	sent     []*change.Bucket // the buckets that part was cut from
	rest     usage.Reads      // that are left for later calls
	link     ledger.Link
	refusals int // in a row
}

func (f *flush) run(ctx context.Context, chains []*chain) error {
	s := f.store
	for len(chains) > 0 {
		f.fetchBases(ctx, chains)
		calls := make([]*ledger.Call, len(chains))
		for i, c := range chains {
			calls[i] = f.next(c)
		}
		replies, err := s.Ledger.Send(ctx, script, calls)
		if err != nil {
			return err
		}
		var toSeal, sealed []readings.BucketID
		unfinished := chains[:0]
		for i, c := range chains {
			switch reply := replies[i]; {
			case len(reply) > 0 && reply[0] == "ok":
				toSeal = append(toSeal, c.part.Named(reply[1:])...)
				c.calls, c.after, c.reads, c.refusals = c.calls+1, c.link.Token, c.rest, 0
				if c.link.Token == "" {
					continue
				}
			case len(reply) > 0 && reply[0] == "again" && c.refusals < maxRefusals:
				again, toUnseal := c.part.Refused(reply[1:])
				c.buckets, sealed = append(again, c.buckets...), append(sealed, toUnseal...)
				c.refusals++
			case len(reply) > 0 && reply[0] == "again":
				return errors.New("other programs keep sealing the buckets that a flush has to write")
			case len(reply) == 2 && reply[0] == "erases":
				c.buckets = c.sent
				if err := s.Erases.Refused(ctx, reply[1]); err != nil {
					return err
				}
			case len(reply) == 2 && reply[0] == "verdicts" && c.refusals < maxRefusals:
				c.buckets, c.changes.Identified.Verdicts = c.sent, []byte(reply[1])
				c.refusals++
			default:
				return s.Ledger.ReplyError(reply)
			}
			unfinished = append(unfinished, c)
		}
		chains = unfinished
		// The writer seals the lists that it has finished or made large, so that sealing cannot fall behind it.
		if err := errors.Join(s.rewriter.Seal(ctx, toSeal), s.rewriter.Unseal(ctx, sealed)); err != nil {
			return err
		}
	}
	return nil
}

func (f *flush) readingsWriter(c *chain) readings.Writer {
	writesBlocks := f.store.Ledger.Format() >= 2 && c.refusals < refusalsWithBlocks
	return readings.Writer{Layout: f.store.Layout, WritesBlocks: writesBlocks, Retention: f.retention, Now: time.Now()}
}

// fetchBases reads the blocks into which the chains' next calls can merge their readings.
func (f *flush) fetchBases(ctx context.Context, chains []*chain) {
	p := f.store.client.Pipeline()
	takes := make([]func(), len(chains))
	for i, c := range chains {
		takes[i] = f.readingsWriter(c).QueueBases(ctx, p, c.shard, c.buckets, &c.bases)
	}
	_, _ = p.Exec(ctx) // each command has its own result
	for _, take := range takes {
		take()
	}
}

// next builds a chain's next call. The shapes go in the first call, before the elements that
// refer to them. Writes that cannot be repeated, such as counts, go in the last call, which
// also moves the position.
func (f *flush) next(c *chain) *ledger.Call {
	readingsWriter := f.readingsWriter(c)
	usageWriter := usage.Writer{Layout: f.store.Layout, Retention: f.retention}
	c.changes, c.buckets = c.erases.Filter(f.store.Erases, c.changes, c.buckets)
	c.sent = c.buckets
	c.part, c.buckets = readingsWriter.Cut(c.buckets, c.changes.Shapes, &c.bases)
	reads, rest, fitsLast := c.reads.Cut()
	c.rest = rest

	shapes, unrepeatable := c.changes.Shapes, c.changes
	if c.calls > 0 {
		shapes = nil
	}
	c.link = ledger.Link{After: c.after}
	if len(c.buckets) > 0 || !fitsLast {
		c.link.Token, unrepeatable = f.token+strconv.Itoa(c.calls), &change.Shard{}
	} else if c.changes.Identified != nil {
		sum := c.changes.Identified.Sum()
		unrepeatable, reads = c.changes.With(sum), slices.Concat(reads, usage.ReadsOf(sum))
	}
	call := f.store.Ledger.Begin(c.shard, c.link, f.moves, unrepeatable, c.part.Displaced)
	f.store.Ledger.WatchKeys(call, f.token)
	readingsWriter.Write(call, c.shard, c.part, shapes)
	usageWriter.Write(call, c.shard, reads, unrepeatable, f.token, f.now)
	c.erases.Write(f.store.Erases, call, c.shard, c.changes)
	return call
}
