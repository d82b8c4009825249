package readings

import (
	"context"
	_ "embed" // the script
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed clear.lua
var clearSource string

var clearScript = redis.NewScript(ledger.Script + clearSource)

// clearElements bounds the slots of one call, each of which may take an LSET.
const clearElements = 2048

// Clear removes from a shard every reading that a backfill wrote, and no other. Each script
// call also makes a move in the ledger, which step supplies. So if another writer interferes
// or Redis goes back in time, Clear ends with ledger.ErrMoved.
func Clear(ctx context.Context, client redis.UniversalClient, l *format.Layout, shard int, step func() ledger.Move) error {
	k, guard := keysOf(l, shard), ledger.New(client, l)
	return NewReader(client, l).EachBucket(ctx, shard, func(buckets []BucketID) error {
		numbers := map[string][]int64{}
		for part := range slices.Chunk(buckets, max(1, clearElements/l.BucketSlots)) {
			call := guard.Begin(shard, ledger.Link{}, []ledger.Move{step()}, &change.Shard{}, 0)
			call.Arg(len(call.Keys))
			for _, b := range part {
				call.Key(k.bucket(b.Series, b.Number))
				numbers[b.Series] = append(numbers[b.Series], b.Number)
			}
			reply, err := clearScript.Run(ctx, client, call.Keys, call.Args...).StringSlice()
			if err == nil {
				err = guard.ReplyError(reply)
			}
			if err != nil {
				return err
			}
		}
		p := client.Pipeline()
		for series, numbers := range numbers {
			k.unlist(ctx, p, series, numbers)
		}
		return ledger.Exec(ctx, p)
	})
}
