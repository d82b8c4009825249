package readings

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

var elementBuffers = sync.Pool{New: func() any { return new([]string) }}

// listRange is one LRANGE. Its reply is taken raw, because go-redis would allocate
// each element on its own.
type listRange struct {
	key          string
	slot         int64 // of the first element
	index, count int

	raw     *redis.RawCmd
	retried *redis.StringSliceCmd
}

func queueRange(ctx context.Context, p redis.Pipeliner, key string, slot int64, index, count int) listRange {
	raw := redis.NewRawCmd(ctx, "lrange", key, index, index+count-1)
	_ = p.Process(ctx, raw) // it only queues
	return listRange{key: key, slot: slot, index: index, count: count, raw: raw}
}

// retryRefused queues the command again as an ordinary one, if Redis answered with an error.
// go-redis does not look into a raw reply, so it needs the ordinary command to follow a
// cluster's redirection or to report the error.
func (c *listRange) retryRefused(ctx context.Context, p redis.Pipeliner) {
	if reply := c.raw.Val(); c.retried == nil && (len(reply) == 0 || reply[0] != '*') {
		c.retried = p.LRange(ctx, c.key, int64(c.index), int64(c.index+c.count-1))
	}
}

// elements appends the range's elements. A bucket that does not exist has none.
func (c *listRange) elements(dst []string) ([]string, error) {
	ok := true
	if c.retried != nil {
		dst = append(dst, c.retried.Val()...)
	} else {
		dst, ok = splitArray(dst, string(c.raw.Val()))
	}
	if !ok || len(dst) != 0 && len(dst) != c.count {
		return nil, fmt.Errorf("the Redis list %q is shorter than a bucket: %w", c.key, format.ErrDamaged)
	}
	return dst, nil
}

// splitArray appends the strings of a reply such as "*2\r\n$1\r\na\r\n$0\r\n\r\n".
func splitArray(dst []string, reply string) (_ []string, ok bool) {
	const lineEnd = len("\r\n")
	for at := strings.IndexByte(reply, '\n') + 1; at < len(reply); {
		if reply[at] != '$' {
			return dst, false
		}
		size := 0
		for at++; at < len(reply) && reply[at]-'0' <= 9; at++ {
			size = size*10 + int(reply[at]-'0')
		}
		at += lineEnd
		if at+size > len(reply) {
			return dst, false
		}
		dst = append(dst, reply[at:at+size])
		at += size + lineEnd
	}
	return dst, true
}
