package readings

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// fetchLists reads views with plain LRANGE, which costs Redis much less than the read script.
// That is enough for a bucket that is not sealed, as all are in format 1. It returns the views
// that Redis refused, because an upgrade has sealed them or a cluster has moved them.
func (r *Reader) fetchLists(ctx context.Context, views []*view) (refused []*view, err error) {
	// The replies are taken raw, because go-redis would allocate each element on its own.
	p, replies := r.client.Pipeline(), make([]*redis.RawCmd, len(views))
	for i, v := range views {
		replies[i] = redis.NewRawCmd(ctx, "lrange", v.keys.bucket(v.BucketID), v.index, v.index+v.count-1)
		_ = p.Process(ctx, replies[i]) // it only queues
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	for i, v := range views {
		elements, ok := splitArray(string(replies[i].Val()), v.count)
		v.kind, v.block, v.low, v.high, v.elements = kindList, "", -noLimit, noLimit, elements
		if !ok {
			refused = append(refused, v)
		} else if len(elements) == 0 {
			v.kind = kindNone
		}
	}
	return refused, nil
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
