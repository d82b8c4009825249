package readings

import (
	"context"
	"crypto/rand"
	"crypto/sha1" // Redis's scripts have no other hash
	_ "embed"     // the scripts
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed put.lua
var putSource string

//go:embed digest.lua
var digestSource string

//go:embed rewrite.lua
var rewriteSource string

var rewriteScript = redis.NewScript(ledger.Script + ledger.ManifestScript + viewSource + digestSource + putSource + rewriteSource)

// maxConflicts is how often in a row a rewrite may find that its bucket has changed.
const maxConflicts = 20

// rewriteBytes ends a call. Hashing makes a byte cost Redis several times what it does in a flush.
const rewriteBytes = callBytes / 4

// digest stands for all that a view holds. digest.lua computes the same.
func (v *view) digest() string {
	sum := sha1.Sum(fmt.Appendf(nil, "%s %d %d %d %s%s", v.kind, v.low, v.high, len(v.block), v.block, strings.Join(v.elements, "\xff\x00\xfe")))
	return hex.EncodeToString(sum[:])
}

// bytes is about what the script has to read and write for a rewrite.
func (r *rewrite) bytes() int {
	bytes := 2 * len(r.block)
	for _, e := range r.elements {
		bytes += len(e)
	}
	return bytes
}

// store sends prepared rewrites to Redis, and moves each on or counts its conflict.
func (w Rewriter) store(ctx context.Context, ready []*rewrite, step func() ledger.Move) error {
	if len(ready) == 0 {
		return nil
	}
	// It is read anew each time, so that a long run cannot undo a change of the retention.
	retention, err := w.Ledger.Retention(ctx)
	if err != nil {
		return err
	}
	parts, perPipeline := w.cut(ready), len(ready)
	if step != nil {
		perPipeline = 1 // each move starts where the one before it ended
	}
	for parts := range slices.Chunk(parts, perPipeline) {
		calls := make([]*ledger.Call, len(parts))
		for i, part := range parts {
			calls[i] = w.call(part, retention, step)
		}
		replies, err := w.Ledger.Send(ctx, rewriteScript, calls)
		if err != nil {
			return err
		}
		for i, part := range parts {
			if len(replies[i]) == 0 || replies[i][0] != "ok" {
				return w.Ledger.ReplyError(replies[i])
			}
			changed := places(replies[i][1:])
			for at, r := range part {
				r.advance(slices.Contains(changed, at))
			}
		}
	}
	return nil
}

func (r *rewrite) advance(conflict bool) {
	switch {
	case !conflict:
		r.at, r.stored, r.conflicts = r.next, true, 0
	case r.yields:
		r.at = done
	case r.conflicts == maxConflicts:
		r.err = fmt.Errorf("cannot rewrite the Redis key %q, because other writers keep changing it", r.keys.bucket(r.BucketID))
	default:
		r.conflicts++
	}
}

// cut divides rewrites into the parts that one call each can take.
func (w Rewriter) cut(ready []*rewrite) (parts [][]*rewrite) {
	type openPart struct{ at, bytes int }
	open, most := map[keys]*openPart{}, max(1, callElements/(w.Reader.layout.BucketSlots+bucketCost))
	for _, r := range ready {
		p := open[r.keys]
		if p == nil || len(parts[p.at]) == most || p.bytes >= rewriteBytes {
			p, parts = &openPart{at: len(parts)}, append(parts, nil)
			open[r.keys] = p
		}
		parts[p.at], p.bytes = append(parts[p.at], r), p.bytes+r.bytes()
	}
	return parts
}

func (w Rewriter) call(part []*rewrite, retention ledger.Retention, step func() ledger.Move) *ledger.Call {
	l, k, now := w.Reader.layout, part[0].keys, time.Now()
	var moves []ledger.Move
	if step != nil {
		moves = append(moves, step())
	}
	c := w.Ledger.Begin(part[0].shard(l), ledger.Link{}, moves, &change.Shard{}, 0)
	w.Ledger.WatchKeys(c, rand.Text())
	c.Key(k.shapes(), k.unsealed(), k.sharedBytes())
	shapes := map[format.ShapeID]string{}
	for _, r := range part {
		maps.Copy(shapes, r.shapes)
	}
	addShapes(c, shapes)
	c.Arg(len(part))
	keptFrom := KeptFrom(l, retention, now)
	for _, r := range part {
		due := dueAt(r.end(l), now)
		if l.KeepAll {
			due = now.UnixMilli() // what is left of a list that was being sealed
		}
		c.Key(k.bucket(r.BucketID), k.secondList(r.BucketID))
		c.Arg(r.member(), r.at, r.digest(), expiryArgument(l, r.Number, retention.ReadingDays), due, r.Number >= keptFrom)
		addBlocks(c, r.blocks)
		c.Arg(len(r.list))
		for i := range r.list {
			c.Arg(&r.list[i])
		}
	}
	return c
}
