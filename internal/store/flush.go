package store

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

//go:embed flush.lua
var flushScript string

var script = redis.NewScript(ledger.Script + ledger.ManifestScript + usage.Script + readings.Script + flushScript)

const (
	// pipelineShards is how many shards share a pipeline, with one call each.
	pipelineShards = 8
	// pipelines is how many pipelines run at once, so that Redis has work while the next calls
	// are being built. Other clients wait for at most this many calls.
	pipelines = 2
	// A cluster answers TRYAGAIN while a shard's slot is moving.
	migrationPause    = 50 * time.Millisecond
	migrationAttempts = 100
)

// Flush writes a batch and moves the sources' positions, atomically in each shard. After any
// error, ledger.ErrMoved included, some shards may have the batch and others not. The caller
// must then drop the batch and resume from the positions in the ledgers.
func (s *Store) Flush(ctx context.Context, shards []change.Shard, moves []ledger.Move) error {
	stored, err := s.retentionToApply(ctx)
	if err != nil {
		return err
	}
	return s.flush(ctx, shards, moves, stored)
}

func (s *Store) flush(ctx context.Context, shards []change.Shard, moves []ledger.Move, retention ledger.Retention) error {
	f := flush{store: s, retention: retention, moves: moves, token: rand.Text()[:16], now: time.Now()}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pipelines)
	for first := 0; first < len(shards); first += pipelineShards {
		var chains []*chain
		for shard := first; shard < min(first+pipelineShards, len(shards)); shard++ {
			chains = append(chains, &chain{shard: shard, changes: &shards[shard], buckets: shards[shard].Buckets})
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
	calls   int
	link    ledger.Link
}

func (f *flush) run(ctx context.Context, chains []*chain) error {
	for len(chains) > 0 {
		calls := make([]*ledger.Call, len(chains))
		unfinished := chains[:0]
		for i, c := range chains {
			calls[i] = f.next(c)
			if c.link.Token != "" {
				unfinished = append(unfinished, c)
			}
		}
		if err := f.send(ctx, calls); err != nil {
			return err
		}
		chains = unfinished
	}
	return nil
}

// next builds a chain's next call. The shapes go in the first call, before the elements that
// refer to them. Writes that cannot be repeated, such as counts, go in the last call, which
// also moves the position.
func (f *flush) next(c *chain) *ledger.Call {
	readingsWriter := readings.Writer{Layout: f.store.Layout, RetentionDays: f.retention.ReadingDays, KeptFrom: readings.KeptFrom(f.store.Layout, f.retention, f.now)}
	usageWriter := usage.Writer{Layout: f.store.Layout, Retention: f.retention}
	var part readings.Part
	part, c.buckets = readingsWriter.Cut(c.buckets)

	shapes, unrepeatable := c.changes.Shapes, c.changes
	if c.calls > 0 {
		shapes = nil
	}
	c.calls++
	c.link = ledger.Link{After: c.link.Token}
	if len(c.buckets) > 0 {
		c.link.Token, unrepeatable = f.token+strconv.Itoa(c.calls), &change.Shard{}
	}
	call := f.store.Ledger.Begin(c.shard, c.link, f.moves, unrepeatable, part.Displaced)
	f.store.Ledger.WatchKeys(call, f.token)
	readingsWriter.Write(call, c.shard, part, shapes)
	usageWriter.Write(call, c.shard, unrepeatable, f.token, f.now)
	return call
}

// send runs calls in one pipeline. It sends a call again only when Redis has
// said that it did not run it.
func (f *flush) send(ctx context.Context, calls []*ledger.Call) error {
	eval := script.EvalSha
	for attempt := 0; len(calls) > 0; attempt++ {
		p := f.store.client.Pipeline()
		cmds := make([]*redis.Cmd, len(calls))
		for i, c := range calls {
			cmds[i] = eval(ctx, p, c.Keys, c.Args...)
		}
		_, pipeErr := p.Exec(ctx)
		var again []*ledger.Call
		for i, cmd := range cmds {
			reply, err := cmd.StringSlice()
			switch {
			case err == nil:
				if err := f.store.Ledger.ReplyError(reply); err != nil {
					return err
				}
				continue
			case cmd.Err() == nil && pipeErr != nil:
				return pipeErr // the pipeline was never sent
			case attempt >= migrationAttempts:
				return err
			case redis.HasErrorPrefix(err, "NOSCRIPT"):
				eval = script.Eval // after a restart or a failover
			case redis.HasErrorPrefix(err, "TRYAGAIN"):
				time.Sleep(migrationPause)
			default:
				return err
			}
			again = append(again, calls[i])
		}
		calls = again
	}
	return nil
}
