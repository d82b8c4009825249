package readings

import (
	"context"
	"strings"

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
		elements, ok := splitArray(string(replies[i].Val()), v.count)
		v.kind, v.block, v.low, v.high, v.elements = kindList, "", -noLimit, noLimit, elements
		if !ok {
			refused = append(refused, v)
		} else if len(elements) == 0 {
			v.kind = kindNone
		}
	}
	return refused
}

// splitArray returns the strings of a reply such as "*2\r\n$1\r\na\r\n$0\r\n\r\n".
func splitArray(reply string, expected int) (elements []string, ok bool) {
	const lineEnd = len("\r\n")
	if !strings.HasPrefix(reply, "*") {
		return nil, false
	}
	for at := strings.IndexByte(reply, '\n') + 1; at < len(reply); {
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
		if elements == nil {
			elements = make([]string, 0, expected)
		}
		elements = append(elements, reply[at:at+size])
		at += size + lineEnd
	}
	return elements, true
}
