package ledger

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A cluster answers TRYAGAIN while a shard's slot is moving.
const (
	migrationPause    = 50 * time.Millisecond
	migrationAttempts = 100
)

// Send runs calls of a script in one pipeline, and returns their replies. It sends a call again
// only when Redis has said that it did not run it.
func (l *Ledger) Send(ctx context.Context, script *redis.Script, calls []*Call) ([][]string, error) {
	replies, eval := make([][]string, len(calls)), script.EvalSha
	for attempt := 0; ; attempt++ {
		p, cmds := l.client.Pipeline(), make([]*redis.Cmd, len(calls))
		for i, c := range calls {
			if replies[i] == nil {
				cmds[i] = eval(ctx, p, c.Keys, c.Args...)
			}
		}
		if p.Len() == 0 {
			return replies, nil
		}
		_, pipeErr := p.Exec(ctx)
		moving := false
		for i, cmd := range cmds {
			if cmd == nil {
				continue
			}
			reply, err := cmd.StringSlice()
			switch {
			case err == nil:
				replies[i] = reply
			case cmd.Err() == nil && pipeErr != nil:
				return nil, pipeErr // the pipeline was never sent
			case attempt >= migrationAttempts:
				return nil, err
			case redis.HasErrorPrefix(err, "NOSCRIPT"):
				eval = script.Eval // after a restart or a failover
			case redis.HasErrorPrefix(err, "TRYAGAIN"):
				moving = true
			default:
				return nil, err
			}
		}
		if moving {
			time.Sleep(migrationPause)
		}
	}
}
