package readings

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// queueRanges reads views with plain LRANGE, which costs Redis much less than the read script.
// That is enough for a bucket that is not sealed, as all are in format 1, and most are whose time
// has not passed. The replies are taken raw, because go-redis would allocate each element on its own.
func queueRanges(ctx context.Context, p redis.Pipeliner, views []*view) []*redis.RawCmd {
	replies := make([]*redis.RawCmd, len(views))
	for i, v := range views {
		replies[i] = redis.NewRawCmd(ctx, "lrange", v.keys.bucket(v.BucketID), v.index, v.index+v.count-1)
		_ = p.Process(ctx, replies[i]) // it only queues
	}
	return replies
}

// takeRanges fills views from those replies. It returns the views that are left for the read
// script, because they are sealed, a cluster has moved them, or their command has failed.
func takeRanges(replies []*redis.RawCmd, views []*view) (refused []*view) {
	for i, v := range views {
		elements, ok := splitArray(rawText(replies[i]), v.count)
		v.kind, v.block, v.low, v.high, v.elements = kindList, "", -noLimit, noLimit, elements
		if !ok {
			refused = append(refused, v)
		} else if len(elements) == 0 {
			v.kind = kindNone
		}
	}
	return refused
}

// commandBlocks bounds the keys of one MGET, and so the time for which it holds Redis.
const commandBlocks = 32

// blockRead reads sealed buckets that one server holds.
type blockRead struct {
	views  []*view
	exists *redis.RawCmd
	blocks *redis.StringSliceCmd
}

// queueBlocks reads views as buckets that are one block and have no second list. It asks whether
// they have second lists, and only then for their blocks. If they had none, each block holds all
// that was written before the question, whatever a seal has done in between. In the other order,
// a seal could hide a list's readings. The question is a raw command, which follows no redirect
// of a cluster, so it is never the later one.
func (r *Reader) queueBlocks(ctx context.Context, p redis.Pipeliner, views []*view) []blockRead {
	var groups [][]*view
	if _, isOneServer := r.client.(*redis.Client); isOneServer {
		groups = slices.Collect(slices.Chunk(views, commandBlocks))
	} else {
		groups = groupByShard(views, commandBlocks)
	}
	reads := make([]blockRead, len(groups))
	for i, group := range groups {
		b := &reads[i]
		*b = blockRead{group, redis.NewRawCmd(ctx, keyCommand("exists", "#w:", group)...), redis.NewStringSliceCmd(ctx, keyCommand("mget", "#r:", group)...)}
		b.exists.SetFirstKeyPos(1)
		b.blocks.SetFirstKeyPos(1)
		_ = p.BatchProcess(ctx, b.exists, b.blocks) // it only queues
	}
	return reads
}

// keyCommand returns a command whose arguments are keys.bucket or keys.secondList of some views.
// They share one buffer, since allocating each would cost more than decoding its block.
func keyCommand(command, kind string, views []*view) []any {
	const usualSuffix = len(":1234")
	size := 0
	for _, v := range views {
		size += len(v.keys) + len(kind) + len(v.Series) + usualSuffix
	}
	text, names, args := make([]byte, 0, size), make([]string, len(views)), make([]any, 1+len(views))
	for i, v := range views {
		start := len(text)
		text = append(append(append(append(text, v.keys...), kind...), v.Series...), ':')
		text = strconv.AppendInt(text, v.Number, 10)
		names[i] = unsafe.String(&text[start], len(text)-start) // nothing writes to these bytes again
		args[1+i] = &names[i]
	}
	args[0], args[1] = command, names[0] // a cluster's client reads the first key
	return args
}

// takeBlocks fills the views of a blockRead. It appends those whose key holds no string to lists,
// and those that need the read script to others.
func (r *Reader) takeBlocks(b blockRead, lists, others []*view) (_, _ []*view) {
	exists, blocks := rawText(b.exists), b.blocks.Val()
	if strings.HasPrefix(exists, "-NOPERM") || redis.HasErrorPrefix(b.blocks.Err(), "NOPERM") {
		r.deniedPlain.Store(true)
	}
	if b.blocks.Err() != nil || len(blocks) != len(b.views) || exists != ":0\r\n" {
		return lists, append(others, b.views...)
	}
	for i, v := range b.views {
		if blocks[i] == "" {
			lists = append(lists, v)
		} else {
			v.kind, v.block, v.low, v.high, v.elements = kindBlock, blocks[i], -noLimit, noLimit, nil
		}
	}
	return lists, others
}

// rawText returns a raw reply without copying it. Nothing writes to its bytes again.
func rawText(cmd *redis.RawCmd) string {
	reply := cmd.Val()
	return unsafe.String(unsafe.SliceData(reply), len(reply))
}

// splitArray returns the strings of a reply such as "*2\r\n$1\r\na\r\n$0\r\n\r\n".
func splitArray(reply string, expected int) (elements []string, ok bool) {
	const lineEnd = len("\r\n")
	if !strings.HasPrefix(reply, "*") {
		return nil, false
	}
	for at := strings.IndexByte(reply, '\n') + 1; at < len(reply); {
		if elements == nil {
			elements = make([]string, 0, expected)
		}
		if reply[at] != '$' {
			return nil, false
		}
		size := 0
		for at++; at < len(reply) && reply[at]-'0' <= 9; at++ {
			size = size*10 + int(reply[at]-'0')
		}
		at += lineEnd
		if at+size > len(reply) {
			return nil, false
		}
		elements = append(elements, reply[at:at+size])
		at += size + lineEnd
	}
	return elements, true
}
