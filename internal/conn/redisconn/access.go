package redisconn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The commands that Tallymeter sends, with K for a key. docs/security.md has the
// same as ACL rules, and a test holds the two together.
var (
	readerCommands = []string{
		"evalsha 0 1 K", "get K", "hget K f", "hmget K f", "hgetall K", "smembers K", "lrange K 0 0",
		"zrange K 0 0", "zscore K m", "zscan K 0", "zcard K", "zlexcount K - +",
	}
	writerCommands = []string{
		"type K", "exists K", "del K", "expireat K 0", "persist K", "set K v",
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
	commands := readerCommands
	if writer {
		commands = slices.Concat(readerCommands, writerCommands)
	}
	barred, err := client.Eval(ctx, barredScript, []string{app + ":#access"}, commands).StringSlice()
	if err != nil {
		return explain(err)
	}
	if len(barred) > 0 {
		return unfitError(fmt.Sprintf("the ACL of redis.username lacks a permission: +%s on the keys ~%s:*", strings.Join(barred, " +"), app))
	}
	return nil
}
