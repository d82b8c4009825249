package readings

import (
	"context"
	_ "embed" // the scripts
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

//go:embed view.lua
var viewSource string

//go:embed read.lua
var readSource string

var readScript = redis.NewScript(viewSource + readSource)

// noLimit is later than any time, and its negative is earlier than any. Lua holds it exactly.
const noLimit = 1 << 52

// callViews bounds the buckets of one call of the read script.
const callViews = 16

// fewViews is the most sealed buckets for which the script is the first choice.
const fewViews = 8

// The kinds of bucket, as view.lua names them.
const (
	kindNone    = "none"
	kindList    = "list"
	kindBlock   = "block"
	kindBlocks  = "blocks"
	kindForeign = "foreign" // the view's block is then the name of the key
)

// view is what one atomic step reads of a bucket: a range of its list, and one of its blocks.
type view struct {
	BucketID
	keys         keys
	at           int64 // a time that the block is to cover
	index, count int   // the range of the list

	kind      string
	block     string // "" if there is none
	low, high int64  // the first and last time that the block covers
	elements  []string
	ahead     *decodedAhead // nil unless the block is shared with another view
}

func (v *view) listKey() string {
	if v.kind == kindList {
		return v.keys.bucket(v.BucketID)
	}
	return v.keys.secondList(v.BucketID)
}

// fetch reads views, usually in one round trip. Plain commands cost Redis far less than the read
// script, so each view is first read as what it most likely is, and the script takes the rest.
func (r *Reader) fetch(ctx context.Context, views []*view) error {
	var lists, others []*view
	sealed := make([]*view, 0, len(views))
	present, onlyLists := r.layout.BucketOf(time.Now().UnixMilli()), r.appFormat() == 1
	for _, v := range views {
		switch {
		case v.kind == kindBlocks:
			others = append(others, v)
		case onlyLists || v.Number >= present:
			lists = append(lists, v)
		default:
			sealed = append(sealed, v)
		}
	}
	// One call of the script is cheaper than the round trip that a wrong guess costs.
	if len(sealed) <= fewViews || r.deniedPlain.Load() {
		others, sealed = append(others, sealed...), nil
	}
	for eval := readScript.EvalSha; len(lists)+len(sealed)+len(others) > 0; sealed = nil {
		p, calls := r.client.Pipeline(), groupByShard(others, callViews)
		ranges, blocks, cmds := queueRanges(ctx, p, lists), r.queueBlocks(ctx, p, sealed), make([]*redis.Cmd, len(calls))
		for i, call := range calls {
			names, args := make([]string, 0, 2*len(call)), make([]any, 0, 3*len(call))
			for _, v := range call {
				names = append(names, v.keys.bucket(v.BucketID), v.keys.secondList(v.BucketID))
				args = append(args, v.at, v.index, v.index+v.count-1)
			}
			cmds[i] = eval(ctx, p, names, args...)
		}
		_, pipeErr := p.Exec(ctx)
		if refusal := redis.Error(nil); len(cmds) == 0 && pipeErr != nil && !errors.As(pipeErr, &refusal) {
			return pipeErr
		}
		others = takeRanges(ranges, lists)
		lists = nil
		for _, b := range blocks {
			lists, others = r.takeBlocks(b, lists, others)
		}
		for i, cmd := range cmds {
			err := cmd.Err()
			switch {
			case err == nil && cmd.Val() == nil:
				err = pipeErr // the pipeline was never sent
			case err == nil:
				var left []*view
				left, err = takeViews(cmd.Val(), calls[i])
				others = append(others, left...)
			case redis.HasErrorPrefix(err, "NOSCRIPT"):
				others, eval, err = append(others, calls[i]...), readScript.Eval, nil
			case redis.HasErrorPrefix(err, "TRYAGAIN"):
				err = r.fetchKeyByKey(ctx, calls[i])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// groupByShard divides views into groups of one shard, each with up to so many.
func groupByShard(views []*view, most int) (groups [][]*view) {
	var (
		open = map[keys]int{}
		i    int
	)
	for n, v := range views {
		ok := n > 0 && v.keys == views[n-1].keys
		if !ok {
			i, ok = open[v.keys]
		}
		if !ok || len(groups[i]) == most {
			i, open[v.keys], groups = len(groups), len(groups), append(groups, make([]*view, 0, min(callViews, len(views))))
		}
		groups[i] = append(groups[i], v)
	}
	return groups
}

// fetchKeyByKey is for a cluster whose slot is moving, which refuses a script of several keys.
// It reads the second lists before the blocks. A seal in between then shows some readings in
// both, which does no harm. In the other order it would hide them.
func (r *Reader) fetchKeyByKey(ctx context.Context, views []*view) error {
	p := r.client.Pipeline()
	lists, blocks := make([]*redis.StringSliceCmd, len(views)), make([]*redis.Cmd, len(views))
	for i, v := range views {
		lists[i] = p.LRange(ctx, v.keys.secondList(v.BucketID), int64(v.index), int64(v.index+v.count-1))
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for i, v := range views {
		blocks[i] = readScript.Eval(ctx, p, []string{v.keys.bucket(v.BucketID)}, v.at, v.index, v.index+v.count-1)
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return err
	}
	for i, v := range views {
		if _, err := takeViews(blocks[i].Val(), views[i:i+1]); err != nil {
			return err
		}
		if v.kind == kindBlock || v.kind == kindBlocks {
			v.elements = lists[i].Val()
		}
	}
	return nil
}

// takeViews fills views from the read script's reply, and returns those that it has left out.
func takeViews(reply any, views []*view) (left []*view, err error) {
	all, _ := reply.([]any)
	if len(all) == 0 || len(all) > len(views) {
		return nil, fmt.Errorf("the read script answered for %d of %d buckets", len(all), len(views))
	}
	for i, v := range views[:len(all)] {
		parts, _ := all[i].([]any)
		if len(parts) != 5 {
			return nil, fmt.Errorf("the read script answered %q", all[i])
		}
		v.kind, _ = parts[0].(string)
		v.block, _ = parts[1].(string)
		v.low, _ = parts[2].(int64)
		v.high, _ = parts[3].(int64)
		elements, _ := parts[4].([]any)
		v.elements = slices.Grow(v.elements[:0], len(elements))[:len(elements)]
		for j, e := range elements {
			v.elements[j], _ = e.(string)
		}
	}
	return views[len(all):], nil
}

// damaged names the key whose content cannot be read.
func damaged(key string, cause error) error {
	return fmt.Errorf("the Redis key %q holds something that Tallymeter did not write: %w", key, cause)
}

// open checks the view's block. If there is none, the result has no entries.
func (v *view) open(l *format.Layout) (b format.Block, err error) {
	switch {
	case v.kind == kindForeign:
		return b, damaged(v.block, format.ErrDamaged)
	case v.kind != kindBlock && v.block == "":
		return b, nil
	}
	b, err = format.OpenBlock(v.block)
	if first, last, _ := b.Span(); err == nil && (first < max(v.low, l.SlotStart(v.firstSlot(l))) || last > min(v.high, v.end(l)-1)) {
		err = fmt.Errorf("%w: a block has the times of another", format.ErrDamaged)
	}
	if err != nil {
		err = damaged(v.keys.bucket(v.BucketID), err)
	}
	return b, err
}

// span checks the view's block, and returns its first and last time and its number of entries.
func (v *view) span(l *format.Layout) (first, last int64, count int, err error) {
	b, err := v.open(l)
	first, last, count = b.Span()
	return first, last, count, err
}
