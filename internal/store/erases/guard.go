package erases

import (
	"context"
	_ "embed" // the script
	"errors"
	"slices"
	"strconv"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Script is this package's part of the flush script.
//
//go:embed guard.lua
var Script string

// ErrMissing says that readings cannot be written, because erased ones could come back.
var ErrMissing = errors.New("the erases of readings.erase_topic are not in Redis, so erased readings could come back: " +
	"a running consumer with that setting copies them there")

// Guard keeps erased data out of the calls that write one shard's part of a batch. Its zero
// value is ready for the first call.
type Guard struct {
	applied int // how many erases the part has been filtered by
}

// Filter returns a shard's changes, and those of its buckets that are not yet written, without
// what the known erases cover. Call it before each call is built.
func (g *Guard) Filter(r *Registry, changes *change.Shard, unwritten []*change.Bucket) (*change.Shard, []*change.Bucket) {
	known := r.Known()
	if known.Len() == g.applied {
		return changes, unwritten
	}
	g.applied = known.Len()
	return known.filterRejections(changes), known.filterBuckets(r.layout, unwritten)
}

// Write adds the arguments of check_erases to a call. A part with no readings needs no check.
func (g *Guard) Write(r *Registry, c *ledger.Call, shard int, changes *change.Shard) {
	hasReadings := len(changes.Buckets) > 0
	for o := range changes.Omissions {
		hasReadings = hasReadings || o.Kind == change.Readings
	}
	c.Key(r.erasureKey(shard))
	if hasReadings {
		c.Arg(g.applied, r.Required)
	} else {
		c.Arg("", false)
	}
}

// Ready returns ErrMissing if the erases are Required and a flush would now be refused for lack of
// them. A backfill asks before it reads any row.
func (r *Registry) Ready(ctx context.Context) error {
	if !r.Required {
		return nil
	}
	erasures, err := r.Erasures(ctx)
	if err != nil {
		return err
	}
	known, err := r.Refresh(ctx)
	if err == nil && slices.ContainsFunc(erasures, func(e Erasure) bool { return e.stage == "" || e.Count > known.Len() }) {
		return ErrMissing
	}
	return err
}

// Refused takes the number with which check_erases has refused a call, and loads the erases
// that the writer lacks. Unless it fails, the call can then be built again.
func (r *Registry) Refused(ctx context.Context, count string) error {
	required, err := strconv.Atoi(count)
	if err != nil {
		return ErrMissing
	}
	if r.Known().Len() < required {
		if _, err := r.Load(ctx); err != nil {
			return err
		}
	}
	if r.Known().Len() < required {
		return ErrMissing
	}
	return nil
}
