package readings

import (
	"context"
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
const commandBlocks = 64

// blockRead reads sealed buckets of one shard.
type blockRead struct {
	views         []*view
	exists, reply *redis.RawCmd
}

// queueBlocks reads views as buckets that are one block and have no second list. It asks whether
// they have second lists, and only then for their blocks. If they had none, each block holds all
// that was written before the question, whatever a seal has done in between. In the other order,
// a seal could hide a list's readings. A raw command follows no redirect of a cluster, so the two
// either run in this order on one connection, or give an error as their reply.
func queueBlocks(ctx context.Context, p redis.Pipeliner, views []*view) []blockRead {
	groups := groupByShard(views, commandBlocks)
	reads := make([]blockRead, len(groups))
	for i, group := range groups {
		reads[i] = blockRead{group, keyCommand(ctx, "exists", "#w:", group), keyCommand(ctx, "mget", "#r:", group)}
		_ = p.BatchProcess(ctx, reads[i].exists, reads[i].reply) // it only queues
	}
	return reads
}

// keyCommand returns a command whose arguments are keys.bucket or keys.secondList of some views.
// They share one buffer, since allocating each would cost more than decoding its block.
func keyCommand(ctx context.Context, command, kind string, views []*view) *redis.RawCmd {
	var text strings.Builder
	text.Grow(len(views) * (len(views[0].keys) + len(views[0].Series) + 12))
	names, args := make([]string, len(views)), make([]any, 1+len(views))
	for i, v := range views {
		var digits [20]byte
		start := text.Len()
		for _, part := range [...]string{string(v.keys), kind, v.Series, ":"} {
			text.WriteString(part)
		}
		text.Write(strconv.AppendInt(digits[:0], v.Number, 10))
		names[i] = text.String()[start:]
		args[1+i] = &names[i]
	}
	args[0], args[1] = command, names[0] // a cluster's client reads the first key
	cmd := redis.NewRawCmd(ctx, args...)
	cmd.SetFirstKeyPos(1)
	return cmd
}

// takeBlocks fills the views of a blockRead. It appends those whose key holds no string to lists,
// and those that need the read script to others.
func (r *Reader) takeBlocks(b blockRead, lists, others []*view) (_, _ []*view) {
	exists, reply := rawText(b.exists), rawText(b.reply)
	if strings.HasPrefix(exists, "-NOPERM") || strings.HasPrefix(reply, "-NOPERM") {
		r.deniedPlain.Store(true)
	}
	blocks, ok := splitArray(reply, len(b.views))
	if !ok || len(blocks) != len(b.views) || exists != ":0\r\n" {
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

// splitArray returns the strings of a reply such as "*2\r\n$1\r\na\r\n$0\r\n\r\n". A null is "".
func splitArray(reply string, expected int) (elements []string, ok bool) {
	const lineEnd = len("\r\n")
	if !strings.HasPrefix(reply, "*") {
		return nil, false
	}
	for at := strings.IndexByte(reply, '\n') + 1; at < len(reply); {
		if elements == nil {
			elements = make([]string, 0, expected)
		}
		if reply[at] == '_' || strings.HasPrefix(reply[at:], "$-") { // a null, in version 3 or 2 of the protocol
			elements, at = append(elements, ""), at+strings.IndexByte(reply[at:], '\n')+1
			continue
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
