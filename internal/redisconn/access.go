package redisconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The commands that Tallymeter sends, with K for a key. docs/security.md has the
// same as ACL rules, and a test holds the two together.
var (
	readCommands = []string{
		"get K", "hget K f", "hmget K f", "hgetall K", "smembers K", "lrange K 0 0",
		"zrange K 0 0", "zscore K m", "zscan K 0", "zcard K", "zlexcount K - +",
	}
	writerCommands = []string{
		"evalsha 0 1 K", "type K", "exists K", "del K", "expireat K 0", "persist K", "set K v",
		"hset K f v", "hdel K f", "hincrby K f 1", "sadd K m", "srem K m",
		"llen K", "lindex K 0", "lset K 0 v", "lpush K v", "rpush K v", "ltrim K 0 0",
		"zadd K 0 m", "zincrby K 1 m", "zrem K m", "zremrangebyrank K 0 0", "zremrangebyscore K 0 0",
	}
)

// barredScript returns those of its arguments that the user may not run, and runs none.
const barredScript = `
local barred = {}
if not redis.acl_check_cmd then return barred end
for _, line in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(line, '%S+') do words[#words + 1] = word == 'K' and KEYS[1] or word end
  if not redis.acl_check_cmd(unpack(words)) then barred[#barred + 1] = words[1] end
end
return barred`

// CheckAccess names the commands that the user's ACL bars on an app's keys, which
// otherwise show only with the first record or query that needs one. It writes nothing.
func CheckAccess(ctx context.Context, client redis.UniversalClient, app string, writer bool) error {
	key := app + ":#access" // never stored
	var barred []string
	// A reader may not run scripts, so reads are simply tried.
	for _, line := range readCommands {
		words := strings.Fields(line)
		args := []any{words[0], key}
		for _, word := range words[2:] {
			args = append(args, word)
		}
		if err := client.Do(ctx, args...).Err(); redis.IsPermissionError(err) {
			barred = append(barred, words[0])
		} else if err != nil && !errors.Is(err, redis.Nil) {
			return explain(err)
		}
	}
	if writer {
		writes, err := client.Eval(ctx, barredScript, []string{key}, writerCommands).StringSlice()
		if redis.IsPermissionError(err) {
			writes = []string{"eval"}
		} else if err != nil {
			return explain(err)
		}
		barred = append(barred, writes...)
	}
	if len(barred) > 0 {
		return unfitError(fmt.Sprintf("the ACL of redis.username lacks a permission: +%s on the keys ~%s:*", strings.Join(barred, " +"), app))
	}
	return nil
}
