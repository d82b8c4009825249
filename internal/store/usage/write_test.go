package usage_test

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// numericScores runs scripts as on a server whose ZINCRBY gives them a number, not text.
type numericScores struct{ changed *bool }

func (numericScores) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (numericScores) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (n numericScores) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	const plain = "local call = redis.call\n"
	const numeric = `local function call(command, ...)
  local reply = redis.call(command, ...)
  if command == 'ZINCRBY' then return tonumber(reply) end
  return reply
end
`
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			if args := cmd.Args(); cmd.Name() == "eval" && strings.Contains(args[1].(string), plain) {
				args[1], *n.changed = strings.Replace(args[1].(string), plain, numeric, 1), true
			}
		}
		return next(ctx, cmds)
	}
}

func TestLastUsesMoveOnAServerThatGivesScoresAsNumbers(t *testing.T) {
	r, changed := newReadRig(t, 1), false
	r.client.AddHook(numericScores{&changed})
	r.add(use{"a", 5, 2})
	r.add(use{"a", 1, 3})
	if !changed {
		t.Fatal("the script ran unchanged")
	}
	if got, want := r.client.ZScore(t.Context(), "app:#last:config", "a").Val(), float64(r.today-1); got != want {
		t.Errorf("the last use is on day %v, want %v", got, want)
	}
}
